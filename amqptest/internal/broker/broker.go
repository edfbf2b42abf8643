// Package broker models one RabbitMQ virtual host: exchanges, queues, consumers and the rules
// that move messages between them. It knows nothing of connections or frames.
//
// Everything in it is used inside [Broker.Do]. Its errors are [*wire.Error] values, with the
// reply code and wording that clients of RabbitMQ look for.
package broker

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync"

	"github.com/mq/mq/amqptest/internal/wire"
)

// VirtualHost is the name of the only virtual host.
const VirtualHost = "/"

// Broker holds the exchanges and queues. Its one lock guards them and all that hangs on them, the
// state of connections included, since one message can pass through any number of those.
type Broker struct {
	// Release never changes.
	Release Release

	mu        sync.Mutex
	followUps []func()

	exchanges   map[string]*Exchange
	queues      map[string]*Queue
	replyQueues map[string]*Queue
}

// New returns a broker with RabbitMQ's built-in exchanges.
func New(release Release) *Broker {
	return &Broker{Release: release, exchanges: builtInExchanges(), queues: map[string]*Queue{}, replyQueues: map[string]*Queue{}}
}

// Do runs f alone, and then all that follows from it, such as deliveries and dead letters.
// f must not block.
func (b *Broker) Do(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
	for i := 0; i < len(b.followUps); i++ { //nolint:intrange // follow-ups add more
		b.followUps[i]()
	}
	clear(b.followUps)
	b.followUps = b.followUps[:0]
}

// later runs f before Do returns. Queues reach each other only this way, so that none is
// entered while it is half way through a change.
func (b *Broker) later(f func()) { b.followUps = append(b.followUps, f) }

// Restart forgets all that is not durable. Connections must be gone already.
func (b *Broker) Restart() {
	for _, q := range b.queues {
		switch {
		case !q.Durable:
			q.remove()
		case q.Type == Classic:
			q.dropTransient()
		}
	}
	for _, x := range b.exchanges {
		if !x.Durable {
			b.removeExchange(x)
		}
	}
}

// Close stops the queues' timers, and leaves their contents to be looked at.
func (b *Broker) Close() {
	b.later(func() {
		for _, q := range b.queues {
			q.stop()
		}
	})
}

// UniqueName returns a name for the server to give to a queue or consumer.
func UniqueName(prefix string) string { return prefix + rand.Text()[:22] }

var lineBreaks = strings.NewReplacer("\n", "", "\r", "")

// CleanName drops line breaks, as RabbitMQ does when it declares, binds or deletes.
func CleanName(name string) string { return lineBreaks.Replace(name) }

// resource names an exchange or queue in reply texts.
type resource struct{ kind, name string }

func (r resource) String() string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", r.kind, r.name, VirtualHost)
}

func (r resource) notFound() error { return wire.NotFound.Errorf("no %s", r) }

func (r resource) reserved() bool { return strings.HasPrefix(r.name, "amq.") }

func (r resource) checkNotReserved() error {
	if r.reserved() {
		return wire.AccessRefused.Errorf("%s name '%s' contains reserved prefix 'amq.*'", r.kind, r.name)
	}
	return nil
}

// checkSame refuses a declaration that gives one of r's settings another value.
func (r resource) checkSame(setting string, received, current any) error {
	if wire.Equal(received, current) {
		return nil
	}
	show := func(v any) string {
		if v == nil {
			return "none"
		}
		return fmt.Sprintf("'%v'", v)
	}
	return wire.PreconditionFailed.Errorf("inequivalent arg '%s' for %s: received %s but current is %s",
		setting, r, show(received), show(current))
}
