package parity

import (
	"bytes"
	"strconv"
	"testing"
	"time"

	"github.com/mq/mq/amqptest/internal/wire"
	"github.com/mq/mq/amqptest/internal/wiretest"
)

func TestTopicRouting(t *testing.T) {
	_, ch := begin(t)
	x := ch.exchange("x", "topic", nil)
	for i, pattern := range []string{"", "#", "*", "a.*", "a.#", "#.b", "*.*", "a.#.b", "#.*.#", "a..b", "a*", "#.#", "."} {
		ch.bind(x, ch.queue(strconv.Itoa(i)), pattern)
	}
	for _, key := range []string{"", "a", "b", "a.b", "a.", ".b", ".", "..", "a..b", "a.x.y.b", "a*", "*", "#", "A.b", "é.b"} {
		ch.publish(x, key, plain)
	}
}

func TestHeadersRouting(t *testing.T) {
	_, ch := begin(t)
	x := ch.exchange("x", "headers", nil)
	for i, arguments := range []table{
		{},
		{"x-match": "any"},
		{"a": int32(1), "b": "two"},
		{"x-match": "all", "a": int64(1), "x-c": "3"},
		{"x-match": "any", "a": "1", "b": "two", "x-c": "3"},
		{"x-match": "all-with-x", "a": int8(1), "x-c": "3"},
		{"x-match": "any-with-x", "x-c": "3"},
		{"a": nil},
		{"a": 1.0},
		{"a": true},
		{"a": []any{int32(1)}},
	} {
		ch.bind(x, ch.queue(strconv.Itoa(i)), "ignored", arguments)
	}
	for _, h := range []table{
		nil, {}, {"a": int16(1)}, {"a": "1"}, {"a": []byte("1")}, {"a": float32(1)}, {"a": true}, {"a": nil},
		{"a": []any{int32(1)}}, {"a": []any{int64(1)}}, {"a": uint8(1), "b": "two"}, {"b": "two"},
		{"x-c": "3"}, {"a": int32(1), "x-c": "3"}, {"a": int32(1), "x-c": "4"},
	} {
		ch.publish(x, "", headers(h))
	}
}

func TestOverlappingBindingsDeliverOnce(t *testing.T) {
	_, ch := begin(t)
	first, second, q := ch.exchange("first", "topic", nil), ch.exchange("second", "fanout", nil), ch.queue("q")
	ch.bind(first, q, "a.*")
	ch.bind(first, q, "a.*")
	ch.bind(first, q, "a.*", table{"other": true})
	ch.bind(second, q, "")
	ch.do(wire.ExchangeBind{Binding: binding(first, second, "#.b")})
	ch.do(wire.ExchangeBind{Binding: binding(second, first, "")})
	ch.publish(first, "a.b", plain)
	ch.publish(second, "z", plain)

	ch.do(wire.ExchangeUnbind{Binding: binding(first, second, "#.b")})
	ch.do(wire.QueueUnbind{Queue: q, Exchange: first, RoutingKey: "a.*"})
	ch.publish(first, "a.b", plain)
	ch.do(wire.QueueUnbind{Queue: q, Exchange: first, RoutingKey: "a.*", Arguments: table{"other": true}})
	ch.publish(first, "a.b", plain)
	ch.drain(q, 3)
}

func TestAlternateExchanges(t *testing.T) {
	s, ch := begin(t)
	first := ch.exchange("first", "direct", table{"alternate-exchange": s.name("second")})
	ch.publish(first, "missing alternate", plain)
	second := ch.exchange("second", "direct", table{"alternate-exchange": first})
	q := ch.queue("q")
	ch.bind(second, q, "caught")
	ch.publish(first, "caught", plain)
	ch.publish(first, "goes round", plain)

	// A binding that leads nowhere still counts as a match.
	ch.do(wire.ExchangeBind{Binding: binding(first, ch.exchange("empty", "fanout", nil), "caught")})
	ch.publish(first, "caught", plain)
	ch.drain(q, 1)
}

func TestSenderSelectedKeys(t *testing.T) {
	_, ch := begin(t)
	dead := ch.queue("dead")
	a, b, c := ch.queue("a", deadLettersTo(dead)), ch.queue("b"), ch.queue("c")
	ch.publish("", a, headers(table{"CC": []any{b, a, int32(7)}, "BCC": []any{c}}))
	ch.publish("", "nowhere", headers(table{"BCC": []any{"nor here"}}))
	ch.reject(ch.get(a))
	ch.drain(dead, 1)
	ch.drain(b, 1)
	ch.drain(c, 1)
	ch.expectRefusal(wire.PreconditionFailed, ch.publish("", a, headers(table{"CC": b})))
}

