package backdoor

import (
	"context"
	"iter"
	"time"
)

// WithTelemetry returns the mq.Option that makes a bus report to t, which is a
// Telemetry[mq.Meta, mq.Event, mq.Figures]. Package mq sets it.
var WithTelemetry func(t any) (option any)

// ReadyHeader holds, on a bus with telemetry, when a message was published or redriven or its delay
// ends, in nanoseconds since 1970.
const ReadyHeader = "otelmq-ready"

// Telemetry sees what middleware and observers do not: the result of a whole publish, the call of a
// batch handler, and how long a failed attempt took. It may serve several buses at once.
//
// The bus calls each end once, with a *mq.PanicError if the operation did not return.
type Telemetry[Meta, Event, Figures any] interface {
	// Watch is called within NewMQ, and stop at the end of the shutdown. Each pass over backlogs
	// gives the present figures. The dead letters of ended subscriptions come under the zero one.
	Watch(backlogs iter.Seq2[Subscription, Figures]) (stop func())
	// Send begins a publish of count messages that have passed the middleware. Each gets the headers.
	Send(ctx context.Context, first Meta, count int, now time.Time) (_ context.Context, headers []Header, end func(error))
	// Process begins the call of a handler, outside its middleware.
	Process(ctx context.Context, s Subscription, msg Meta) (_ context.Context, end func(error))
	// ProcessBatch begins the call of a batch handler.
	ProcessBatch(ctx context.Context, s Subscription, msgs []Meta) (_ context.Context, end func(error))
	// Pulled reports that a pulled message has been settled with err, or has outlasted its lease.
	Pulled(s Subscription, msg Meta, received time.Time, err error)
	// Observe is an observer of the bus. A publish has the zero Subscription.
	Observe(s Subscription, e Event)
}

// Subscription identifies a subscription or group by what the program has said of it, which unlike
// a generated name is the same each time that it subscribes.
type Subscription struct {
	Name string // its first pattern, if it is unnamed
	Kind Naming
}

// Naming says where a subscription's name comes from.
type Naming uint8

// The sources of a name.
const (
	ByPattern Naming = iota + 1
	ByName
	ByGroup
)

// Header is one header of a message.
type Header struct{ Name, Value string }
