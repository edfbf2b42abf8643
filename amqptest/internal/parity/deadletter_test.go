package parity

import (
	"testing"
	"time"

	"github.com/mq/mq/amqptest/internal/wire"
)

// Messages that expire within a test are written without a comparison, which could fall on
// either side of their end. The scenario compares once they are all due.
const (
	shortTTL = 30
	pastTTL  = 10 * shortTTL * time.Millisecond
)

func TestQueueTTL(t *testing.T) {
	bothTypes(t, func(s *scenario, ch *channel, kind table) {
		dead := ch.queue("dead")
		q := ch.queue("q", kind, deadLettersTo(dead), table{"x-message-ttl": int32(shortTTL)})
		ch.write(ch.message("", q, plain))
		ch.write(ch.message("", q, expiring("600000")))
		s.after(pastTTL)
		ch.drain(dead, 2)
	})
}

func TestOnlyTheHeadExpires(t *testing.T) {
	bothTypes(t, func(s *scenario, ch *channel, kind table) {
		dead := ch.queue("dead")
		q := ch.queue("q", kind, deadLettersTo(dead))
		ch.publish("", q, plain)
		ch.publish("", q, expiring("1"))
		ch.publish("", q, expiring("600000"))
		s.after(pastTTL)
		ch.drain(dead, 0)
		s.connect().consumer(q, 1)
		ch.drain(dead, 1)
	})
}

func TestZeroTTLNeedsAWaitingConsumer(t *testing.T) {
	_, ch := begin(t)
	dead := ch.queue("dead")
	q := ch.queue("q", deadLettersTo(dead), table{"x-message-ttl": int32(0)})
	ch.fill(q, 1)
	worker := ch.consumer(q, 1)
	ch.fill(q, 2)
	worker.requeue(1)
	ch.drain(dead, 3)
}

func TestUnusedQueuesExpire(t *testing.T) {
	s, ch := begin(t)
	idle, used, expires := s.name("idle"), s.name("used"), table{"x-expires": int32(1000)}
	ch.do(wire.QueueDeclare{Queue: idle, Durable: true, Arguments: expires},
		wire.QueueDeclare{Queue: used, Durable: true, Arguments: expires}, wire.BasicConsume{Queue: used})
	s.after(1500 * time.Millisecond)
	ch.do(wire.QueueDeclare{Queue: used, Passive: true})
	ch.refused(wire.NotFound, wire.QueueDeclare{Queue: idle, Passive: true})
}

func TestRetryLoopCountsDeaths(t *testing.T) {
	bothTypes(t, func(s *scenario, ch *channel, kind table) {
		x := ch.exchange("x", "topic", nil)
		work := ch.queue("work", kind, deadLettersTo(s.name("wait")))
		ch.queue("wait", table{"x-dead-letter-exchange": x, "x-dead-letter-routing-key": "again", "x-message-ttl": int32(0)})
		ch.bind(x, work, "#")
		ch.publish(x, "first", wire.Properties{Expiration: new("600000"), Headers: table{"mine": "kept"}})
		for range 3 {
			ch.reject(ch.get(work))
		}
		ch.requeue(ch.get(work))
		ch.consumer(work, 1).do(wire.ChannelClose{})
		ch.reject(ch.get(work))
		ch.drain(work, 1)
	})
}

func TestClientsCannotForgeDeaths(t *testing.T) {
	_, ch := begin(t)
	dead := ch.queue("dead")
	q := ch.queue("q", deadLettersTo(dead))
	forged := table{"queue": q, "reason": "rejected", "count": int64(7)}
	ch.publish("", q, headers(table{"x-death": []any{forged}, "x-first-death-queue": "forged"}))
	ch.reject(ch.get(q))
	ch.drain(dead, 1)
}

func TestAutomaticCyclesAreCut(t *testing.T) {
	_, ch := begin(t)
	x := ch.exchange("x", "fanout", nil)
	witness := ch.queue("witness")
	q := ch.queue("q", table{"x-dead-letter-exchange": x, "x-max-length": int32(0)})
	ch.bind(x, q, "")
	ch.bind(x, witness, "")
	ch.fill(q, 1)
	ch.drain(witness, 1)
}

func TestLengthLimits(t *testing.T) {
	for _, overflow := range []string{"drop-head", "reject-publish", "reject-publish-dlx"} {
		for limit, n := range map[string]int32{"x-max-length": 5, "x-max-length-bytes": 50} {
			t.Run(overflow+"/"+limit, func(t *testing.T) {
				bothTypes(t, func(_ *scenario, ch *channel, kind table) {
					dead := ch.queue("dead")
					q := ch.queue("q", kind, deadLettersTo(dead), table{limit: n, "x-overflow": overflow})
					ch.do(wire.ConfirmSelect{})
					ch.fill(q, 8)
					first := ch.get(q)
					ch.fill(q, 1)
					ch.ack(ch.get(q))
					ch.fill(q, 3)
					ch.requeue(first)
					ch.drainAll(dead)
					ch.drainAll(q)
				})
			})
		}
	}
}

func TestDeliveryLimit(t *testing.T) {
	for name, c := range map[string]struct {
		arguments table
		dead      int
	}{
		"zero":    {table{"x-delivery-limit": int32(0)}, 1},
		"two":     {table{"x-delivery-limit": int32(2)}, 1},
		"default": {nil, 1},
		"off":     {table{"x-delivery-limit": int32(-1)}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			_, ch := begin(t)
			dead := ch.queue("dead")
			q := ch.queue("q", quorum, deadLettersTo(dead), c.arguments)
			ch.fill(q, 1)
			ch.consumer(q, 1).do(wire.ChannelClose{})
			for range 22 {
				if tag := ch.get(q); tag != 0 {
					ch.requeue(tag)
				}
			}
			ch.drain(dead, c.dead)
		})
	}
}

func TestDeadLettersForAFullQueue(t *testing.T) {
	bothTypes(t, func(_ *scenario, ch *channel, kind table) {
		dead := ch.queue("dead", kind, table{"x-max-length": int32(1), "x-overflow": "reject-publish"})
		q := ch.queue("q", deadLettersTo(dead))
		ch.fill(q, 4)
		for range 4 {
			ch.reject(ch.get(q))
		}
		ch.after(pastTTL)
		ch.drainAll(dead)
	})
}

func TestHeldDeadLettersFillTheirQueue(t *testing.T) {
	s, ch := begin(t)
	safely := table{"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish", "x-max-length": int32(1)}
	dead := ch.queue("dead")
	flowing := ch.queue("flowing", quorum, safely, deadLettersTo(dead))
	stuck := ch.queue("stuck", quorum, safely, deadLettersTo(s.name("missing")))
	ch.do(wire.ConfirmSelect{})
	for _, q := range []string{flowing, stuck} {
		ch.fill(q, 1)
		ch.reject(ch.get(q))
		s.after(pastTTL)
		ch.fill(q, 3)
		ch.do(wire.QueuePurge{Queue: q})
	}
	ch.drain(dead, 1)
}
