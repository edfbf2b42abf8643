package bench

import (
	"context"
	"sync"

	"github.com/asaskevich/EventBus"
	"github.com/cskr/pubsub/v2"

	"github.com/mq/mq"
)

// An api is a way to run an application: one of mq's, or a peer. All have default settings.
type api string

const (
	typedAPI     api = "typed"     // Topic[T] on both sides
	funcAPI      api = "func"      // Publish, to a handler in mq.Func
	pointerAPI   api = "pointer"   // Publish of a pointer, to a func(ctx, *T) error
	reflectedAPI api = "reflected" // Publish, to a func(ctx, T) error
	cskrAPI      api = "cskr"      // a bus for each type, which is quicker than one of any
	eventBusAPI  api = "eventbus"

	copyFloor api = "floor"         // no bus: the publisher makes mq's copies, and calls each handler itself
	callFloor api = "floor+reflect" // the same, by reflect.Value.Call
)

// keyedConcurrency is that of mq's subscriptions to keyed topics. A peer has one goroutine, which keeps order too.
const keyedConcurrency = 4

// An appBus is a contender that carries all of an application's types.
type appBus struct {
	api   api
	mq    *mq.MQ
	peer  EventBus.Bus
	ports []port // by type
	stops []func()
}

// A port is a bus as it is used for one type.
type port struct {
	subscribe func(s appSubscriber, take func(stamp)) error
	publish   func(topic, key string, t stamp) error
}

func openApp(api api) *appBus {
	b := &appBus{api: api, mq: mq.NewMQ(), peer: EventBus.New()}
	b.ports = []port{portFor(b, newLogin), portFor(b, newPurchase), portFor(b, newShipment), portFor(b, newChange)}
	return b
}

func (b *appBus) portOf(entity int) *port { return &b.ports[entity%len(b.ports)] }

func (b *appBus) close() error {
	for _, stop := range b.stops {
		stop()
	}
	b.peer.WaitAsync()
	return b.mq.Close()
}

func portFor[T event](b *appBus, build func(stamp) T) port {
	switch b.api {
	case cskrAPI:
		return cskrPort(b, build)
	case eventBusAPI:
		return eventBusPort(b.peer, build)
	case copyFloor, callFloor:
		return floorPort(b.api == callFloor, build)
	}
	return mqPort(b.mq, b.api, build)
}

func mqPort[T event](m *mq.MQ, api api, build func(stamp) T) port {
	subscribe := func(s appSubscriber, take func(stamp)) (err error) {
		var opts []mq.SubscribeOption
		if s.keyed {
			opts = append(opts, mq.WithConcurrency(keyedConcurrency))
		}
		plain := func(_ context.Context, v T) error { take(v.stamped()); return nil }
		switch api {
		case typedAPI:
			_, err = mq.Topic[T](s.pattern).Subscribe(m, func(_ context.Context, msg mq.Message[T]) error { take(msg.Value.stamped()); return nil }, opts...)
		case funcAPI:
			_, err = m.Subscribe(s.pattern, mq.Func(plain), opts...)
		case pointerAPI:
			_, err = m.Subscribe(s.pattern, func(_ context.Context, v *T) error { take((*v).stamped()); return nil }, opts...)
		default:
			_, err = m.Subscribe(s.pattern, plain, opts...)
		}
		return err
	}
	return port{subscribe, func(topic, key string, t stamp) error {
		var opts []mq.PublishOption
		if key != "" {
			opts = []mq.PublishOption{mq.WithKey(key)}
		}
		switch api {
		case typedAPI:
			return mq.Topic[T](topic).Publish(context.Background(), m, build(t), opts...)
		case pointerAPI:
			return m.Publish(topic, new(build(t)), opts...)
		}
		return m.Publish(topic, build(t), opts...)
	}}
}

// appBuffer is the size of cskr's channels here. With this many subscribers, larger ones are slower.
const appBuffer = 64

func cskrPort[T event](b *appBus, build func(stamp) T) port {
	ps := pubsub.New[string, T](appBuffer)
	var readers sync.WaitGroup
	b.stops = append(b.stops, ps.Shutdown, readers.Wait)
	subscribe := func(s appSubscriber, take func(stamp)) error {
		ch := ps.Sub(s.topics...)
		readers.Go(func() {
			for v := range ch {
				take(v.stamped())
			}
		})
		return nil
	}
	return port{subscribe, func(topic, _ string, t stamp) error { ps.Pub(build(t), topic); return nil }}
}

func eventBusPort[T event](bus EventBus.Bus, build func(stamp) T) port {
	subscribe := func(s appSubscriber, take func(stamp)) error {
		for _, topic := range s.topics {
			if err := bus.SubscribeAsync(topic, func(v T) { take(v.stamped()) }, true); err != nil {
				return err
			}
		}
		return nil
	}
	return port{subscribe, func(topic, _ string, t stamp) error { bus.Publish(topic, build(t)); return nil }}
}
