// Package letters picks stored dead letters, to redrive or discard them.
package letters

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mq/mq"
)

const page = 256

// ErrNotFound says that no dead letter has an id.
var ErrNotFound = errors.New("dead letter not found")

// An Action takes letters out of the store: it is a bus's Redrive or Discard.
type Action func(context.Context, ...*mq.DeadLetter) error

// All acts on the letters that a subscription has now, a page at a time, and returns on how many.
// The subscription "" stands for all.
func All(ctx context.Context, bus *mq.MQ, subscription string, act Action) (n int, err error) {
	for start := time.Now(); ; {
		found, err := bus.ListDeadLetters(ctx, subscription, page)
		// Redriven letters may die again, and must not keep this going.
		found = slices.DeleteFunc(found, func(l *mq.DeadLetter) bool { return n > 0 && l.At.After(start) })
		if err != nil || len(found) == 0 {
			return n, err
		}
		if err := act(ctx, found...); err != nil {
			return n, err
		}
		n += len(found)
	}
}

// ByID acts on the letters with these ids, or on none if an id has no letter. Of a subscription's
// letters that share an id, it may take only the oldest.
func ByID(ctx context.Context, bus *mq.MQ, subscription string, ids []string, act Action) (int, error) {
	limit := page
	if subscription == "" { // each subscription may have a letter with the id
		limit = 0
	}
	for ; ; limit *= 4 {
		found, err := bus.ListDeadLetters(ctx, subscription, limit)
		if err != nil {
			return 0, err
		}
		picked, missing := pick(found, ids)
		switch {
		case len(missing) == 0:
			if err := act(ctx, picked...); err != nil {
				return 0, err
			}
			return len(picked), nil
		case limit == 0 || len(found) < limit:
			return 0, fmt.Errorf("%w: %q", ErrNotFound, missing[0])
		}
	}
}

func pick(all []*mq.DeadLetter, ids []string) (picked []*mq.DeadLetter, missing []string) {
	seen := make(map[string]bool, len(ids))
	for _, id := range ids {
		seen[id] = false
	}
	for _, l := range all {
		if _, wanted := seen[l.ID()]; wanted {
			seen[l.ID()] = true
			picked = append(picked, l)
		}
	}
	return picked, slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return seen[id] })
}
