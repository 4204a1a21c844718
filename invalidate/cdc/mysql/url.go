package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
)

// An endpoint is a server, and how to log in to it.
type endpoint struct {
	addr, user, password, database string
	tls                            *tls.Config
}

// parseURL never quotes the URL in an error, since any part of a malformed one
// may be the password.
func parseURL(raw string) (endpoint, error) {
	malformed := errors.New("the URL must be mysql://user:password@host:port/database, with special characters percent-encoded")
	u, err := url.Parse(raw)
	if err != nil || u.Scheme != "mysql" && u.Scheme != "mariadb" || u.Hostname() == "" || u.User.Username() == "" ||
		strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return endpoint{}, malformed
	}
	params, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return endpoint{}, malformed
	}
	for name := range params {
		if !slices.Contains([]string{"tls", "tls-ca", "tls-cert", "tls-key"}, name) {
			return endpoint{}, errors.New("the URL's parameters can only be tls, tls-ca, tls-cert and tls-key")
		}
	}
	e := endpoint{
		addr:     net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")),
		user:     u.User.Username(),
		database: strings.TrimPrefix(u.Path, "/"),
	}
	e.password, _ = u.User.Password()
	e.tls, err = parseTLS(u.Hostname(), params)
	return e, err
}

func parseTLS(host string, params url.Values) (*tls.Config, error) {
	mode, ca, cert, key := params.Get("tls"), params.Get("tls-ca"), params.Get("tls-cert"), params.Get("tls-key")
	switch {
	case (mode == "" || mode == "false") && ca+cert+key == "":
		return nil, nil
	case mode != "" && mode != "true" && mode != "skip-verify":
		return nil, errors.New("the URL's tls must be true, skip-verify, or false with no certificates")
	}
	config := &tls.Config{ServerName: host, InsecureSkipVerify: mode == "skip-verify"}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, fmt.Errorf("tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls-ca: no certificate in %s", ca)
		}
	}
	if cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("tls-cert and tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
