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

// A Result says what has become of the letters.
type Result struct {
	Done int
	// Skipped counts, by subscription, those that stay stored because their subscription has ended.
	Skipped map[string]int
}

// A key tells a letter from those of other messages, and from its message's next one.
type key struct {
	subscription, id string
	at               int64
}

func keyOf(l *mq.DeadLetter) key { return key{l.Subscription, l.ID(), l.At.UnixNano()} }

func keysOf(found []*mq.DeadLetter) map[key]bool {
	keys := make(map[key]bool, len(found))
	for _, l := range found {
		keys[keyOf(l)] = true
	}
	return keys
}

// A job applies an action to letters.
type job struct {
	Result
	bus          *mq.MQ
	subscription string
	act          Action

	// Letters that the job is done with may stay stored, ahead of the rest.
	passed map[key]bool
	ahead  int
}

func newJob(bus *mq.MQ, subscription string, act Action) *job {
	return &job{Result: Result{Skipped: make(map[string]int)}, bus: bus, subscription: subscription, act: act, passed: make(map[key]bool)}
}

func (j *job) pass(l *mq.DeadLetter) {
	j.passed[keyOf(l)] = true
	j.ahead++
}

// list returns about limit letters that have not been passed.
func (j *job) list(ctx context.Context, limit int) ([]*mq.DeadLetter, error) {
	found, err := j.bus.ListDeadLetters(ctx, j.subscription, j.ahead+limit)
	return slices.DeleteFunc(found, func(l *mq.DeadLetter) bool { return j.passed[keyOf(l)] }), err
}

// singly acts on one letter at a time, since only that shows which have no subscription.
func (j *job) singly(ctx context.Context, found []*mq.DeadLetter) error {
	for _, l := range found {
		switch err := j.act(ctx, l); {
		case errors.Is(err, mq.ErrNoRoute):
			j.pass(l)
			j.Skipped[l.Subscription]++
		case err != nil:
			return err
		default:
			j.Done++
		}
	}
	return nil
}

// together acts on a page in one call, if it can. A letter that was on the previous page too is being
// dealt with by somebody else, and so is neither counted nor tried again.
func (j *job) together(ctx context.Context, found []*mq.DeadLetter, previous map[key]bool) error {
	err := j.act(ctx, found...)
	if errors.Is(err, mq.ErrNoRoute) { // some may have gone back before the error, and must not be sent twice
		rest, err := j.list(ctx, len(found))
		if err != nil {
			return err
		}
		tried := keysOf(found)
		rest = slices.DeleteFunc(rest, func(l *mq.DeadLetter) bool { return !tried[keyOf(l)] })
		j.Done += len(found) - len(rest)
		return j.singly(ctx, rest)
	} else if err != nil {
		return err
	}
	for _, l := range found {
		if previous[keyOf(l)] {
			j.pass(l)
		} else {
			j.Done++
		}
	}
	return nil
}

// All acts on the letters that a subscription has now, a page at a time. The subscription "" stands
// for all.
func All(ctx context.Context, bus *mq.MQ, subscription string, act Action) (Result, error) {
	j, start := newJob(bus, subscription, act), time.Now()
	for previous := keysOf(nil); ; {
		found, err := j.list(ctx, page+j.ahead) // growing, or many skipped letters would take quadratic time
		// Redriven letters may die again, and must not keep this going.
		found = slices.DeleteFunc(found, func(l *mq.DeadLetter) bool { return j.Done > 0 && l.At.After(start) })
		if err != nil || len(found) == 0 {
			return j.Result, err
		}
		if err := j.together(ctx, found, previous); err != nil {
			return j.Result, err
		}
		previous = keysOf(found)
	}
}

// ByID acts on the letters with these ids, or on none if an id has no letter. Of a subscription's
// letters that share an id, it may take only the oldest.
func ByID(ctx context.Context, bus *mq.MQ, subscription string, ids []string, act Action) (Result, error) {
	limit := page
	if subscription == "" { // each subscription may have a letter with the id
		limit = 0
	}
	for ; ; limit *= 4 {
		found, err := bus.ListDeadLetters(ctx, subscription, limit)
		if err != nil {
			return Result{}, err
		}
		picked, missing := pick(found, ids)
		switch {
		case len(missing) == 0:
			j := newJob(bus, subscription, act)
			err := j.singly(ctx, picked)
			return j.Result, err
		case limit == 0 || len(found) < limit:
			return Result{}, fmt.Errorf("%w: %q", ErrNotFound, missing[0])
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
