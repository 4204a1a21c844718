package mysql

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
)

// timeout is how long a server may be silent before it is taken for gone.
const timeout = 15 * time.Second

// A conn is a connection that is cut when the context it was dialed with ends.
type conn struct {
	*client.Conn
	close func()
}

func dial(ctx context.Context, e endpoint) (*conn, error) {
	socket, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", e.addr)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	c := &conn{close: func() {
		stop()
		socket.Close()
	}}
	c.Conn, err = client.ConnectWithDialer(ctx, "tcp", e.addr, e.user, e.password, "",
		func(context.Context, string, string) (net.Conn, error) { return socket, nil },
		func(c *client.Conn) error {
			c.ReadTimeout, c.WriteTimeout = timeout, timeout
			c.SetTLSConfig(e.tls)
			return nil
		})
	if err != nil {
		c.close()
		return nil, loginError(err)
	}
	return c, nil
}

func loginError(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case untrusted:
		return permanent("the server's certificate is not trusted; see the URL's tls-ca: %w", err)
	case strings.Contains(err.Error(), "does not support TLS"):
		return permanent("the URL asks for tls, but the server has no ssl_cert: %w", err)
	case hasCode(err, erSecureTransportRequired):
		return permanent("require_secure_transport is on, so the URL needs tls=true: %w", err)
	case isDenied(err):
		return permanent("check the URL's user, password and tls: %w", err)
	}
	return fmt.Errorf("log in: %w", err)
}

// query returns the rows of a statement as text, with NULL as "".
func (c *conn) query(statement string, args ...any) ([][]string, error) {
	result, err := c.Execute(statement, args...)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	if result.Resultset == nil {
		return nil, nil
	}
	rows := make([][]string, result.RowNumber())
	for i := range rows {
		for j := range result.ColumnNumber() {
			text, err := result.GetString(i, j)
			if err != nil {
				return nil, err
			}
			rows[i] = append(rows[i], strings.Clone(text)) // The result's memory is reused.
		}
	}
	return rows, nil
}

// show returns the result of SHOW VARIABLES or SHOW STATUS, by lower-case name.
func (c *conn) show(statement string) (map[string]string, error) {
	rows, err := c.query(statement)
	values := make(map[string]string, len(rows))
	for _, row := range rows {
		values[strings.ToLower(row[0])] = row[1]
	}
	return values, err
}
