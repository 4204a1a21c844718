package cdc

import "context"

// An Op is what happened to a table.
type Op int

// The operations of a Change.
const (
	Insert Op = iota + 1
	Update
	Delete
	// Unknown stands for changes to any of a table's rows, as by TRUNCATE, or with
	// no Table, to those of any table, as when a position in the log is lost.
	Unknown
)

// A Change is one changed row, or an Unknown.
type Change struct {
	Op Op
	// Schema is the PostgreSQL schema or the MySQL database, if the source tells.
	Schema, Table string
	// Before is the row that an Update or Delete found, and After the row that an
	// Insert or Update left. A column that the source does not carry is absent.
	Before, After Row
	// Reason says why the rows of an Unknown are not known.
	Reason string
}

// A Row is the values of columns, by name.
type Row map[string]Value

// A Value is the value of a column.
type Value struct {
	// Text is the value as an application would put it in a key: an integer in
	// decimal, a UUID in lower case with dashes, a string as it is.
	Text string
	// Alt is a second reading, if the source cannot tell which the application
	// uses, as of 16 bytes that may be a UUID. The keys of both are invalidated.
	Alt  string
	Null bool
}

// A Source is a log of changes.
type Source interface {
	// Run passes changes to sink, in order and in batches of bounded size, until
	// ctx ends or it meets an error that reconnecting cannot mend. It returns nil
	// only at the end of a finite log.
	Run(ctx context.Context, sink Sink) error
}

// A Sink takes the changes of a Source.
type Sink interface {
	// Tables returns the names of the tables that matter, each with or without
	// its schema and a dot.
	Tables() []string
	// Wants reports whether a table's changes matter. A Source may skip the others.
	Wants(schema, table string) bool
	// Deliver returns nil once Redis has acknowledged the invalidations for the
	// changes, and waits for that through an outage. Only then may the Source
	// advance its position. Deliver does not keep changes.
	Deliver(ctx context.Context, changes []Change) error
}
