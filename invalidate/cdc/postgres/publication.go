package postgres

import (
	"context"
	"fmt"
	"strings"
)

// A publication is the server's choice of the changes to send.
type publication struct {
	Name          string
	AllOperations bool
	ViaRoot       bool
}

// publication returns the named publication, or nil.
func (db *catalog) publication(ctx context.Context, name string) (*publication, error) {
	p, err := queryOne[publication](ctx, db, `
		SELECT pubname::text, pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot
		FROM pg_publication WHERE pubname = $1`, name)
	if err != nil {
		return nil, fmt.Errorf("read publication %s: %w", name, err)
	}
	return p, nil
}

// createPublication publishes just these tables, which must have passed checkIdentities.
func (db *catalog) createPublication(ctx context.Context, name string, tables []table) error {
	var names []string
	for _, t := range tables {
		names = append(names, t.String())
	}
	statement := fmt.Sprintf("CREATE PUBLICATION %q FOR TABLE %s", name, strings.Join(names, ", "))
	_, err := db.conn.Exec(ctx, statement)
	switch {
	case sqlState(err) == insufficientPrivilege:
		return fatalf("creating a publication takes the CREATE privilege on the database and ownership of the tables; "+
			"have their owner run %s: %w", statement, err)
	case err != nil:
		return fmt.Errorf("create publication %s: %w", name, err)
	}
	return nil
}

// checkCovers checks that the publication has every change to tables.
func (p *publication) checkCovers(tables []table) error {
	if !p.AllOperations {
		return fatalf("publication %s lacks an operation: run ALTER PUBLICATION %[1]q SET (publish = 'insert, update, delete, truncate')", p.Name)
	}
	for _, t := range tables {
		switch {
		case p.ViaRoot && t.Partitioned:
			return fatalf("publication %s has publish_via_partition_root, which hides the TRUNCATE of a partition of %s: "+
				"turn that off, or choose another Publication", p.Name, t)
		case len(t.Filtered) > 0:
			return fatalf("publication %s has a row filter (WHERE) on table %s: remove it, or choose another Publication", p.Name, t.Filtered[0])
		case len(t.Unpublished) > 0:
			// The advice must not break the application either.
			if err := checkIdentities([]table{t}); err != nil {
				return err
			}
			missing := t.Unpublished[0]
			if t.Partitioned {
				missing = t.String() // which brings in future partitions too
			}
			return fatalf("publication %s lacks table %s: run ALTER PUBLICATION %[1]q ADD TABLE %[2]s", p.Name, missing)
		}
	}
	return nil
}

// checkIdentities checks that publishing tables does no harm: the server refuses
// to update or delete from a published table that has no replica identity.
func checkIdentities(tables []table) error {
	for _, t := range tables {
		switch {
		case len(t.Unidentified) == 0:
		case t.Partitioned:
			return fatalf("table %s has no REPLICA IDENTITY that new partitions inherit, so publishing it could make updates fail: "+
				"give it a primary key", t.Unidentified[0])
		default:
			return fatalf("table %s has no replica identity, so publishing it would make its updates fail: "+
				"give it a primary key, or run ALTER TABLE %[1]s REPLICA IDENTITY FULL", t.Unidentified[0])
		}
	}
	return nil
}
