package mysql

import (
	"errors"
	"fmt"
	"slices"

	wire "github.com/go-mysql-org/go-mysql/mysql"
)

// A permanentError is one that reconnecting cannot mend.
type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func permanent(format string, args ...any) error {
	return permanentError{fmt.Errorf(format, args...)}
}

func isPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

// A lostError says why the log cannot be read on from the checkpoint.
type lostError string

func (e lostError) Error() string { return string(e) }

// Server errors that go-mysql has no name for.
const (
	erSecureTransportRequired = 3159
	erSameServerID            = 4052 // MariaDB's
)

func hasCode(err error, codes ...uint16) bool {
	e, ok := errors.AsType[*wire.MyError](err)
	return ok && slices.Contains(codes, e.Code)
}

func isDenied(err error) bool {
	return hasCode(err, wire.ER_ACCESS_DENIED_ERROR, wire.ER_ACCESS_DENIED_NO_PASSWORD_ERROR,
		wire.ER_DBACCESS_DENIED_ERROR, wire.ER_TABLEACCESS_DENIED_ERROR, wire.ER_COLUMNACCESS_DENIED_ERROR,
		wire.ER_SPECIFIC_ACCESS_DENIED_ERROR, wire.ER_HOST_NOT_PRIVILEGED)
}

// needing names the privilege that is missing, if that is what err means.
func needing(privilege string, err error) error {
	if isDenied(err) {
		return permanent("the user needs the privilege %s: %w", privilege, err)
	}
	return err
}
