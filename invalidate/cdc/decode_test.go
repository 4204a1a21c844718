package cdc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func debezium(connector, op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"version":"2.7.0.Final","connector":%q,"name":"shop",`+
		`"ts_ms":1,"snapshot":"false","db":"shop","sequence":null,"table":"items"},"op":%q,"ts_ms":2,"ts_us":2000,"transaction":null}`,
		before, after, connector, op)
}

// withSchema wraps a payload whose column id has the type given by some fields.
func withSchema(idType, payload string) string {
	return `{"schema":{"type":"struct","fields":[{"type":"struct","field":"after","fields":[{"field":"id",` +
		idType + `}]}]},"payload":` + payload + `}`
}

func inserted(id string) string { return debezium("mysql", "c", "null", `{"id":`+id+`}`) }

func canalInserted(mysqlType, id string) string {
	return `{"type":"INSERT","database":"shop","table":"items","mysqlType":{"id":"` + mysqlType + `"},"data":[{"id":` + id + `}]}`
}

func canalDDL(kind, table, sql string) string {
	return fmt.Sprintf(`{"type":%q,"isDdl":true,"database":"shop","table":%q,"data":null,"sql":%q}`, kind, table, sql)
}

// effect is what the rule invalidates for a message: keys, or * for all.
func effect(t *testing.T, rule, message string) []string {
	t.Helper()
	changes, err := Decode([]byte(message))
	if err != nil {
		t.Fatalf("%s: %v", message, err)
	}
	r, f := mustParse(t, rule), Follower{warnings: warnings{log: discard}}
	ref, _ := f.ref(&r, changes)
	if ref.All {
		return []string{"*"}
	}
	return ref.Keys
}

const (
	someUUID  = "f0010203-0405-0607-0809-0a0b0c0d0e00"
	uuidBytes = "\xf0\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0a\x0b\x0c\x0d\x0e\x00"
	maxUint   = "18446744073709551615"
	decimal   = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":`
)

var messages = map[string]struct {
	text string
	want []string
}{
	"beyond 2^53":        {inserted("9007199254740993"), []string{"9007199254740993"}},
	"maybe unsigned":     {inserted("-1"), []string{"-1", maxUint}},
	"unsigned":           {withSchema(`"type":"int64","parameters":{"__debezium.source.column.type":"BIGINT UNSIGNED"}`, inserted("-1")), []string{maxUint}},
	"signed":             {withSchema(`"type":"int32"`, inserted("-1")), []string{"-1"}},
	"precise":            {withSchema(decimal+`{"scale":"0"}`, inserted(`"AP//////////"`)), []string{maxUint}},
	"precise, no schema": {inserted(`"AP//////////"`), []string{maxUint, "AP//////////"}},
	"fraction":           {withSchema(decimal+`{"scale":"2"}`, inserted(`"/2o="`)), []string{"-1.5", "-1.50"}},
	"variable scale":     {inserted(`{"scale":0,"value":"Kg=="}`), []string{"42"}},
	"UUID":               {inserted(`"` + someUUID + `"`), []string{someUUID}},
	"UUID in capitals":   {inserted(`"` + strings.ToUpper(someUUID) + `"`), []string{strings.ToUpper(someUUID), someUUID}},
	"UUID in bytes":      {withSchema(`"type":"bytes"`, inserted(`"8AECAwQFBgcICQoLDA0OAA=="`)), []string{someUUID, uuidBytes}},
	"bytes, no schema":   {inserted(`"8AECAwQFBgcICQoLDA0OAA=="`), []string{"8AECAwQFBgcICQoLDA0OAA==", someUUID}},
	"date":               {withSchema(`"type":"int32","name":"io.debezium.time.Date"`, inserted("366")), []string{"1971-01-02"}},
	"timestamp":          {withSchema(`"type":"int64","name":"io.debezium.time.Timestamp"`, inserted("1")), []string{"*"}},
	"escapes":            {inserted(`"a\"\u00e9"`), []string{`a"é`}},
	"schema last":        {`{"payload": ` + inserted("1") + `, "schema": null}`, []string{"1"}},
	"BOM and CRLF":       {"\uFEFF" + inserted("1") + "\r\n", []string{"1"}},

	"new key":        {debezium("mysql", "u", `{"id":1}`, `{"id":2}`), []string{"1", "2"}},
	"no old row":     {debezium("postgresql", "u", "null", `{"id":2}`), []string{"*"}},
	"null filler":    {debezium("postgresql", "d", `{"pk":1,"id":null}`, "null"), []string{"*"}},
	"empty filler":   {debezium("postgresql", "d", `{"pk":1,"id":""}`, "null"), []string{"*"}},
	"default filler": {withSchema(`"type":"int32","default":7`, debezium("postgresql", "d", `{"id":7}`, "null")), []string{"*"}},
	"real null":      {debezium("mysql", "d", `{"pk":1,"id":null}`, "null"), nil},
	"toasted":        {debezium("postgresql", "u", `{"id":"x"}`, `{"id":"__debezium_unavailable_value"}`), []string{"x"}},
	"truncate":       {debezium("postgresql", "t", "null", "null"), []string{"*"}},
	"schema change":  {`{"source":{"db":"shop","table":"a,items"},"databaseName":"shop","ddl":"DROP TABLE a, items"}`, []string{"*"}},

	"empty":             {"", nil},
	"tombstone":         {"null", nil},
	"wrapped tombstone": {`{"schema":null,"payload":null}`, nil},
	"heartbeat":         {`{"ts_ms":1}`, nil},
	"transaction":       {`{"status":"BEGIN","id":"571:53195829","event_count":null,"data_collections":null}`, nil},
	"logical message":   {`{"op":"m","source":{"table":""},"message":{"prefix":"p","content":"eA=="}}`, nil},

	"Canal unsigned":  {canalInserted("bigint(20) unsigned", `"`+maxUint+`"`), []string{maxUint}},
	"Canal UUID":      {canalInserted("BINARY(16)", `"ð\u0001\u0002\u0003\u0004\u0005\u0006\u0007\b\t\n\u000b\f\r\u000e"`), []string{someUUID, uuidBytes}},
	"Canal enum":      {canalInserted("enum('a')", `"1"`), []string{"*"}},
	"Canal new keys":  {`{"type":"UPDATE","table":"items","data":[{"id":"2"},{"id":"3","n":"1"}],"old":[{"id":"1"},{"n":"0"}]}`, []string{"1", "2", "3"}},
	"Canal minimal":   {`{"type":"UPDATE","table":"items","data":[{"id":"2"}],"old":[{}]}`, []string{"*"}},
	"Canal statement": {`{"type":"UPDATE","table":"items","data":null,"sql":"UPDATE items SET n = 1"}`, []string{"*"}},
	"Canal truncate":  {canalDDL("TRUNCATE", "items", "truncate items"), []string{"*"}},
	"Canal rename":    {canalDDL("RENAME", "gone", "/* x */ RENAME TABLE `items` TO gone"), []string{"*"}},
	"Canal database":  {canalDDL("QUERY", "", "DROP DATABASE shop"), []string{"*"}},
	"Canal index":     {canalDDL("CINDEX", "items", "CREATE INDEX i ON items (n)"), nil},
	"Canal elsewhere": {canalDDL("ALTER", "other", "ALTER TABLE other ADD items INT"), nil},
	"Canal remark":    {`{"type":"QUERY","isDdl":false,"table":"items","sql":"UPDATE items SET n = 1"}`, nil},
}

