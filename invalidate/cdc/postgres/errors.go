package postgres

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// The SQLSTATE codes that get special treatment.
const (
	uniqueViolation       = "23505"
	insufficientPrivilege = "42501"
	undefinedObject       = "42704"
	duplicateObject       = "42710"
	limitExceeded         = "53400"
	notInRequiredState    = "55000"
	undefinedFile         = "58P01"
)

// A fatalError is one that reconnecting cannot mend.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

func fatalf(format string, args ...any) error {
	return fatalError{fmt.Errorf(format, args...)}
}

// mendable reports whether another connection might not meet err.
func mendable(err error) bool {
	if errors.As(err, new(fatalError)) || errors.As(err, new(*tls.CertificateVerificationError)) {
		return false
	}
	switch code := sqlState(err); code {
	case "": // the network
		return true
	case uniqueViolation, duplicateObject: // Another follower was setting up too.
		return true
	default:
		// Connections, rollbacks, resources, objects in use, shutdowns and I/O.
		for _, class := range []string{"08", "40", "53", "55", "57", "58"} {
			if strings.HasPrefix(code, class) {
				return true
			}
		}
		return false
	}
}

// sqlState returns the code of an error from the server, or "".
func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}
