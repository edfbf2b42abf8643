package sqldb

import (
	"context"
	"fmt"
	"slices"
)

// version is that of the stored format, which docs/sql.md describes.
const version = 1

// migrations returns the statements that lead to each version from the one before.
func migrations(d *dialect) [version][]string {
	return [...][]string{slices.Concat(d.createMessages, []string{
		`CREATE TABLE {state} (version INTEGER NOT NULL PRIMARY KEY, topology BIGINT NOT NULL)`,
		`INSERT INTO {state} VALUES (0, 0)`,
		`CREATE TABLE {queues} (id {serial}, name {bytes} UNIQUE, patterns {bytes} NOT NULL,
			partitions INTEGER NOT NULL, unordered BOOLEAN NOT NULL, private BOOLEAN NOT NULL)`,
		`CREATE TABLE {consumers} (id {serial}, queue BIGINT NOT NULL, expires BIGINT NOT NULL, held BIGINT)`,
		`CREATE INDEX {prefix}consumers_queue ON {consumers} (queue, id)`,
		`CREATE TABLE {pending} (id {serial}, due BIGINT NOT NULL, queue BIGINT NOT NULL, lane BIGINT NOT NULL,
			record {bytes} NOT NULL)`,
		`CREATE INDEX {prefix}pending_due ON {pending} (due, id)`,
		`CREATE INDEX {prefix}pending_queue ON {pending} (queue)`,
		`CREATE TABLE {letters} (id {serial}, ref TEXT NOT NULL UNIQUE, at BIGINT NOT NULL, bucket BIGINT NOT NULL,
			subscription {bytes} NOT NULL, reason {bytes} NOT NULL, error {bytes} NOT NULL, attempts BIGINT NOT NULL,
			record {bytes} NOT NULL)`,
		`CREATE INDEX {prefix}letters_age ON {letters} (at, id)`,
		`CREATE INDEX {prefix}letters_bucket ON {letters} (bucket, at, id)`,
		`CREATE TABLE {catalogue} (name {bytes} NOT NULL PRIMARY KEY, value {bytes} NOT NULL)`,
	})}
}

func checkVersion(stored int) error {
	if stored > version {
		return permanentError{fmt.Errorf("its tables are of version %d, and this program knows only up to %d; upgrade the program", stored, version)}
	}
	return nil
}

// migrate brings the tables up to date, in one transaction.
func (db *DB) migrate(ctx context.Context) error {
	return db.retry(ctx, func() error {
		if err := db.admit(ctx, db.reads); err != nil {
			return err
		}
		if steps, err := db.stepsLeft(ctx, db.reads); err != nil || len(steps) == 0 {
			return err
		}
		return db.writer.transact(ctx, func(s *statements) error {
			if lock := db.dialect.lockSchema; lock != "" {
				if _, err := s.exec(ctx, lock); err != nil {
					return err
				}
			}
			steps, err := db.stepsLeft(ctx, s)
			if err != nil {
				return err
			}
			for _, statement := range steps {
				if _, err := s.exec(ctx, statement); err != nil {
					return fmt.Errorf("creating or migrating the tables: %w", err)
				}
			}
			return nil
		})
	})
}

// stepsLeft returns the statements that the tables still need. The outbox's ordering is no part of a
// version, since a program that knows nothing of it can share the tables, as during a deploy.
func (db *DB) stepsLeft(ctx context.Context, s *statements) (steps []string, err error) {
	stored, err := db.storedVersion(ctx, s)
	if err != nil {
		return nil, err
	}
	if all := migrations(db.dialect); stored < version {
		steps = append(slices.Concat(all[stored:]...), fmt.Sprint(`UPDATE {state} SET version = `, version))
	}
	var ordered int
	if db.dialect.createOrdering != nil {
		err = s.query(ctx, db.dialect.hasOrdering, db.dialect.macros.Replace(`{pending}`)).into(&ordered)
	}
	if ordered == 0 {
		steps = append(steps, db.dialect.createOrdering...)
	}
	return steps, err
}

// storedVersion returns 0 if there are no tables yet, and refuses a newer version.
func (db *DB) storedVersion(ctx context.Context, s *statements) (int, error) {
	var exists, stored int
	if err := s.query(ctx, db.dialect.hasTable, db.prefix()+"state").into(&exists); err != nil || exists == 0 {
		return 0, err
	}
	if err := s.query(ctx, `SELECT version FROM {state}`).into(&stored); err != nil {
		return 0, err
	}
	if stored < 1 {
		return 0, fmt.Errorf("the table %sstate has the version %d, which never existed", db.prefix(), stored)
	}
	return stored, checkVersion(stored)
}
