package broker

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mq/mq/amqptest/internal/wire"
)

// QueueType is the value of x-queue-type.
type QueueType string

// The queue types. Streams are not implemented.
const (
	Classic QueueType = "classic"
	Quorum  QueueType = "quorum"
	stream  QueueType = "stream"
)

const (
	argQueueType          = "x-queue-type"
	argExpires            = "x-expires"
	argMessageTTL         = "x-message-ttl"
	argDeadLetterExchange = "x-dead-letter-exchange"
	argDeadLetterKey      = "x-dead-letter-routing-key"
	argDeadLetterStrategy = "x-dead-letter-strategy"
	argMaxLength          = "x-max-length"
	argMaxBytes           = "x-max-length-bytes"
	argOverflow           = "x-overflow"
	argMaxPriority        = "x-max-priority"
	argSingleActive       = "x-single-active-consumer"
	argDeliveryLimit      = "x-delivery-limit"
	argConsumerTimeout    = "x-consumer-timeout"
	argDelayedRetryType   = "x-delayed-retry-type"
	argQueueVersion       = "x-queue-version"
	argMasterLocator      = "x-queue-master-locator"

	dropHead         = "drop-head"
	rejectPublish    = "reject-publish"
	rejectPublishDLX = "reject-publish-dlx"
	atLeastOnce      = "at-least-once"

	unlimited              = math.MaxInt64
	defaultDeliveryLimit   = 20
	defaultConsumerTimeout = 30 * time.Minute
)

// A queueArgument is one that RabbitMQ checks and compares. Like it, we let others pass.
type queueArgument struct {
	name  string
	only  QueueType // empty if any type takes it
	check func(any) error
}

func (r Release) queueArguments() []queueArgument {
	if r < V43 {
		return queueArguments42
	}
	return queueArguments43
}

var queueArguments43 = slices.Concat(queueArguments42, []queueArgument{
	{argConsumerTimeout, Quorum, isBetween(0, unlimited)},
	{"x-consumer-disconnected-timeout", Quorum, isBetween(0, unlimited)},
	{argDelayedRetryType, Quorum, isName},
	{"x-delayed-retry-min", Quorum, isInteger},
	{"x-delayed-retry-max", Quorum, isInteger},
})

var queueArguments42 = []queueArgument{
	{argExpires, "", isBetween(1, maxMillis)},
	{argMessageTTL, "", isBetween(0, maxMillis)},
	{argDeadLetterExchange, "", isName},
	{argDeadLetterKey, "", isName},
	{argDeadLetterStrategy, Quorum, isOneOf("at-most-once", atLeastOnce)},
	{argMaxLength, "", isBetween(0, unlimited)},
	{argMaxBytes, "", isBetween(0, unlimited)},
	{argMaxPriority, Classic, isBetween(0, math.MaxUint8)},
	{argOverflow, "", isOneOf(dropHead, rejectPublish, rejectPublishDLX)},
	{argSingleActive, "", isBool},
	{argDeliveryLimit, Quorum, isInteger},

	// These say how and where messages are stored, which no client can observe.
	{"x-queue-mode", Classic, isOneOf("default", "lazy")},
	{argQueueVersion, Classic, isBetween(1, 2)},
	{argMasterLocator, Classic, isName},
	{"x-queue-leader-locator", "", isOneOf("client-local", "balanced", "random", "least-leaders", "min-masters")},
	{"x-quorum-initial-group-size", Quorum, isBetween(1, unlimited)},
	{"x-max-in-memory-length", Quorum, isBetween(0, unlimited)},
	{"x-max-in-memory-bytes", Quorum, isBetween(0, unlimited)},

	{"x-max-age", stream, nil},
	{"x-stream-max-segment-size-bytes", stream, nil},
	{"x-stream-filter-size-bytes", stream, nil},
	{"x-initial-cluster-size", stream, nil},
}

// settings are a queue's arguments, interpreted.
type settings struct {
	Type QueueType

	messageTTL, expires, consumerTimeout time.Duration

	maxLength, maxBytes int64
	overflow            string
	maxPriority         uint8
	strictPriority      bool // of a quorum queue
	singleActive        bool
	deliveryLimit       int64

	deadLetterExchange, deadLetterKey *string
	holdsDeadLetters                  bool
}

func (s *QueueSpec) queueType() QueueType {
	name, _ := s.Arguments[argQueueType].(string)
	return cmp.Or(QueueType(name), Classic)
}

// check refuses a new queue that RabbitMQ would refuse, or that we cannot imitate.
func (s *QueueSpec) check(release Release) error {
	r, typ := s.resource(), s.queueType()
	if typ == stream {
		return wire.NotImplemented.Errorf("amqptest does not implement x-queue-type 'stream'")
	}
	if err := r.checkArgument(s.Arguments, argQueueType, isOneOf(string(Classic), string(Quorum))); err != nil {
		return err
	}
	for _, arg := range release.queueArguments() {
		if _, present := s.Arguments[arg.name]; present && arg.only != "" && arg.only != typ {
			return r.wrongQueueType(arg.name, typ)
		}
		if err := r.checkArgument(s.Arguments, arg.name, arg.check); err != nil {
			return err
		}
	}
	if s.Arguments[argDeadLetterKey] != nil && s.Arguments[argDeadLetterExchange] == nil {
		return r.invalidArgument(argDeadLetterKey, errors.New("it needs "+argDeadLetterExchange))
	}
	if typ == Quorum {
		return cmp.Or(s.checkQuorum(), release.checkQueue(s))
	}
	return release.checkQueue(s)
}

