package mysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/tiercache/tiercache/invalidate/cdc"
)

// rows adds the changes in an event to the batch.
func (r *reader) rows(ctx context.Context, e *replication.RowsEvent) error {
	name := nameOf(e)
	if !r.needs(name) {
		return nil
	}
	t := r.catalog[name]
	if !t.fits(e.Table) {
		reason := fmt.Sprintf("the rows of %s at %s do not fit its present definition", name, r.at)
		return r.loadCatalog(r.digests(), map[tableName]string{name: reason}, name)
	}
	if len(e.Rows) == 0 {
		r.doubt(name, fmt.Sprintf("the rows of %s at %s cannot be read", name, r.at))
		return nil
	}

	changes := t.changes(name, e)
	if op := changes[0].Op; op != cdc.Insert {
		changed := func(column string) bool { return op == cdc.Update && t.differs(changes, column) }
		for _, child := range r.catalog.cascade(name, effect{op == cdc.Delete, changed}) {
			r.unknown(child, fmt.Sprintf("a change to %s may have cascaded through a foreign key, which the log does not show", name))
		}
	}
	if !r.wants(name) {
		return nil
	}
	for _, c := range changes {
		if r.add(c); len(r.batch) >= batchChanges || r.size >= batchBytes {
			if err := r.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *table) changes(name tableName, e *replication.RowsEvent) []cdc.Change {
	changes := make([]cdc.Change, 0, len(e.Rows))
	for i := 0; i < len(e.Rows); i++ {
		c := cdc.Change{Schema: name.schema, Table: name.table}
		row := t.row(e.Rows[i], e.ColumnBitmap1, nil)
		switch {
		case e.ColumnBitmap2 != nil:
			i++
			c.Op, c.Before, c.After = cdc.Update, row, t.row(e.Rows[i], e.ColumnBitmap2, row)
		case e.Type() == replication.EnumRowsEventTypeInsert:
			c.Op, c.After = cdc.Insert, row
		default:
			c.Op, c.Before = cdc.Delete, row
		}
		changes = append(changes, c)
	}
	return changes
}

// row names the values of an image. What the image after an update leaves out
// did not change, and is taken from before.
func (t *table) row(values []any, present []byte, before cdc.Row) cdc.Row {
	row := make(cdc.Row, len(t.columns))
	for i := range t.columns {
		c := &t.columns[i]
		if present[i/8]&(1<<(i%8)) == 0 {
			if v, ok := before[c.name]; ok {
				row[c.name] = v
			}
		} else if v, ok := c.value(values[i]); ok {
			row[c.name] = v
		}
	}
	return row
}

// differs reports whether any of the updates may have changed a column.
func (t *table) differs(updates []cdc.Change, column string) bool {
	for _, c := range t.columns {
		if strings.EqualFold(c.name, column) {
			column = c.name
		}
	}
	for _, u := range updates {
		before, known := u.Before[column]
		if after, ok := u.After[column]; !known || !ok || before != after {
			return true
		}
	}
	return false
}
