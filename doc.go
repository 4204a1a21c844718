// Package tiercache has no API of its own: import
// github.com/tiercache/tiercache/tiered. The tests in this directory check
// that package's promises from outside.
package tiercache
