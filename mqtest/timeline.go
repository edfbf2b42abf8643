package mqtest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mq/mq"
)

// otherSteps is how many other subscriptions a timeline mentions.
const otherSteps = 3

// timeline tells the story of one delivery, with times counted from the making of the bus.
func (b *Bus) timeline(d delivery) string {
	own, others := b.history.about(d)
	steps := slices.Concat(own.steps, others[:min(len(others), otherSteps)])
	slices.SortFunc(steps, compareSteps)

	var rows []row
	if p := b.published.find(d.id); p != nil {
		at := p.at
		if len(steps) > 0 {
			at = min(at, steps[0].at) // a handler may be quicker than the publisher's own event
		}
		rows = append(rows, row{showTime(at), "published"})
	}
	for _, s := range steps {
		text := s.String()
		if s.subscription != d.subscription {
			text = fmt.Sprintf("(in %q: %s)", s.subscription, text)
		} else if own.omitted > 0 && s.number == own.steps[firstSteps].number {
			rows = append(rows, row{"…", count(own.omitted, "more step")})
		}
		rows = append(rows, row{showTime(s.at), text})
	}
	return align(rows)
}

func (s step) String() string {
	attempt := "attempt " + strconv.Itoa(s.attempt)
	cause, _, _ := strings.Cut(clip(fmt.Sprint(s.err)), "\n")
	switch s.kind {
	case mq.EventRetried:
		return fmt.Sprintf("%s failed, retry in %s: %s", attempt, showTime(s.delay), cause)
	case mq.EventDeferred:
		return fmt.Sprintf("%s deferred for %s", attempt, showTime(s.delay))
	case mq.EventDeadLettered:
		if s.reason == mq.ReasonExhausted || s.reason == mq.ReasonRejected {
			return fmt.Sprintf("%s failed, dead-lettered: %s", attempt, cause)
		}
		return "dead-lettered: " + string(s.reason)
	case mq.EventDropped:
		return "dropped"
	case taken:
		return "taken by TakeDeadLetters"
	default:
		return attempt + " " + string(s.kind)
	}
}

// callList shows the latest handler calls.
func (b *Bus) callList() string {
	calls, total := b.history.lastCalls()
	if total == 0 {
		return "No handler was called."
	}
	var rows []row
	for i, c := range calls {
		text := fmt.Sprintf("%q got %q", c.Subscription, c.Topic)
		if c.Key != "" {
			text += fmt.Sprintf(", key %q", clip(c.Key))
		}
		if c.Attempt > 1 {
			text += fmt.Sprintf(", attempt %d", c.Attempt)
		}
		text += ": " + clip(showValue(c.Value()))
		rows = append(rows, row{strconv.Itoa(total-len(calls)+i+1) + ".", text})
	}
	return "The last handler calls:\n" + table(rows)
}

// showTime rounds to three digits or so.
func showTime(d time.Duration) string {
	unit := time.Nanosecond
	for unit < time.Second && d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit).String()
}
