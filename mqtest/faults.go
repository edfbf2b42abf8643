package mqtest

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
	"github.com/mq/mq/internal/sealed"
)

// FailPublish makes the next publishes on topics that match pattern return err, the given number
// of times. A batch fails as a whole and counts once. Calls add up, and are used in order; a call
// with 0 times takes back what is left for its pattern.
func (b *Bus) FailPublish(pattern string, times int, err error) {
	b.t.Helper()
	switch {
	case times < 0:
		b.t.Fatalf("mqtest: FailPublish: times is %d; for an outage give math.MaxInt, and later 0 to end it", times)
	case times == 0:
		b.faults.endOutages(pattern)
	case err == nil:
		b.t.Fatalf("mqtest: FailPublish: the error is nil")
	default:
		b.faults.addOutage(outage{pattern, b.core.Matcher(pattern), times, err})
	}
}

// Duplicate delivers each later publish on topics that match pattern twice with one id, as a broker
// may. [Published] lists it once; backlogs, statistics and observers count both.
func (b *Bus) Duplicate(pattern string) {
	b.faults.addDuplicate(b.core.Matcher(pattern))
}

// Shuffle holds deliveries from now on. [Bus.Settle] then runs them, one call at a time, in an order
// that keeps nothing but the order of each key. A failed test shows the seed and the last calls, and
// the same seed gives the same order if the test publishes in the same order.
//
// Retries and delayed messages come in the order in which they are due, once nothing else is left.
// The jitter of [mq.Exponential] comes from the seed. Pulled messages are not shuffled.
func (b *Bus) Shuffle(seed uint64) {
	b.t.Helper()
	b.t.Logf("mqtest: Shuffle seed %d", seed) // at once, since a test that panics fails after its cleanup
	b.seed.Store(&seed)
	b.core.Scheduler.Shuffle(seed, onFakeTime())
}

// intercept is the publish middleware that injects faults and notes the order of publishes.
func (b *Bus) intercept(next mq.Handler) mq.Handler {
	return func(ctx context.Context, msg mq.Message[any]) error {
		if err := complete(&msg); err != nil {
			return err
		}
		twice, err := b.faults.decide(msg.Topic)
		if err != nil {
			return err
		}
		send := func(duplicate bool) error {
			b.published.expect(msg.Meta, duplicate)
			err := next(ctx, msg)
			if err != nil {
				b.published.retract(msg.Meta)
			}
			return err
		}
		if err := send(false); err != nil || !twice {
			return err
		}
		if err := send(true); err != nil { // the message itself has been accepted
			fmt.Fprintf(&b.log, "mqtest: Duplicate: a message on %q is delivered only once: %v", msg.Topic, err)
		}
		return nil
	}
}

// complete gives a message the id, key and type name with which it will be published. Other middleware
// may have replaced its value.
func complete(msg *mq.Message[any]) error {
	attributes := sealed.Of[message.Attributes](msg)
	own := message.Message[any]{Meta: message.Meta{Topic: msg.Topic, Key: msg.Key, Attributes: *attributes}, Value: msg.Value}
	err := msgtype.Validate(&own)
	msg.Key, msg.Attempt, *attributes = own.Key, own.Attempt, own.Attributes
	return err
}

// faults is what the test has ordered to go wrong with publishes.
type faults struct {
	mu         sync.Mutex
	outages    []outage
	duplicates []func(topic string) bool
}

type outage struct {
	pattern string
	matches func(topic string) bool
	times   int
	err     error
}

func (f *faults) addOutage(o outage) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.outages = append(f.outages, o)
}

func (f *faults) endOutages(pattern string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.outages = slices.DeleteFunc(f.outages, func(o outage) bool { return o.pattern == pattern })
}

func (f *faults) addDuplicate(matches func(topic string) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.duplicates = append(f.duplicates, matches)
}

// decide decides the fate of one publish.
func (f *faults) decide(topic string) (twice bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range f.outages {
		if o := &f.outages[i]; o.times > 0 && o.matches(topic) {
			o.times--
			return false, o.err
		}
	}
	return slices.ContainsFunc(f.duplicates, func(matches func(string) bool) bool { return matches(topic) }), nil
}