func (s *QueueSpec) checkQuorum() error {
	var property string
	switch {
	case s.AutoDelete:
		property = "auto-delete"
	case s.Owner != nil:
		property = "exclusive-owner"
	case !s.Durable:
		property = "non-durable"
	default:
		return nil
	}
	return wire.PreconditionFailed.Errorf("invalid property '%s' for %s", property, s.resource())
}

// checkSame refuses a declaration that differs from the one that made q.
func (q *Queue) checkSame(spec QueueSpec) error {
	if spec.Owner != q.Owner {
		return q.locked()
	}
	r := q.resource()
	err := cmp.Or(r.checkSame("durable", spec.Durable, q.Durable), r.checkSame("auto_delete", spec.AutoDelete, q.AutoDelete))
	for _, arg := range q.broker.Release.queueArguments() {
		if err == nil && (arg.only == "" || arg.only == q.Type) {
			err = r.checkSame(arg.name, spec.Arguments[arg.name], q.Arguments[arg.name])
		}
	}
	return cmp.Or(err, r.checkSame(argQueueType, spec.queueType(), q.Type))
}

// settings interprets arguments that have passed check.
func (s *QueueSpec) settings(release Release) settings {
	integer := func(name string, fallback int64) int64 {
		if n, ok := wire.Integer(s.Arguments[name]); ok {
			return n
		}
		return fallback
	}
	duration := func(name string, fallback time.Duration) time.Duration {
		if millis := integer(name, -1); millis >= 0 {
			return time.Duration(min(millis, maxMillis)) * time.Millisecond
		}
		return fallback
	}
	text := func(name string) *string {
		if v, ok := s.Arguments[name].(string); ok {
			return &v
		}
		return nil
	}
	set := settings{
		Type:               s.queueType(),
		messageTTL:         duration(argMessageTTL, forever),
		expires:            duration(argExpires, forever),
		consumerTimeout:    duration(argConsumerTimeout, defaultConsumerTimeout),
		maxLength:          integer(argMaxLength, unlimited),
		maxBytes:           integer(argMaxBytes, unlimited),
		overflow:           cmp.Or(wire.Or(text(argOverflow)), dropHead),
		singleActive:       s.Arguments[argSingleActive] == true,
		deliveryLimit:      unlimited,
		deadLetterExchange: text(argDeadLetterExchange),
		deadLetterKey:      text(argDeadLetterKey),
	}
	if highest := integer(argMaxPriority, -1); highest >= 0 {
		set.maxPriority = uint8(max(highest, 1))
	}
	if set.Type == Classic && release >= V43 {
		set.consumerTimeout = forever
	}
	if set.Type == Quorum {
		set.strictPriority = release >= V43
		if limit := integer(argDeliveryLimit, defaultDeliveryLimit); limit >= 0 {
			set.deliveryLimit = limit
		}
		if set.overflow == rejectPublishDLX { // a quorum queue takes this value, but does not honour it
			set.overflow = dropHead
		}
		set.holdsDeadLetters = s.Arguments[argDeadLetterStrategy] == atLeastOnce && set.overflow == rejectPublish
	}
	return set
}

// checkArgument checks the named argument, if it is there.
func (r resource) checkArgument(arguments wire.Table, name string, check func(any) error) error {
	if v, present := arguments[name]; present {
		if err := check(v); err != nil {
			return r.invalidArgument(name, err)
		}
	}
	return nil
}

func (r resource) invalidArgument(name string, why error) error {
	return wire.PreconditionFailed.Errorf("invalid arg '%s' for %s: %v", name, r, why)
}

func (r resource) wrongQueueType(name string, typ QueueType) error {
	return wire.PreconditionFailed.Errorf("invalid arg '%s' for %s of queue type rabbit_%s_queue", name, r, typ)
}

func isBool(v any) error {
	if _, ok := v.(bool); !ok {
		return fmt.Errorf("want a boolean, got %T", v)
	}
	return nil
}

func isName(v any) error {
	if s, ok := v.(string); !ok || len(s) > wire.MaxShortString {
		return fmt.Errorf("want a string of at most %d bytes", wire.MaxShortString)
	}
	return nil
}

func isInteger(v any) error { return isBetween(math.MinInt64, math.MaxInt64)(v) }

func isBetween(least, most int64) func(any) error {
	return func(v any) error {
		switch n, ok := wire.Integer(v); {
		case !ok:
			return fmt.Errorf("want an integer, got %T", v)
		case n < least:
			return fmt.Errorf("want at least %d, got %d", least, n)
		case n > most:
			return fmt.Errorf("want at most %d, got %d", most, n)
		}
		return nil
	}
}

func isOneOf(choices ...string) func(any) error {
	return func(v any) error {
		if s, _ := v.(string); !slices.Contains(choices, s) {
			return fmt.Errorf("want one of %s, got '%v'", strings.Join(choices, ", "), v)
		}
		return nil
	}
}
