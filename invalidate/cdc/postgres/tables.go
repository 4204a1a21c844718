package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tiercache/tiercache/invalidate/cdc"
)

type tableName struct{ Schema, Name string }

// String returns the name as SQL.
func (n tableName) String() string { return pgx.Identifier{n.Schema, n.Name}.Sanitize() }

func (n tableName) unknown(reason string) cdc.Change {
	return cdc.Change{Op: cdc.Unknown, Schema: n.Schema, Table: n.Name, Reason: reason}
}

// A table is one that the sink wants. Its members are itself, its partitions and
// the tables that inherit from it.
type table struct {
	tableName
	Partitioned bool // It has partitions, or is one.
	Members     []uint32
	// These name the members that stand in the way of following it.
	Unlogged, Unidentified, Unpublished, Filtered []string
	// Version changes when the table is replaced, rewritten or published anew, or its
	// partitions change. Recent reports that this may have happened after the slot's position.
	Version string
	Recent  bool
}

// tablesSQL describes the tables named in $1, for publication $2 and slot $3.
//
// A partitioned table counts as identified only by a primary key, because a
// future partition inherits that, and not a REPLICA IDENTITY. A slot's
// catalog_xmin passes a transaction only after its position has. A link's xmin
// shows a partition that was detached and attached again, and one whose DETACH
// CONCURRENTLY is pending has already left queries and the publication.
//
// The view pg_publication_tables will not do: it is outside the query's snapshot,
// so a partition being dropped looks unpublished, and it can wait for a table's lock.
const tablesSQL = `
	WITH RECURSIVE wanted AS (
		SELECT c.oid, nspname, relname, relkind = 'p' OR relispartition AS partitioned
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND nspname NOT IN ('pg_catalog', 'information_schema')
			AND (lower(relname) = ANY ($1) OR lower(nspname || '.' || relname) = ANY ($1)
				OR relname = ANY ($1) OR nspname || '.' || relname = ANY ($1))
	), links AS NOT MATERIALIZED (
		SELECT inhparent, inhrelid, xmin::text AS link FROM pg_inherits i
		WHERE to_jsonb(i) ->> 'inhdetachpending' IS DISTINCT FROM 'true'
	), family AS (
		SELECT oid AS root, oid, NULL::text AS link FROM wanted
		UNION SELECT root, inhrelid, links.link FROM family JOIN links ON inhparent = oid
	), lineage AS (
		SELECT oid AS member, oid FROM family
		UNION SELECT member, inhparent FROM lineage JOIN pg_class USING (oid) JOIN links ON inhrelid = oid WHERE relispartition
	), published AS MATERIALIZED (
		SELECT member, bool_or(to_jsonb(r) ->> 'prqual' IS NOT NULL) AS filtered
		FROM lineage JOIN pg_class c USING (oid) JOIN pg_publication p ON pubname = $2
			LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = c.oid
		WHERE puballtables OR prrelid IS NOT NULL OR (p.oid, relnamespace) IN (SELECT pnpubid, pnnspid FROM pg_publication_namespace)
		GROUP BY member
	), members AS (
		SELECT root, c.oid, c.xmin AS altered, concat_ws(':', relfilenode, link) AS version, format('%I.%I', nspname, relname) AS name, filtered,
			relpersistence <> 'p' OR relkind = 'f' AS unlogged,
			relkind = 'r' AND member IS NULL AS unpublished,
			relkind = 'r' AND relreplident = 'f' OR EXISTS (
				SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND CASE
					WHEN relkind = 'p' THEN indisprimary
					WHEN relreplident = 'd' THEN indisprimary AND indisvalid
					WHEN relreplident = 'i' THEN indisreplident AND indisvalid END
			) AS identified
		FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
			LEFT JOIN published ON member = c.oid
	)
	SELECT nspname::text, relname::text, partitioned, m.*,
		concat_ws('/', w.oid, p.xmin, r.xmin, (SELECT array_agg(version ORDER BY version) FROM members WHERE root = w.oid)),
		(age(p.xmin) BETWEEN 0 AND age(catalog_xmin) OR age(r.xmin) BETWEEN 0 AND age(catalog_xmin)) IS TRUE
			OR EXISTS (SELECT FROM members WHERE root = w.oid AND age(altered) BETWEEN 0 AND age(catalog_xmin))
	FROM wanted w
		LEFT JOIN pg_publication p ON pubname = $2
		LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = w.oid
		LEFT JOIN pg_replication_slots ON slot_name = $3,
		LATERAL (
			SELECT array_agg(oid), array_agg(name) FILTER (WHERE unlogged), array_agg(name) FILTER (WHERE NOT identified),
				array_agg(name) FILTER (WHERE unpublished), array_agg(name) FILTER (WHERE filtered)
			FROM members WHERE root = w.oid
		) m
	ORDER BY 1, 2`

// tables returns the tables that sink wants. A name without a schema stands for
// the tables of that name in every schema.
func (db *catalog) tables(ctx context.Context, sink cdc.Sink, publication, slot string) ([]table, error) {
	var names []string
	for _, name := range sink.Tables() {
		names = append(names, name, strings.ToLower(name)) // The sink decides whether case matters.
	}
	if len(names) == 0 {
		return nil, fatalf("there are no tables to follow")
	}
	sql := tablesSQL
	if db.version < 15 { // It cannot publish a schema.
		sql = strings.Replace(sql, "pnpubid, pnnspid FROM pg_publication_namespace", "0, 0", 1)
	}
	tables, err := query[table](ctx, db, sql, names, publication, slot)
	if err != nil {
		return nil, fmt.Errorf("read the tables: %w", err)
	}
	tables = slices.DeleteFunc(tables, func(t table) bool { return !sink.Wants(t.Schema, t.Name) })

	for _, name := range sink.Tables() {
		if !slices.ContainsFunc(tables, func(t table) bool {
			return strings.EqualFold(name, t.Name) || strings.EqualFold(name, t.Schema+"."+t.Name)
		}) {
			return nil, fatalf("table %s does not exist in database %s", name, db.conn.Config().Database)
		}
	}
	for _, t := range tables {
		if len(t.Unlogged) > 0 {
			return nil, fatalf("table %s is UNLOGGED or foreign, so its changes are not in the log", t.Unlogged[0])
		}
	}
	return tables, nil
}

// ancestry returns the table with an OID and those that it is a member of, or
// nothing if it has been dropped.
func (db *catalog) ancestry(ctx context.Context, oid uint32) ([]tableName, error) {
	return query[tableName](ctx, db, `
		WITH RECURSIVE family AS (
			SELECT $1::oid AS oid UNION SELECT inhparent FROM family JOIN pg_inherits ON inhrelid = oid
		)
		SELECT nspname::text, relname::text FROM family JOIN pg_class USING (oid) JOIN pg_namespace n ON n.oid = relnamespace`, oid)
}

func versions(tables []table) map[tableName]string {
	versions := make(map[tableName]string, len(tables))
	for _, t := range tables {
		versions[t.tableName] = t.Version
	}
	return versions
}