func TestDecode(t *testing.T) {
	for name, m := range messages {
		if got := effect(t, "shop.items=item:{id}", m.text); !slices.Equal(got, m.want) {
			t.Errorf("%s: invalidates %q, want %q", name, got, m.want)
		}
	}
}

func TestUnreadable(t *testing.T) {
	check := func(decode func([]byte) ([]Change, error), message string) {
		t.Helper()
		changes, err := decode([]byte(message))
		if !errors.Is(err, ErrUnreadable) || len(changes) != 1 || changes[0].Op != Unknown || changes[0].Table != "" {
			t.Errorf("%s: got %v, %v", message, changes, err)
		}
	}
	for _, message := range []string{
		"text", "{}", "[]", "7", inserted("1")[:40], inserted("1") + inserted("2"),
		`{"id":1,"ts_ms":5}`, `{"id":1,"status":"END"}`, `{"id":1,"payload":null}`, `{"op":"c","after":{"id":1}}`,
		`{"type":"insert","table":"items","data":{"id":1}}`, `{"type":"INSERT","data":[{"id":"1"}]}`,
		debezium("mysql", "x", "null", "null"), `{"schema":{,"payload":` + inserted("1") + `}`,
	} {
		check(Decode, message)
	}
	check(DecodeCanal, inserted("1"))
	check(DecodeDebezium, canalInserted("int", `"1"`))
}

// TestRealMessages reads Apache Flink's fixtures, if they lie beside the repository.
func TestRealMessages(t *testing.T) {
	for file, want := range map[string]struct{ rows, wholeCache int }{
		"canal-data.txt":                              {20, 0},
		"debezium-data-schema-exclude.txt":            {16, 0},
		"debezium-data-schema-include.txt":            {16, 0},
		"debezium-postgres-data-schema-exclude.txt":   {16, 0},
		"debezium-postgres-data-replica-identity.txt": {16, 1},
	} {
		data, err := os.ReadFile(filepath.Join("../../../shared/cdc", file))
		if err != nil {
			t.Skip(err)
		}
		var rows, wholeCache int
		for line := range bytes.Lines(data) {
			for _, rule := range []string{"products=p:{id!}", "products2=p:{id}"} {
				for _, key := range effect(t, rule, string(line)) {
					rows++
					if key == "*" {
						wholeCache++
					} else if len(key) != 3 || key < "101" || key > "111" {
						t.Errorf("%s: key %q", file, key)
					}
				}
			}
		}
		if rows != want.rows || wholeCache != want.wholeCache {
			t.Errorf("%s: %d rows, %d without a key; want %v", file, rows, wholeCache, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, m := range messages {
		f.Add([]byte(m.text))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		changes, err := Decode(message)
		if err != nil && (len(changes) != 1 || changes[0].Op != Unknown) {
			t.Fatalf("%v with the changes %v", err, changes)
		}
		// A space takes a message off the short cut past its schema.
		if rest, ok := bytes.CutPrefix(message, []byte("{")); ok && err == nil {
			if slow, _ := Decode(append([]byte("{ "), rest...)); !reflect.DeepEqual(changes, slow) {
				t.Fatalf("%v, but %v with a space", changes, slow)
			}
		}
	})
}

func TestWholeNumberWrittenAsFloat(t *testing.T) {
	changes, err := Decode([]byte(`{"op":"c","source":{"table":"items"},"after":{"id":101.0}}`))
	if err != nil || changes[0].After["id"].Alt != "101" {
		t.Fatalf("got %+v, %v", changes, err)
	}
}
