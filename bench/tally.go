package bench

import (
	"errors"
	"fmt"
	"reflect"
	"time"
)

// A tally is the work of one subscriber or one key, the same for every contender: it keeps the
// value and counts it. Its calls come one at a time, so it needs no atomics. A tally of orders
// takes a cache line of its own.
type tally[T any] struct {
	got, want int
	last      T
	done      chan<- error
}

func (t *tally[T]) take(v T) {
	t.last = v
	if t.got++; t.got == t.want {
		t.done <- nil
	}
}

func (t *tally[T]) fail(err error) {
	select {
	case t.done <- err:
	default: // it has failed already
	}
}

// A tallySet is the tallies of one run.
type tallySet[T any] struct {
	tallies  []*tally[T]
	done     chan error
	watchdog *time.Timer
}

// patience turns a lost message into a failure rather than a hang.
const patience = 2 * time.Minute

var errNeverArrived = errors.New("some messages never arrived")

// newTallySet returns a tally for each number of messages in want. Call check to end it.
func newTallySet[T any](want ...int) *tallySet[T] {
	l := &tallySet[T]{done: make(chan error, len(want)+1)}
	for _, n := range want {
		l.tallies = append(l.tallies, &tally[T]{want: n, done: l.done})
		if n == 0 {
			l.done <- nil
		}
	}
	l.watchdog = time.AfterFunc(patience, func() { l.done <- errNeverArrived })
	return l
}

// wait returns once every tally has all that it wants.
func (l *tallySet[T]) wait() error {
	for range l.tallies {
		if err := <-l.done; err != nil {
			return err
		}
	}
	return nil
}

// check looks for extra messages and wrong values. The handlers must have stopped.
func (l *tallySet[T]) check(sent func(tally int) T) error {
	l.watchdog.Stop()
	for i, t := range l.tallies {
		if t.got != t.want {
			return fmt.Errorf("tally %d got %d messages, want %d", i, t.got, t.want)
		}
		if t.got > 0 && !reflect.DeepEqual(t.last, sent(i)) {
			return fmt.Errorf("tally %d got %v, want %v", i, t.last, sent(i))
		}
	}
	return nil
}

// always is the argument of check when every message carries v.
func always[T any](v T) func(int) T { return func(int) T { return v } }