func TestAutoDeleteExchanges(t *testing.T) {
	s, ch := begin(t)
	outer, inner, q := s.name("outer"), s.name("inner"), ch.queue("q")
	ch.do(wire.ExchangeDeclare{Exchange: outer, Type: "fanout", AutoDelete: true})
	ch.do(wire.ExchangeDeclare{Exchange: inner, Type: "fanout", AutoDelete: true, Internal: true})
	ch.do(wire.ExchangeBind{Binding: binding(outer, inner, "")})
	ch.bind(inner, q, "1")
	ch.bind(inner, q, "2")
	ch.do(wire.QueueUnbind{Queue: q, Exchange: inner, RoutingKey: "1"})
	ch.publish(outer, "", plain)
	ch.do(wire.QueueDelete{Queue: q})
	ch.refused(wire.NotFound, wire.ExchangeDeclare{Exchange: inner, Passive: true})
	ch.refused(wire.NotFound, wire.ExchangeDeclare{Exchange: outer, Passive: true})
}

func TestDeletingAnExchangeDeletesItsBindings(t *testing.T) {
	_, ch := begin(t)
	x, q := ch.exchange("x", "direct", nil), ch.queue("q")
	ch.bind(x, q, "k")
	ch.do(wire.ExchangeDelete{Exchange: x})
	ch.publish(ch.exchange("x", "direct", nil), "k", plain)
	ch.drain(q, 0)
}

func TestPropertiesAndFieldTypesSurvive(t *testing.T) {
	bothTypes(t, func(s *scenario, ch *channel, kind table) {
		q := ch.queue("q", kind)
		ch.publish("", q, wire.Properties{
			ContentType: new("text/plain"), ContentEncoding: new("gzip"), DeliveryMode: new(uint8(2)), Priority: new(uint8(3)),
			CorrelationID: new("c"), ReplyTo: new("r"), Expiration: new("+0600000"), MessageID: new("m"),
			Timestamp: new(uint64(1e9)), Type: new("t"), UserID: new(s.rabbit.Username), AppID: new("a"), ClusterID: new("k"),
			Headers: table{
				"V": nil, "t": true, "b": int8(-1), "B": uint8(200), "s": int16(-2), "u": uint16(60000), "I": int32(-3),
				"i": uint32(4e9), "l": int64(-4), "f": float32(1.5), "d": 2.5, "D": wire.Decimal{Scale: 2, Value: 314},
				"S": "text", "x": []byte{0, 255}, "T": time.Unix(1e9, 0), "A": []any{"x", []any{}}, "F": table{"n": table{}},
			},
		})
		ch.publish("", q, wire.Properties{ContentType: new(""), Priority: new(uint8(0)), Headers: table{}})
		ch.drain(q, 2)
	})
}

func TestBodiesAreSplitAtTheNegotiatedSize(t *testing.T) {
	s, _ := begin(t)
	ch := s.connectWith(func(l *wiretest.Login) { l.FrameMax = 8192 }).channel()
	q := ch.queue("q")
	for _, size := range []int{0, 8184, 8185, 100_000} {
		ch.write(ch.frames(wire.BasicPublish{RoutingKey: q}, wire.Content{Body: bytes.Repeat([]byte("x"), size)}))
	}
	ch.do(ping)
	ch.drain(q, 4)
}

func TestDirectReplyTo(t *testing.T) {
	const pseudoQueue = "amq.rabbitmq.reply-to"
	s, client := begin(t)
	requests, request := client.queue("requests"), wire.Properties{ReplyTo: new(pseudoQueue)}
	server := s.connect().consumer(requests, 0)
	reply := func() {
		body := wire.Content{Body: []byte("reply")}
		server.writeEach(func(side int) []byte {
			return server.frames(wire.BasicPublish{RoutingKey: s.replyTo[side], Mandatory: true}, body)
		})
		server.do(ping)
	}
	probe := func() []wiretest.Event {
		server.writeEach(func(side int) []byte {
			return wiretest.Frames(server.id, wire.QueueDeclare{Queue: s.replyTo[side], Passive: true})
		})
		return s.compare()
	}
	consume := wire.BasicConsume{Queue: pseudoQueue, ConsumerTag: "replies", NoAck: true}

	client.expectRefusal(wire.PreconditionFailed, client.publish("", requests, request))
	client.refused(wire.PreconditionFailed, wire.BasicConsume{Queue: pseudoQueue})
	client.refused(wire.PreconditionFailed, consume, wire.BasicConsume{Queue: pseudoQueue, NoAck: true})
	client.do(wire.QueueDeclare{Queue: pseudoQueue}, consume)
	client.publish("", requests, request)
	probe()
	reply()
	client.do(wire.BasicCancel{ConsumerTag: "replies"})
	reply()
	server.expectRefusal(wire.NotFound, probe())
}
