package service

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
)

const maxBody = 1 << 10

var errTooLarge = fmt.Errorf("the body must be at most %d bytes", maxBody)

// An endpoint answers with its call's result as JSON, or with its error as text.
type endpoint struct {
	subject string // what sql.ErrNoRows is about
	status  int    // on success
	call    func(http.ResponseWriter, *http.Request) (any, error)
}

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	result, err := e.call(w, r)
	switch {
	case err != nil:
		status, message := e.explain(err)
		http.Error(w, message, status)
	case result == nil:
		w.WriteHeader(e.status)
	default:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(e.status)
		_ = json.NewEncoder(w).Encode(result) // fails only if the caller has left
	}
}

func (e endpoint) explain(err error) (status int, message string) {
	switch {
	case errors.Is(err, ErrInvalid):
		return http.StatusBadRequest, err.Error()
	case errors.Is(err, sql.ErrNoRows):
		return http.StatusNotFound, "no such " + e.subject
	case errors.Is(err, ErrSoldOut), errors.Is(err, ErrSettled):
		return http.StatusConflict, err.Error()
	case errors.Is(err, errTooLarge):
		return http.StatusRequestEntityTooLarge, err.Error()
	case errors.Is(err, ErrNotLoaded):
		return http.StatusServiceUnavailable, err.Error()
	default:
		return http.StatusServiceUnavailable, "the shop is unavailable"
	}
}

func pathID(r *http.Request) (int64, error) {
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w: the id must be a whole number", ErrInvalid)
	}
	return id, nil
}

// decode reads a body of one JSON value with no unknown fields. want describes it.
func decode(w http.ResponseWriter, r *http.Request, into any, want string) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return errTooLarge
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err != nil || !json.Valid(body) || decoder.Decode(into) != nil {
		return fmt.Errorf("%w: the body must be %s", ErrInvalid, want)
	}
	return nil
}
