package sqldb

import (
	"context"
	"encoding/json"
	"errors"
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
	return failed("storing a dead letter", db.writeIdempotent(ctx, change{kind: unlocked, size: len(record), apply: func(tx *commit) error {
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
	letters, _, err := db.letters(ctx, subscription, LetterCursor{}, limit, math.MaxInt)
	return letters, err
}

// A LetterCursor is a place among the dead letters. Its zero value is before the oldest.
type LetterCursor struct{ at, id int64 }

// LettersAfter returns the next few letters of a subscription, or for "" of all, and the place after
// them. It returns none at the end. A page has about 4 MiB at most, however many letters there are.
func (db *DB) LettersAfter(ctx context.Context, subscription string, after LetterCursor) ([]driver.Letter, LetterCursor, error) {
	return db.letters(ctx, subscription, after, letterPage, fetchBytes)
}

// letterPage is small, since PostgreSQL sends the rows that a page has no room for too.
const letterPage = 64

// letters ends at limit letters, or with the one that passes so many bytes.
func (db *DB) letters(ctx context.Context, subscription string, after LetterCursor, limit, bytes int) (letters []driver.Letter, next LetterCursor, err error) {
	if after.id == 0 { // no row has this id
		after.at = math.MinInt64
	}
	query := `SELECT id, ref, at, subscription, reason, error, attempts, record FROM {letters} WHERE (at, id) > ($2, $3) `
	args := []any{limit, after.at, after.id}
	if subscription != "" {
		query, args = query+`AND bucket = $4 AND subscription = $5 `, append(args, bucket(subscription), blob(subscription))
	}
	full := errors.New("the page is full")
	err = db.retry(ctx, func() error {
		letters, next = nil, after
		var l driver.Letter
		var record []byte
		room := bytes
		err := db.reads.query(ctx, query+`ORDER BY at, id LIMIT $1`, args...).each(func() (err error) {
			if l.Message, err = decodeRecord(record); err != nil {
				return fmt.Errorf("the letter with ref %q: %w", l.Ref, err)
			}
			l.At = time.UnixMicro(next.at)
			letters = append(letters, l)
			if room -= len(record); room <= 0 {
				return full
			}
			return ctx.Err()
		}, &next.id, &l.Ref, &next.at, &l.Subscription, &l.Reason, &l.Error, &l.Attempts, &record)
		if errors.Is(err, full) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, after, failed("listing dead letters", err)
	}
	return letters, next, nil
}

// Forget removes letters. Under [InTx] that is part of the caller's transaction.
func (db *DB) Forget(ctx context.Context, letters []driver.Letter) error {
	const forget = `DELETE FROM {letters} WHERE ref {inTexts}$1{/inTexts}`
	refs := refsOf(letters)
	tx, err := db.callersTx(ctx)
	switch {
	case err != nil:
	case tx != nil:
		_, err = tx.exec(ctx, forget, refs)
	default:
		err = db.writeIdempotent(ctx, change{kind: unlocked, apply: func(tx *commit) error { return tx.do(forget, refs) }})
	}
	return failed("removing dead letters", err)
}

// Redrive moves letters back to their queue in one transaction, which under [InTx] is the caller's.
// It returns the Refs of those that are not stored, or that another transaction is moving.
func (db *DB) Redrive(ctx context.Context, letters []driver.Letter) (leftOut []string, err error) {
	msgs, refs, all := make([]driver.Message, len(letters)), make([]string, len(letters)), refsOf(letters)
	for i := range letters {
		msgs[i], refs[i] = letters[i].Message, letters[i].Ref
	}
	envelopes, size, err := envelopesOf(msgs)
	if err != nil {
		return nil, failed("redriving", err)
	}
	var missing []string // the writer may set it after a call that has failed
	err = db.send(ctx, envelopes, size, func(ctx context.Context, on querier) (chosen []envelope, err error) {
		// Waiting for a letter that a caller's transaction has locked would hold up every publisher.
		const take = `DELETE FROM {letters} WHERE {among}SELECT {row} FROM {letters} WHERE ref {inTexts}$1{/inTexts} {free}{/among} RETURNING ref`
		var ref string
		taken := make(map[string]bool, len(refs))
		err = on.query(ctx, take, all).each(func() error { taken[ref] = true; return nil }, &ref)
		missing = nil
		for i, ref := range refs {
			if taken[ref] {
				chosen = append(chosen, envelopes[i])
				delete(taken, ref) // it may have been given twice
			} else {
				missing = append(missing, ref)
			}
		}
		return chosen, err
	})
	if err != nil {
		return nil, failed("redriving", err)
	}
	return missing, nil
}

// refsOf returns the argument for {inTexts}.
func refsOf(letters []driver.Letter) string {
	refs := make([]string, len(letters))
	for i := range letters {
		refs[i] = letters[i].Ref
	}
	text, _ := json.Marshal(refs) // strings always encode
	return string(text)
}
