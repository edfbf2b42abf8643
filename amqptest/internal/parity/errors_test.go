package parity

import (
	"slices"
	"testing"

	"github.com/mq/mq/amqptest/internal/wire"
	"github.com/mq/mq/amqptest/internal/wiretest"
)

func TestExchangeErrors(t *testing.T) {
	s, ch := begin(t)
	x, q, missing := ch.exchange("x", "direct", nil), ch.queue("q"), s.name("missing")
	ch.bind(x, q, "")
	for code, methods := range map[wire.Code][]wire.Method{
		wire.AccessRefused: {
			wire.ExchangeDeclare{Type: "direct", Durable: true},
			wire.ExchangeDeclare{Passive: true},
			wire.ExchangeDeclare{Exchange: "amq.mine", Type: "direct"},
			wire.ExchangeDelete{},
			wire.ExchangeDelete{Exchange: "amq.absent"},
			wire.ExchangeBind{Binding: binding(x, "", "")},
			wire.ExchangeUnbind{Binding: binding("", x, "")},
			wire.QueueBind{Binding: binding("", q, "")},
		},
		wire.NotFound: {
			wire.ExchangeDeclare{Exchange: missing, Passive: true},
			wire.ExchangeBind{Binding: binding(x, missing, "")},
			wire.QueueBind{Binding: binding(missing, q, "")},
			wire.QueueBind{Binding: binding(x, missing, "")},
			wire.QueueBind{Binding: binding(missing, missing, "")},
		},
		wire.PreconditionFailed: {
			wire.ExchangeDeclare{Exchange: missing, Type: "x-delayed-message"},
			wire.ExchangeDeclare{Exchange: x, Type: "topic"},
			wire.ExchangeDeclare{Exchange: x, Type: "direct", Durable: true},
			wire.ExchangeDeclare{Exchange: x, Type: "direct", AutoDelete: true},
			wire.ExchangeDeclare{Exchange: x, Type: "direct", Internal: true},
			wire.ExchangeDeclare{Exchange: x, Type: "direct", Arguments: table{"alternate-exchange": "other"}},
			wire.ExchangeDelete{Exchange: x, IfUnused: true},
			wire.QueueBind{Binding: binding("amq.headers", q, "", table{"x-match": "most"})},
		},
	} {
		for _, m := range methods {
			ch.refused(code, m)
		}
	}
}

func TestWhatIsNoError(t *testing.T) {
	s, ch := begin(t)
	x, q, missing := ch.exchange("x", "direct", nil), ch.queue("q", table{"x-max-length": int8(5)}), s.name("missing")
	ch.do(
		wire.ExchangeDeclare{Exchange: "amq.topic", Type: "topic", Durable: true},
		wire.ExchangeDeclare{Exchange: "amq.match", Type: "nonsense", Passive: true},
		wire.ExchangeDeclare{Exchange: x + "\r\n", Type: "direct", Arguments: table{"unknown": true}},
		wire.ExchangeDelete{Exchange: missing},
		wire.ExchangeUnbind{Binding: binding(missing, x, "")},
		wire.QueueDeclare{Queue: q + "\n", Durable: true, Arguments: table{
			"x-max-length": int64(5), "x-queue-type": "classic", "x-unknown": true,
		}},
		wire.QueueDeclare{Queue: s.name("transient")},
		wire.QueueUnbind{Queue: q, Exchange: x, RoutingKey: "never bound"},
		wire.QueueUnbind{Queue: missing, Exchange: missing},
		wire.QueueDelete{Queue: missing},
		wire.BasicCancel{ConsumerTag: "unknown"},
		wire.BasicAck{Multiple: true},
		wire.ConfirmSelect{}, wire.ConfirmSelect{},
	)
	replicated := ch.queue("quorum", quorum)
	for range 2 {
		ch.do(wire.BasicConsume{Queue: replicated, Exclusive: true, NoLocal: true})
	}
	ch.drain(q, 0)
}

func TestQueueArgumentErrors(t *testing.T) {
	s, ch := begin(t)
	for _, arguments := range []table{
		{"x-queue-type": "other"},
		{"x-queue-type": int32(1)},
		{"x-message-ttl": "1"},
		{"x-message-ttl": int32(-1)},
		{"x-message-ttl": int64(315360000001)},
		{"x-message-ttl": 1.0},
		{"x-expires": int32(0)},
		{"x-max-length": int32(-1)},
		{"x-max-length-bytes": nil},
		{"x-max-priority": int32(256)},
		{"x-overflow": "explode"},
		{"x-single-active-consumer": "true"},
		{"x-dead-letter-routing-key": "without an exchange"},
		{"x-queue-mode": "eager"},
		{"x-queue-version": int32(3)},
		{"x-queue-leader-locator": "nearest"},
		{"x-delivery-limit": int32(1)},
		{"x-dead-letter-strategy": "at-least-once"},
		{"x-max-age": "1D"},
		merge(quorum, table{"x-max-priority": int32(1)}),
		merge(quorum, table{"x-queue-mode": "lazy"}),
		merge(quorum, table{"x-dead-letter-strategy": "twice"}),
		merge(quorum, table{"x-quorum-initial-group-size": int32(0)}),
	} {
		ch.refused(wire.PreconditionFailed, wire.QueueDeclare{Queue: s.name("q"), Durable: true, Arguments: arguments})
	}
}

