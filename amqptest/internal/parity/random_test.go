package parity

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mq/mq/amqptest/internal/wire"
	"github.com/mq/mq/amqptest/internal/wiretest"
)

var seeds = flag.Uint64("seeds", 6, "how many random sequences of each kind to run")

type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func eachSeed(t *testing.T, run func(d dice, s *scenario, ch *channel)) {
	t.Parallel()
	for seed := range *seeds {
		t.Run("seed="+strconv.FormatUint(seed, 10), func(t *testing.T) {
			s, ch := begin(t)
			run(dice{rand.New(rand.NewPCG(seed, 0))}, s, ch)
		})
	}
}

// TestRandomTopologies declares, binds, deletes and publishes at random, mistakes included.
func TestRandomTopologies(t *testing.T) {
	eachSeed(t, func(d dice, s *scenario, ch *channel) {
		exchanges := []string{s.name("x0"), s.name("x1"), s.name("x2"), s.name("x3")}
		queues := []string{ch.queue("q0"), ch.queue("q1"), ch.queue("q2")}
		key := func(words ...string) string {
			chosen := make([]string, d.IntN(3))
			for i := range chosen {
				chosen[i] = pick(d, words...)
			}
			return strings.Join(chosen, ".")
		}
		fields := func() table { return pick(d, nil, table{"h": "1"}, table{"h": int32(1)}, table{"h": "1", "g": true}) }
		bindTo := func(destinations []string) wire.Binding {
			return binding(pick(d, exchanges...), pick(d, destinations...), key("a", "b", "*", "#"),
				fields(), pick(d, nil, table{"x-match": "any"}))
		}
		declare := func(exchange string) wire.Method {
			return wire.ExchangeDeclare{
				Exchange: exchange, Type: pick(d, "direct", "fanout", "topic", "topic", "headers"), AutoDelete: d.IntN(4) == 0,
				Arguments: pick(d, nil, table{"alternate-exchange": pick(d, exchanges...)}),
			}
		}
		for _, x := range exchanges {
			ch.do(declare(x))
		}

		bound := []wire.Binding{bindTo(queues)}
		for range 120 {
			var said []wiretest.Event
			switch roll := d.IntN(40); {
			case roll < 18:
				said = ch.publish(pick(d, exchanges...), key("a", "b", ""), headers(fields()))
			case roll < 26:
				bound = append(bound, bindTo(queues))
				said = ch.do(wire.QueueBind{Binding: bound[len(bound)-1]})
			case roll < 29:
				bound = append(bound, bindTo(exchanges))
				said = ch.do(wire.ExchangeBind{Binding: bound[len(bound)-1]})
			case roll < 33:
				b := pick(d, bound...)
				said = ch.do(wire.ExchangeUnbind{Binding: b},
					wire.QueueUnbind{Queue: b.Destination, Exchange: b.Source, RoutingKey: b.RoutingKey, Arguments: b.Arguments})
			case roll < 37:
				said = ch.do(declare(pick(d, exchanges...)))
			case roll < 38:
				said = ch.do(wire.ExchangeDelete{Exchange: pick(d, exchanges...), IfUnused: d.IntN(2) == 0})
			default:
				q := pick(d, queues...)
				said = ch.do(wire.QueueDelete{Queue: q, IfEmpty: d.IntN(2) == 0}, wire.QueueDeclare{Queue: q, Durable: true})
			}
			if slices.ContainsFunc(said, closesChannel) {
				ch = ch.channel()
			}
		}
		for _, q := range queues {
			ch.drainAll(q)
		}
	})
}

func closesChannel(e wiretest.Event) bool {
	_, closes := e.Method.(wire.ChannelClose)
	return closes
}

// worker is a channel that takes messages, by consuming or by basic.get.
type worker struct {
	*channel
	unacked []uint64
}

// TestRandomConsumers publishes to one queue of random settings, and settles in every way.
func TestRandomConsumers(t *testing.T) {
	eachSeed(t, func(d dice, _ *scenario, ch *channel) {
		dead := ch.queue("dead")
		q := ch.queue("q", deadLettersTo(dead),
			pick(d, nil, table{"x-max-priority": int32(6)}, merge(quorum, table{"x-delivery-limit": int32(2)})),
			pick(d, nil, table{"x-max-length": int32(4)}))
		ch.do(wire.ConfirmSelect{})
		workers := []*worker{{channel: ch.channel()}, {channel: ch.channel()}, {channel: ch.channel()}}

		for range 150 {
			var said []wiretest.Event
			switch w, roll := pick(d, workers...), d.IntN(20); {
			case roll < 8:
				said = ch.publish("", q, priority(uint8(d.IntN(8))))
			case roll < 17 && len(w.unacked) > 0:
				said = w.settleSome(d)
			case roll < 15 && w != workers[0]:
				continue
			case w == workers[0]:
				said = w.do(wire.BasicGet{Queue: q})
			default:
				said = w.do(wire.ChannelClose{})
				*w = worker{channel: ch.channel()}
				said = append(said, w.do(wire.BasicQos{PrefetchCount: uint16(1 + d.IntN(3))},
					wire.BasicConsume{Queue: q, Arguments: table{"x-priority": int32(d.IntN(2))}})...)
			}
			for _, w := range workers {
				w.note(said)
			}
		}
		ch.drainAll(q)
		ch.drainAll(dead)
	})
}

func (w *worker) note(said []wiretest.Event) {
	for _, e := range said {
		if e.Channel != w.id {
			continue
		}
		switch m := e.Method.(type) {
		case wire.BasicDeliver:
			w.unacked = append(w.unacked, m.DeliveryTag)
		case wire.BasicGetOk:
			w.unacked = append(w.unacked, m.DeliveryTag)
		}
	}
}

func (w *worker) settleSome(d dice) []wiretest.Event {
	tag, multiple := pick(d, w.unacked...), d.IntN(3) == 0
	w.unacked = slices.DeleteFunc(w.unacked, func(t uint64) bool { return t == tag || multiple && t < tag })
	return w.do(pick[wire.Method](d,
		wire.BasicAck{DeliveryTag: tag, Multiple: multiple},
		wire.BasicNack{DeliveryTag: tag, Multiple: multiple},
		wire.BasicNack{DeliveryTag: tag, Multiple: multiple, Requeue: true},
	), ping)
}
