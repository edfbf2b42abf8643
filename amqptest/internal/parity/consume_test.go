package parity

import (
	"testing"

	"github.com/mq/mq/amqptest/internal/wire"
)

func TestRequeueOrder(t *testing.T) {
	bothTypes(t, func(_ *scenario, ch *channel, kind table) {
		q := ch.queue("q", kind)
		ch.fill(q, 8)
		for range 6 {
			ch.get(q)
		}
		ch.requeue(5)
		ch.requeue(1)
		ch.do(wire.BasicNack{DeliveryTag: 3, Multiple: true, Requeue: true}, ping)
		ch.do(wire.BasicRecover{Requeue: true})
		ch.drain(q, 8)
	})
}

func TestClosingRequeues(t *testing.T) {
	bothTypes(t, func(s *scenario, ch *channel, kind table) {
		q := ch.queue("q", kind)
		ch.fill(q, 6)
		first, second := ch.consumer(q, 2), s.connect().consumer(q, 2)
		second.close()
		first.do(wire.BasicCancel{ConsumerTag: "c"})
		first.ack(2)
		first.do(wire.ChannelClose{})
		ch.drain(q, 5)
	})
}

func TestPriorities(t *testing.T) {
	for name, kind := range map[string]table{
		"none": nil, "zero": {"x-max-priority": int32(0)}, "classic": {"x-max-priority": int32(5)}, "quorum": quorum,
	} {
		t.Run(name, func(t *testing.T) {
			_, ch := begin(t)
			q := ch.queue("q", kind)
			ch.publish("", q, plain)
			for _, p := range []uint8{1, 9, 0, 5, 4, 200, 5, 3, 7, 7, 1} {
				ch.publish("", q, priority(p))
			}
			first := ch.get(q)
			ch.get(q)
			ch.requeue(first)
			ch.drain(q, 11)
		})
	}
}

func TestAFullPriorityQueueDropsItsHighest(t *testing.T) {
	_, ch := begin(t)
	q := ch.queue("q", table{"x-max-priority": int32(3), "x-max-length": int32(2)})
	for _, p := range []uint8{1, 3, 2, 0} {
		ch.publish("", q, priority(p))
	}
	ch.drain(q, 2)
}

func TestRoundRobinAndPrefetch(t *testing.T) {
	bothTypes(t, func(_ *scenario, ch *channel, kind table) {
		q := ch.queue("q", kind)
		a, b, c := ch.consumer(q, 1), ch.consumer(q, 2), ch.consumer(q, 3)
		ch.fill(q, 8)
		b.ack(1)
		c.do(wire.BasicAck{Multiple: true}, ping)
		a.ack(1)
		ch.fill(q, 4)
	})
}

func TestGlobalPrefetch(t *testing.T) {
	_, ch := begin(t)
	q, other := ch.queue("q"), ch.queue("other")
	ch.fill(q, 6)
	ch.do(wire.BasicQos{PrefetchCount: 2, Global: true}, wire.BasicConsume{Queue: q}, wire.BasicConsume{Queue: other})
	ch.ack(1)
	ch.do(wire.BasicQos{PrefetchCount: 3, Global: true})
	ch.do(wire.BasicQos{Global: true})
	ch.refused(wire.NotImplemented,
		wire.BasicQos{PrefetchCount: 9, Global: true}, wire.BasicConsume{Queue: ch.queue("quorum", quorum)})
}

func TestConsumerPriorities(t *testing.T) {
	bothTypes(t, func(_ *scenario, ch *channel, kind table) {
		q := ch.queue("q", kind)
		ch.consumer(q, 0, table{"x-priority": int32(-1)})
		ch.consumer(q, 1)
		high := ch.consumer(q, 2, table{"x-priority": int32(5)})
		ch.fill(q, 5)
		high.ack(1)
		ch.fill(q, 2)
	})
}

func TestSingleActiveConsumer(t *testing.T) {
	bothTypes(t, func(_ *scenario, ch *channel, kind table) {
		q := ch.queue("q", kind, table{"x-single-active-consumer": true})
		first, second := ch.consumer(q, 2), ch.consumer(q, 2)
		ch.do(wire.QueueDeclare{Queue: q, Passive: true})
		ch.fill(q, 3)
		first.do(wire.BasicCancel{ConsumerTag: "c"})
		high := ch.consumer(q, 2, table{"x-priority": int32(1)})
		ch.consumer(q, 2)
		ch.fill(q, 2)
		second.do(wire.BasicAck{Multiple: true}, ping)
		first.do(wire.ChannelClose{})
		second.do(wire.ChannelClose{})
		high.do(wire.ChannelClose{})
	})
}