func TestQueueErrors(t *testing.T) {
	s, ch := begin(t)
	q, replicated, missing, locked := ch.queue("q"), ch.queue("quorum", quorum), s.name("missing"), s.name("locked")
	singleActive := table{"x-single-active-consumer": true}
	other := s.connect().channel()
	other.do(wire.QueueDeclare{Queue: locked, Exclusive: true})
	other.do(wire.BasicConsume{Queue: ch.queue("taken"), Exclusive: true})
	other.consumer(q, 1)
	ch.fill(q, 2)
	for code, methods := range map[wire.Code][]wire.Method{
		wire.AccessRefused: {
			wire.QueueDeclare{Queue: "amq.mine", Durable: true},
			wire.BasicConsume{Queue: q, Exclusive: true},
			wire.BasicConsume{Queue: s.name("taken")},
			wire.BasicConsume{Queue: ch.queue("single", singleActive), Exclusive: true},
		},
		wire.NotFound: {
			wire.QueueDeclare{Queue: missing, Passive: true},
			wire.QueuePurge{Queue: missing},
			wire.BasicGet{Queue: missing},
			wire.BasicConsume{Queue: missing},
		},
		wire.ResourceLocked: {
			wire.QueueDeclare{Queue: locked, Exclusive: true},
			wire.QueueDeclare{Queue: locked, Passive: true},
			wire.QueueDeclare{Queue: q, Exclusive: true},
			wire.QueueBind{Binding: binding("amq.direct", locked, locked)},
			wire.QueuePurge{Queue: locked},
			wire.QueueDelete{Queue: locked},
			wire.BasicGet{Queue: locked},
			wire.BasicConsume{Queue: locked},
			wire.BasicGet{Queue: ch.queue("single quorum", quorum, singleActive)},
		},
		wire.PreconditionFailed: {
			wire.QueueDeclare{Queue: q},
			wire.QueueDeclare{Queue: q, Durable: true, AutoDelete: true},
			wire.QueueDeclare{Queue: q, Durable: true, Arguments: table{"x-message-ttl": int32(1)}},
			wire.QueueDeclare{Queue: q, Durable: true, Arguments: quorum},
			wire.QueueDeclare{Queue: replicated, Durable: true},
			wire.QueueDeclare{Queue: missing, Arguments: quorum},
			wire.QueueDeclare{Queue: missing, Durable: true, AutoDelete: true, Arguments: quorum},
			wire.QueueDeclare{Queue: missing, Durable: true, Exclusive: true, Arguments: quorum},
			wire.QueueDeclare{Durable: true, Arguments: quorum},
			wire.QueueDelete{Queue: q, IfEmpty: true},
			wire.QueueDelete{Queue: q, IfUnused: true},
			wire.BasicConsume{Queue: q, Arguments: table{"x-priority": "high"}},
			wire.BasicConsume{Queue: q, Arguments: table{"x-stream-offset": "first"}},
		},
		wire.NotImplemented: {
			wire.QueueDelete{Queue: replicated, IfEmpty: true},
			wire.QueueDelete{Queue: replicated, IfUnused: true},
		},
	} {
		for _, m := range methods {
			ch.refused(code, m)
		}
	}
}

