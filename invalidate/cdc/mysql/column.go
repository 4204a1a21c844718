package mysql

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
	"golang.org/x/text/encoding/charmap"

	"github.com/tiercache/tiercache/invalidate/cdc"
)

const uuidSize = len(uuid.UUID{})

// integers has the type in the log, and the width, of each integer type.
var integers = map[string]struct {
	logged byte
	bits   int
}{
	"tinyint":   {wire.MYSQL_TYPE_TINY, 8},
	"smallint":  {wire.MYSQL_TYPE_SHORT, 16},
	"mediumint": {wire.MYSQL_TYPE_INT24, 24},
	"int":       {wire.MYSQL_TYPE_LONG, 32},
	"bigint":    {wire.MYSQL_TYPE_LONGLONG, 64},
}

// A column turns the values in the log into the text of keys.
type column struct {
	name     string
	dataType string
	charset  string
	size     int      // of a BINARY, in bytes
	mask     uint64   // the bits of an unsigned integer
	labels   []string // of an ENUM or SET
}

var (
	label         = regexp.MustCompile(`'((?:[^']|'')*)'`)
	unescapeLabel = strings.NewReplacer(`''`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00").Replace
)

// newColumn takes its arguments from information_schema.columns.
func newColumn(name, dataType, columnType, charset string, size int) column {
	c := column{name: name, dataType: dataType, charset: charset, size: size}
	switch {
	case dataType == "uuid":
		c.size = uuidSize
	case dataType == "bit":
		c.mask = ^uint64(0)
	case dataType == "enum" || dataType == "set":
		for _, m := range label.FindAllStringSubmatch(columnType, -1) {
			c.labels = append(c.labels, unescapeLabel(m[1]))
		}
	case strings.Contains(columnType, "unsigned"):
		c.mask = ^uint64(0) >> (64 - integers[dataType].bits)
	}
	return c
}

func (c *column) fits(logged byte) bool {
	integer, ok := integers[c.dataType]
	return !ok || integer.logged == logged
}

// value returns what the log has for the column, or false if that is not certain.
func (c *column) value(logged any) (cdc.Value, bool) {
	if logged == nil {
		return cdc.Value{Null: true}, true
	}
	text, ok := c.text(logged)
	if len(text) == uuidSize && (c.dataType == "uuid" || c.dataType == "binary" || c.dataType == "varbinary") {
		v := cdc.Value{Text: uuid.UUID([]byte(text)).String()}
		if c.dataType != "uuid" {
			v.Alt = text // The application may not take these bytes for a UUID.
		}
		return v, ok
	}
	if c.charset != "" && (len(text) == 32 || len(text) == 36) {
		// A UUID may be stored in capitals or without dashes.
		if id, err := uuid.Parse(text); err == nil && id.String() != text {
			return cdc.Value{Text: text, Alt: id.String()}, ok
		}
	}
	return cdc.Value{Text: text}, ok
}

func (c *column) text(value any) (string, bool) {
	switch v := value.(type) {
	case int8:
		return c.number(int64(v))
	case int16:
		return c.number(int64(v))
	case int32:
		return c.number(int64(v))
	case int64:
		return c.number(v)
	case int:
		return c.number(int64(v))
	case uint8:
		return c.number(int64(v))
	case uint16:
		return c.number(int64(v))
	case uint32:
		return c.number(int64(v))
	case uint64:
		return strconv.FormatUint(v, 10), true
	case string:
		return c.bytes(v)
	case []byte:
		return c.bytes(string(v))
	}
	return "", false
}

func (c *column) number(n int64) (string, bool) {
	switch {
	case c.labels != nil:
		return c.label(uint64(n))
	case c.mask != 0: // By default the log does not say which integers are unsigned.
		return strconv.FormatUint(uint64(n)&c.mask, 10), true
	}
	return strconv.FormatInt(n, 10), true
}

func (c *column) label(n uint64) (string, bool) {
	var chosen []string
	switch {
	case c.dataType == "set":
		for i, label := range c.labels {
			if n&(1<<i) != 0 {
				chosen = append(chosen, label)
			}
		}
	case n > uint64(len(c.labels)):
		return "", false
	case n > 0:
		chosen = c.labels[n-1 : n]
	}
	// information_schema shows a character beyond U+FFFF as a question mark.
	text := strings.Join(chosen, ",")
	return text, !strings.Contains(text, "?")
}

func (c *column) bytes(s string) (string, bool) {
	switch c.dataType {
	case "binary", "uuid":
		return s + strings.Repeat("\x00", max(c.size-len(s), 0)), true // The log drops trailing zeros.
	case "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "decimal", "date", "time", "datetime", "timestamp":
		return s, true
	}
	switch c.charset {
	case "utf8mb4", "utf8mb3", "utf8", "ascii":
		return s, true
	case "latin1":
		s, err := charmap.Windows1252.NewDecoder().String(s)
		return s, err == nil && !strings.ContainsRune(s, utf8.RuneError)
	case "", "ucs2", "utf16", "utf16le", "utf32", "swe7":
		return "", false
	}
	// The remaining character sets agree on ASCII.
	return s, !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}
