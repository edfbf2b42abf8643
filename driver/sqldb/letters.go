package sqldb

import (
	"context"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/mq/mq/driver"
)

// bucket stands for a subscription in an index, for which its name may be too long.
func bucket(subscription string) int64 { return int64(crc32.ChecksumIEEE([]byte(subscription))) }

// Bury returns once the letter is on disk.
func (db *DB) Bury(ctx context.Context, l driver.Letter) error {
	record := encodeRecord(&l.Message)
	return failed("storing a dead letter", db.writeIdempotent(ctx, change{kind: aside, size: len(record), apply: func(tx *commit) error {
		return tx.do(`INSERT INTO {letters} (ref, at, bucket, subscription, reason, error, attempts, record)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (ref) DO NOTHING`,
			l.Ref, l.At.UnixMicro(), bucket(l.Subscription), blob(l.Subscription), blob(l.Reason), blob(l.Error), l.Attempts, record)
	}}))
}

// Letters returns up to limit letters of a subscription, oldest first. "" and 0 stand for all.
func (db *DB) Letters(ctx context.Context, subscription string, limit int) ([]driver.Letter, error) {
	if limit <= 0 {
		limit = math.MaxInt
	}
	query, args := `SELECT ref, at, subscription, reason, error, attempts, record FROM {letters} `, []any{limit}
	if subscription != "" {
		query, args = query+`WHERE bucket = $2 AND subscription = $3 `, append(args, bucket(subscription), blob(subscription))
	}
	var letters []driver.Letter
	err := db.persist(ctx, func() error {
		letters = nil
		var l driver.Letter
		var at int64
		var record []byte
		return db.reads.query(ctx, query+`ORDER BY at, id LIMIT $1`, args...).each(func() (err error) {
			if l.Message, err = decodeRecord(record); err != nil {
				return fmt.Errorf("the letter with ref %q: %w", l.Ref, err)
			}
			l.At = time.UnixMicro(at)
			letters = append(letters, l)
			return ctx.Err()
		}, &l.Ref, &at, &l.Subscription, &l.Reason, &l.Error, &l.Attempts, &record)
	})
	if err != nil {
		return nil, failed("listing dead letters", err)
	}
	return letters, nil
}

// Forget removes letters. Under [InTx] that is part of the caller's transaction, so that a redrive
// which is rolled back loses none.
func (db *DB) Forget(ctx context.Context, letters []driver.Letter) error {
	refs := make([]string, len(letters))
	for i := range letters {
		refs[i] = letters[i].Ref
	}
	forget := func(exec func(query string, args ...any) error) error {
		for _, ref := range refs {
			if err := exec(`DELETE FROM {letters} WHERE ref = $1`, ref); err != nil {
				return err
			}
		}
		return nil
	}
	if tx, ok := callersTx(ctx); ok {
		return failed("removing dead letters", forget(func(query string, args ...any) error { return tx.exec(ctx, db.dialect, query, args...) }))
	}
	return failed("removing dead letters", db.writeIdempotent(ctx, change{kind: aside, apply: func(tx *commit) error { return forget(tx.do) }}))
}