func TestChannelErrors(t *testing.T) {
	s, ch := begin(t)
	q := ch.queue("q")
	ch.refused(wire.PreconditionFailed, wire.BasicAck{DeliveryTag: 1})
	ch.refused(wire.PreconditionFailed, wire.BasicNack{DeliveryTag: 9, Multiple: true})
	ch.refused(wire.PreconditionFailed, wire.BasicReject{})
	ch.refused(wire.PreconditionFailed, wire.TxCommit{})
	ch.refused(wire.PreconditionFailed, wire.TxRollback{})
	ch.refused(wire.PreconditionFailed, wire.TxSelect{}, wire.ConfirmSelect{})
	ch.refused(wire.PreconditionFailed, wire.ConfirmSelect{}, wire.TxSelect{})
	ch.refused(wire.NotImplemented, wire.ChannelFlow{})
	ch.refused(wire.NotImplemented, wire.BasicQos{PrefetchSize: 1})
	ch.refused(wire.NotImplemented, wire.BasicRecover{})
	ch.refused(wire.ChannelError, wire.ChannelOpen{})
	ch.refused(wire.CommandInvalid, wire.TxSelectOk{})
	ch.do(wire.BasicConsume{Queue: q, ConsumerTag: "c"})
	ch.refused(wire.NotAllowed, wire.BasicConsume{Queue: q, ConsumerTag: "c"})

	ch.fill(q, 2)
	ch.do(wire.BasicGet{Queue: q, NoAck: true})
	ch.refused(wire.PreconditionFailed, wire.BasicAck{DeliveryTag: 1})
	ch.ack(ch.get(q))
	ch.refused(wire.PreconditionFailed, wire.BasicAck{DeliveryTag: 1})

	ch.id = 99
	ch.refused(wire.ChannelError, wire.TxSelect{})
	ch = s.connectWith(func(l *wiretest.Login) { l.ChannelMax = 1 }).channel()
	ch.id++
	ch.refused(wire.NotAllowed, wire.ChannelOpen{})
}

func TestPublishErrors(t *testing.T) {
	s, ch := begin(t)
	ch.do(wire.ExchangeDeclare{Exchange: s.name("internal"), Type: "fanout", Internal: true})
	ch.expectRefusal(wire.AccessRefused, ch.publish(s.name("internal"), "", plain))
	ch.expectRefusal(wire.NotFound, ch.publish(s.name("missing"), "", plain))
	ch.expectRefusal(wire.PreconditionFailed, ch.publish("", "", wire.Properties{UserID: new("someone else")}))
	for _, expiration := range []string{"", "soon", "-1", "1.5", "315360000001"} {
		ch.expectRefusal(wire.PreconditionFailed, ch.publish("", "", expiring(expiration)))
	}
	ch.write(ch.frames(wire.BasicPublish{Immediate: true}, wire.Content{}))
	ch.expectRefusal(wire.NotImplemented, ch.compare())

	ch.write(ch.frames(wire.BasicPublish{}, wire.Content{Body: make([]byte, 16<<20)}))
	ch.do(ping)
	ch.write(ch.frames(wire.BasicPublish{}, wire.Content{Body: make([]byte, 16<<20+1)}))
	ch.expectRefusal(wire.PreconditionFailed, ch.compare())
}

func TestBrokenFrames(t *testing.T) {
	_, ch := begin(t)
	frame := func(typ wire.FrameType, channel uint16, payload ...byte) []byte {
		return wire.AppendFrame(nil, wire.Frame{Type: typ, Channel: channel, Payload: payload})
	}
	publish, header := wiretest.Frames(1, wire.BasicPublish{}), wire.AppendHeader(nil, 1, &plain, 1)
	for code, inputs := range map[wire.Code][][]byte{
		wire.FrameError: {
			frame(9, 1),
			{1, 0, 1, 0, 0, 0, 0, 0},                    // a wrong end marker
			{3, 0, 1, 0, 2, 0, 1},                       // a byte over the limit
			frame(wire.FrameMethod, 1, 0, 60, 0, 80, 1), // half a basic.ack
		},
		wire.UnexpectedFrame: {
			frame(wire.FrameHeartbeat, 1),
			frame(wire.FrameBody, 0),
			frame(wire.FrameBody, 1),
			header,
			slices.Concat(publish, publish),
			slices.Concat(publish, frame(wire.FrameBody, 1)),
			slices.Concat(publish, header, header),
			slices.Concat(publish, frame(wire.FrameHeader, 1, 0, 50, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)),
		},
		wire.ChannelError: {wiretest.Frames(0, wire.TxSelect{})},
	} {
		for _, input := range inputs {
			ch.Logf("% x", input)
			ch.write(input)
			ch.expectRefusal(code, ch.compareBy(codeOnly))
		}
	}
}

func TestLogins(t *testing.T) {
	for name, change := range map[string]func(*wiretest.Login){
		"wrong password": func(l *wiretest.Login) { l.Response = append(l.Response, '!') },
		"unknown vhost":  func(l *wiretest.Login) { l.VirtualHost = "parity.missing" },
		"anonymous":      func(l *wiretest.Login) { l.Mechanism, l.Response = "ANONYMOUS", nil },
		"amqplain": func(l *wiretest.Login) {
			l.Mechanism, l.Response = "AMQPLAIN", wire.AppendTable(nil, table{"LOGIN": "guest", "PASSWORD": "guest"})[4:]
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := begin(t)
			s.connectWith(change)
		})
	}
}
