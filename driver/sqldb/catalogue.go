package sqldb

import (
	"context"
	"fmt"
)

// maxEntryName keeps a name within what PostgreSQL can index.
const maxEntryName = 1024

// Entries returns the namespace's catalogue: a small table of names and values, in which a program
// may keep what it knows about its queues. The driver itself makes no use of it.
func (db *DB) Entries(ctx context.Context) (map[string]string, error) {
	entries := make(map[string]string)
	err := db.retry(ctx, func() error {
		clear(entries)
		var name, value string
		return db.reads.query(ctx, `SELECT name, value FROM {catalogue}`).
			each(func() error { entries[name] = value; return nil }, &name, &value)
	})
	if err != nil {
		return nil, failed("reading the catalogue", err)
	}
	return entries, nil
}

// SetEntry adds to the catalogue or replaces a value, durably. A name has up to 1,024 bytes.
func (db *DB) SetEntry(ctx context.Context, name, value string) error {
	if len(name) > maxEntryName {
		return failed("changing the catalogue", fmt.Errorf("a name has at most %d bytes, not %d", maxEntryName, len(name)))
	}
	_, err := db.changeEntry(ctx, `INSERT INTO {catalogue} (name, value) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET value = excluded.value`, blob(name), blob(value))
	return err
}

// DeleteEntry removes from the catalogue, and reports false if the name was not there.
func (db *DB) DeleteEntry(ctx context.Context, name string) (bool, error) {
	return db.changeEntry(ctx, `DELETE FROM {catalogue} WHERE name = $1`, blob(name))
}

func (db *DB) changeEntry(ctx context.Context, query string, args ...any) (bool, error) {
	var changed int64
	err := db.write(ctx, &change{kind: unlocked, apply: func(tx *commit) (err error) {
		changed, err = tx.exec(tx.ctx, query, args...)
		return err
	}})
	return err == nil && changed > 0, failed("changing the catalogue", err)
}
