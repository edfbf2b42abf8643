package broker

import (
	"slices"
	"time"

	"github.com/mq/mq/amqptest/internal/wire"
)

const (
	reasonRejected      = "rejected"
	reasonExpired       = "expired"
	reasonMaxLength     = "maxlen"
	reasonDeliveryLimit = "delivery_limit"

	// heldRetryInterval is RabbitMQ's dead_letter_worker_publisher_confirm_timeout.
	heldRetryInterval = 3 * time.Minute
)

// death is an entry of x-death. All but its count describe the first such death.
type death struct {
	queue, reason string
	count         int64
	at            time.Time
	exchange      string
	keys          []string
	expiration    *string
}

func (d death) table() wire.Table {
	keys := make([]any, len(d.keys))
	for i, key := range d.keys {
		keys[i] = key
	}
	t := wire.Table{
		"queue": d.queue, "reason": d.reason, "count": d.count,
		"time": d.at, "exchange": d.exchange, "routing-keys": keys,
	}
	if d.expiration != nil {
		t["original-expiration"] = *d.expiration
	}
	return t
}

// deadLetter sends a message to the queue's dead-letter exchange, or drops it if there is none.
func (q *Queue) deadLetter(e *entry, reason string) {
	if q.deadLetterExchange == nil {
		return
	}
	letter := &heldLetter{message: q.deadLetterOf(e.message, reason)}
	letter.message.failures += e.failures
	q.broker.later(func() {
		if !q.forward(letter) && q.holdsDeadLetters && !q.stopped {
			q.hold(letter)
		}
	})
}

// deadLetterOf returns the message that goes on in m's stead.
func (q *Queue) deadLetterOf(m *Message, reason string) *Message {
	latest := death{
		queue: q.Name, reason: reason, at: time.Now().Truncate(time.Second),
		exchange: m.Exchange, keys: m.keys[:len(m.keys)-m.hidden], expiration: m.Expiration,
	}
	deaths := slices.Clone(m.deaths)
	if i := slices.IndexFunc(deaths, func(d death) bool { return d.queue == q.Name && d.reason == reason }); i >= 0 {
		latest = deaths[i]
		deaths = slices.Delete(deaths, i, i+1)
	}
	latest.count++
	deaths = slices.Insert(deaths, 0, latest)

	history := make([]any, len(deaths))
	for i, d := range deaths {
		history[i] = d.table()
	}
	headers := wire.Table{"x-death": history}
	note := func(prefix string) {
		headers[prefix+"queue"], headers[prefix+"reason"], headers[prefix+"exchange"] = q.Name, reason, m.Exchange
	}
	note("x-last-death-")
	if len(m.deaths) == 0 {
		note("x-first-death-")
	}

	next := m.withHeaders(headers)
	next.Exchange, next.deaths, next.Expiration, next.ttl = *q.deadLetterExchange, deaths, nil, forever
	if q.deadLetterKey != nil {
		next.keys, next.hidden = []string{*q.deadLetterKey}, 0
	}
	return next
}

// wouldCycle reports whether m has died in q, with no client rejecting it then or since.
func (m *Message) wouldCycle(q *Queue) bool {
	for _, d := range m.deaths {
		if d.reason == reasonRejected {
			return false
		}
		if d.queue == q.Name {
			return true
		}
	}
	return false
}

// heldLetter is a dead letter that may not have reached all its queues.
type heldLetter struct {
	message *Message
	reached []*Queue
}

// heldLetters are what an at-least-once queue has yet to pass on. They count towards its limits.
type heldLetters struct {
	letters []*heldLetter
	bytes   int64
}

// forward offers a dead letter to the queues that lack it, and reports whether it is safe.
func (q *Queue) forward(letter *heldLetter) bool {
	m, refused := letter.message, false
	for _, target := range q.broker.Route(m).queues {
		switch {
		case m.wouldCycle(target) || slices.Contains(letter.reached, target):
		case target.Type == Quorum && !q.holdsDeadLetters:
			target.enqueue(m) // it can refuse only a sender that waits for an answer
		case target.offer(m):
			letter.reached = append(letter.reached, target)
		default:
			refused = true
		}
	}
	return !refused && len(letter.reached) > 0
}

func (q *Queue) hold(letter *heldLetter) {
	q.held.letters = append(q.held.letters, letter)
	q.held.bytes += int64(len(letter.message.Body))
	q.heldRetry.RingWithin(heldRetryInterval)
	q.wake()
}

func (q *Queue) retryHeld() {
	letters := q.held.letters
	q.held = heldLetters{}
	for _, letter := range letters {
		if !q.forward(letter) {
			q.hold(letter)
		}
	}
	q.wake()
}
