package main

import (
	"cmp"
	"database/sql"
	"errors"
	"maps"
	"net"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers the driver

	"github.com/tiercache/tiercache/invalidate/outbox"
)

// openDatabase returns a pool for a URL, without connecting. Only with create
// does it make a missing SQLite file.
func openDatabase(rawURL string, create bool) (*sql.DB, outbox.Dialect, error) {
	if path, ok := strings.CutPrefix(rawURL, "sqlite:"); ok {
		db, err := openSQLite(strings.TrimPrefix(path, "//"), create)
		return db, outbox.SQLite, err
	}
	u, err := parseURL(rawURL)
	if err != nil {
		return nil, 0, err
	}
	switch u.Scheme {
	case "postgres", "postgresql":
		config, err := pgx.ParseConfig(rawURL)
		if err != nil {
			return nil, 0, err
		}
		return stdlib.OpenDB(*config), outbox.PostgreSQL, nil
	case "mysql", "mariadb":
		db, err := openMySQL(u)
		return db, outbox.MySQL, err
	}
	return nil, 0, errors.New("it must start with postgres://, mysql:// or sqlite: and a file's name")
}

func openSQLite(path string, create bool) (*sql.DB, error) {
	if path == "" {
		return nil, errors.New("it names no file")
	}
	mode := "rw"
	if create {
		mode = "rwc"
	}
	return sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_pragma=busy_timeout(10000)&mode="+mode)
}

func openMySQL(u *url.URL) (*sql.DB, error) {
	addr := net.JoinHostPort(cmp.Or(u.Hostname(), "localhost"), cmp.Or(u.Port(), "3306"))
	// These three are as for the binlog, so that one URL serves both commands.
	query := u.Query()
	files := tlsFiles{query.Get("tls-ca"), query.Get("tls-cert"), query.Get("tls-key")}
	maps.DeleteFunc(query, func(name string, _ []string) bool { return name == "tls-ca" || name == "tls-cert" || name == "tls-key" })
	if files != (tlsFiles{}) && !query.Has("tls") {
		query.Set("tls", "true")
	}
	config, err := mysql.ParseDSN("tcp(" + addr + ")/?" + query.Encode())
	if err == nil {
		err = files.apply(config.TLS)
	}
	if err != nil {
		return nil, err
	}
	config.User, config.DBName = u.User.Username(), strings.TrimPrefix(u.Path, "/")
	config.Passwd, _ = u.User.Password()
	config.Logger = new(mysql.NopLogger) // the relay logs the errors that matter
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}
