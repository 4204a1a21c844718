package main

import (
	"errors"
	"fmt"
)

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnavailable = 3 // a server cannot be reached, or refuses
	exitNoValue     = 4
)

type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// withCode gives err, unless it is nil, an exit code.
func withCode(code int, err error) error {
	if err == nil {
		return nil
	}
	return exitError{err, code}
}

func usagef(format string, args ...any) error {
	return withCode(exitUsage, fmt.Errorf(format, args...))
}

func codeOf(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	return exitFailed
}
