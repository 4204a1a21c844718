package cdc

import (
	"regexp"
	"slices"
	"strings"
)

var (
	sqlComment = regexp.MustCompile(`(?s)/\*[^!].*?\*/|(?m:^\s*(?:--|#)[^\n]*)`)
	sqlWord    = regexp.MustCompile("`[^`]+`|\"[^\"]+\"|[\\pL\\pN_$]+")
)

// ddlChanges returns an Unknown for each table whose rows a statement may have
// changed. The source names some of them, or none.
func ddlChanges(schema string, tables []string, sql string) []Change {
	words := sqlWord.FindAllString(sqlComment.ReplaceAllString(sql, " "), -1)
	words = append(words, "", "")
	verb, object := strings.ToUpper(words[0]), strings.ToUpper(words[1])
	has := func(keyword string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, keyword) })
	}
	if verb == "DROP" && (object == "DATABASE" || object == "SCHEMA") {
		return []Change{{Op: Unknown, Reason: "DROP " + object}}
	}
	if object == "INDEX" || verb == "CREATE" && object == "UNIQUE" {
		return nil
	}

	// The rest of a statement may hold data, which does not belong in a log.
	reason := verb + " statement"
	var changes []Change
	for _, table := range tables {
		changes = append(changes, Change{Op: Unknown, Schema: schema, Table: table, Reason: reason})
	}
	destructive := verb == "TRUNCATE" || (verb == "ALTER" || verb == "DROP" || verb == "RENAME") && (has("TABLE") || has("TABLES"))
	if destructive && (len(tables) == 0 || has("RENAME") || has("EXCHANGE")) {
		// Taking every word for a table needs no parser, and misses none.
		slices.Sort(words)
		for _, word := range slices.Compact(words) {
			if word = strings.Trim(word, "`\""); word != "" {
				changes = append(changes, Change{Op: Unknown, Table: word, Reason: reason})
			}
		}
	}
	return changes
}