func TestCancelNotice(t *testing.T) {
	bothTypes(t, func(s *scenario, ch *channel, kind table) {
		q := ch.queue("q", kind)
		ch.fill(q, 3)
		worker := s.connect().consumer(q, 1)
		ch.do(wire.QueueDelete{Queue: q})
		worker.requeue(1)
		worker.do(wire.BasicCancel{ConsumerTag: "c"})
	})
}

func TestAutoDeleteAndExclusiveQueues(t *testing.T) {
	s, ch := begin(t)
	q := ch.declare(wire.QueueDeclare{Queue: s.name("q"), Durable: true, AutoDelete: true})
	ch.fill(q, 3)
	ch.ack(ch.get(q))
	first, second := ch.consumer(q, 1), ch.consumer(q, 1)
	first.do(wire.BasicCancel{ConsumerTag: "c"})
	second.do(wire.ChannelClose{})

	owner, private := s.connect().channel(), s.name("private")
	owner.do(wire.QueueDeclare{Queue: private, Exclusive: true})
	owner.channel().do(wire.QueueDeclare{Queue: private, Exclusive: true, Durable: true})
	ch.publish("", private, plain)
	owner.close()
	ch.refused(wire.NotFound, wire.QueueDeclare{Queue: private, Passive: true})
}

func TestAnEmptyNameIsTheLatestQueue(t *testing.T) {
	_, ch := begin(t)
	x := ch.exchange("x", "direct", nil)
	ch.refused(wire.NotFound, wire.BasicGet{})
	ch.do(wire.QueueDeclare{Exclusive: true}, wire.QueuePurge{}, wire.BasicGet{}, wire.QueueDelete{})
	q := ch.queue("q")
	ch.bind(x, "", "")
	ch.publish(x, q, plain)
	ch.drain("", 1)
}

func TestNoWait(t *testing.T) {
	s, ch := begin(t)
	x, q := s.name("x"), s.name("q")
	toQueue, toItself := binding(x, q, ""), binding(x, x, "")
	toQueue.NoWait, toItself.NoWait = true, true
	ch.do(
		wire.ExchangeDeclare{Exchange: x, Type: "fanout", NoWait: true},
		wire.QueueDeclare{Queue: q, Durable: true, NoWait: true},
		wire.QueueBind{Binding: toQueue},
		wire.ExchangeBind{Binding: toItself},
		wire.ExchangeUnbind{Binding: toItself},
		wire.QueuePurge{Queue: q, NoWait: true},
		wire.ConfirmSelect{NoWait: true},
		wire.BasicConsume{Queue: q, ConsumerTag: "c", NoWait: true},
		wire.BasicRecoverAsync{Requeue: true},
	)
	ch.write(ch.message(x, "", plain))
	ch.compare()
	ch.do(wire.BasicCancel{ConsumerTag: "c", NoWait: true},
		wire.QueueDelete{Queue: q, NoWait: true}, wire.ExchangeDelete{Exchange: x, NoWait: true}, ping)
}

func TestTransactions(t *testing.T) {
	bothTypes(t, func(_ *scenario, ch *channel, kind table) {
		dead := ch.queue("dead")
		q := ch.queue("q", kind, deadLettersTo(dead))
		tx := ch.channel()
		tx.do(wire.TxSelect{})
		tx.fill(q, 2)
		tx.do(wire.TxRollback{})
		tx.fill(q, 4)
		tx.publish("", "nowhere", plain)
		tx.do(wire.TxCommit{})

		tx.ack(tx.get(q))
		tx.reject(tx.get(q))
		tx.do(wire.TxRollback{})
		tx.reject(1)
		tx.requeue(2)
		tx.do(wire.TxCommit{})
		tx.ack(tx.get(q))
		tx.do(wire.ChannelClose{})
		ch.drain(q, 3)
		ch.drain(dead, 1)
	})
}

func TestACommitThatAQueueRefuses(t *testing.T) {
	_, ch := begin(t)
	q := ch.queue("q", table{"x-max-length": int32(1), "x-overflow": "reject-publish"})
	ch.do(wire.TxSelect{})
	ch.fill(q, 2)
	ch.refused(wire.PreconditionFailed, wire.TxCommit{})
}
