package simulation

import (
	"time"

	"github.com/mq/mq"
)

const (
	// beat divides every duration. There are so few of them that events often coincide, and race.
	beat = 100 * time.Microsecond
	// ample is longer than any scenario needs.
	ample = 30 * time.Second
	// plenty is more bytes than any scenario has.
	plenty = 1 << 30
)

// A scenario is all that happens in one run. It is plain data, and never changes once drawn.
type scenario struct {
	bus      busSpec
	backlogs []*backlog
	messages []*message // by id
	failures bool       // some scripts may have them
	crowded  bool       // its backlogs are always full and always served, so every publish has to succeed

	setup  []step   // one after the other
	actors [][]step // then these, side by side; then the bus is closed
}

type busSpec struct {
	publishTimeout    time.Duration
	codec             mq.Codec
	observed          bool
	middleware        bool
	keyless           bool // no message has a key
	handlersPublish   bool
	letterReaderPause time.Duration // before it reads its first letter
}

// A backlog belongs to one subscription, or to a group.
type backlog struct {
	name      string
	group     bool
	patterns  []string
	consumers []*consumer

	capacity    int
	bytes       int
	overflow    mq.Overflow
	maxAttempts int
	backoff     time.Duration

	strict       bool
	failKey      bool
	noLetters    bool
	observed     bool
	sharedValues bool
	letterLimit  bool // it has one, which is never reached
	keyedOnly    bool // a filter turns away messages without a key
}

type shape int

const (
	typedHandler shape = iota
	untypedHandler
	reflectedHandler // it takes the bare value, so it cannot tell the attempt
	batchHandler
	puller
)

// A consumer is one subscription.
type consumer struct {
	backlog     *backlog
	shape       shape
	concurrency int // for a puller, how many goroutines receive
	timeout     time.Duration
	cancellable bool

	batchSize  int // or the limit of a Receive
	batchBytes int
	batchWait  time.Duration
	failsWhole bool // it returns one member's error, not a BatchError

	lease   time.Duration
	extends bool
}

type api int

const (
	typedAPI api = iota
	untypedAPI
	pointerAPI
	batchAPI
)

// A publish is one call of the bus. Only PublishBatch takes more than one message.
type publish struct {
	via       api
	topic     string
	messages  []*message
	delay     time.Duration
	patience  time.Duration // of its context; 0 for no limit
	mandatory bool

	byHandler bool
	hidden    bool // the handler does not pass its context on
}

type message struct {
	id       int
	key      string
	publish  *publish
	script   []response // to each try by one backlog; later tries are acknowledged
	reaction step       // taken by the first consumer to get the message; may be nil
	redriven bool       // its dead letters are; otherwise they are discarded
}

// A response is what a consumer does with a message.
type response struct {
	work    time.Duration
	outcome outcome
	delay   time.Duration // of retryLater and postpone
}

type outcome int

const (
	ack outcome = iota
	fail
	retryLater
	postpone
	reject
	panics
	exits
	overruns

	loseLease // never drawn: a puller finds that it has
)

// A step is a *publish, or one of the types below.
type step any

type (
	sleep        time.Duration
	subscribe    struct{ *consumer }
	unsubscribe  struct{ *consumer } // nil in a reaction, for whoever reacts
	cancel       struct{ *consumer }
	pause        struct{ *consumer }
	resume       struct{ *consumer }
	declareGroup struct{ *backlog }
	deleteGroup  struct{ *backlog }
	readLetters  struct{ *backlog } // nil for the bus's channel
	sweepLetters struct{ *backlog } // redrives or discards the stored ones
	resumeKeys   struct{ *backlog }
	inspect      struct{}
	awaitIdle    struct{ patience time.Duration }
	shutdown     struct {
		grace     time.Duration
		cancelled bool // its context is, rather than having a deadline
	}
)

// value is what is published.
type value struct {
	ID  int
	Key string // "" if WithKey gives it
}

func (v value) MessageKey() string { return v.Key }
