// Package doctest checks the manual against the code: that its samples compile,
// that its links lead somewhere, and that package tiered links what it says.
//
// A sample is a whole file, declarations, statements, or fields of a
// tiered.Config. The names that samples take for granted, imports included, are
// in testdata/prelude.go. A file there that is named after a page adds to them
// or replaces them, for that page alone.
package doctest
