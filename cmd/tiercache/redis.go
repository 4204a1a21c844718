package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// openRedis returns a client for a URL, without connecting.
func (a *app) openRedis(rawURL string) (redis.UniversalClient, error) {
	rdb, err := newRedis(rawURL, a.tls)
	if err != nil {
		return nil, usagef("the Redis URL: %w", err)
	}
	return rdb, nil
}

func newRedis(rawURL string, files tlsFiles) (redis.UniversalClient, error) {
	// Before parsing, which would blame a bare host:port on its password.
	scheme, _, found := strings.Cut(strings.ToLower(rawURL), ":/")
	if !found || scheme != "redis" && scheme != "rediss" && scheme != "unix" {
		return nil, errors.New("it must start with redis://, rediss:// or unix://")
	}
	u, err := parseURL(rawURL)
	if err != nil {
		return nil, err
	}
	query := u.Query()
	cluster, err := strconv.ParseBool(cmp.Or(query.Get("cluster"), "false"))
	if err != nil {
		return nil, errors.New("cluster must be true or false")
	}
	query.Del("cluster")
	u.RawQuery = query.Encode()

	switch {
	case cluster:
		opt, err := redis.ParseClusterURL(u.String())
		if err == nil {
			err = files.apply(opt.TLSConfig)
		}
		if err != nil {
			return nil, err
		}
		opt.ContextTimeoutEnabled = true
		return redis.NewClusterClient(opt), nil
	case query.Has("master_name"):
		opt, err := redis.ParseFailoverURL(u.String())
		if err != nil && query.Has("password") { // go-redis would quote what follows an & in it
			return nil, errors.New("a parameter is unknown or malformed; in a password, percent-encode & and +")
		}
		if err == nil {
			err = files.apply(opt.TLSConfig)
		}
		if err != nil {
			return nil, err
		}
		opt.ContextTimeoutEnabled = true
		return redis.NewFailoverClient(opt), nil
	}
	opt, err := redis.ParseURL(u.String())
	if err == nil {
		err = files.apply(opt.TLSConfig)
	}
	if err != nil {
		return nil, err
	}
	opt.ContextTimeoutEnabled = true
	return redis.NewClient(opt), nil
}

type tlsFiles struct{ ca, cert, key string }

// apply adds the files to the configuration of a URL, which is nil without TLS.
func (f tlsFiles) apply(config *tls.Config) error {
	if config == nil && f != (tlsFiles{}) {
		return errors.New("certificates are given, but the URL does not ask for TLS")
	}
	if f.ca != "" {
		pem, err := os.ReadFile(f.ca)
		if err != nil {
			return fmt.Errorf("tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("tls-ca: %s has no PEM certificate", f.ca)
		}
	}
	if f.cert != "" || f.key != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, cmp.Or(f.key, f.cert))
		if err != nil {
			return fmt.Errorf("tls-cert and tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}
