// Package service keeps named topics and their subscribers on a bus over a database. A subscriber
// is a group with one puller, so its leases, retries, key order and dead letters are the bus's.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/sqldb"
)

// A Store is what the service needs of a [sqldb.DB], whose Consumer.Ack returns only once the
// acknowledgement is on disk.
type Store interface {
	driver.Driver
	driver.Redriver
	Ping(ctx context.Context) error
	Queues(ctx context.Context, names ...string) ([]sqldb.QueueInfo, error)
	LettersAfter(ctx context.Context, subscription string, after sqldb.LetterCursor) ([]driver.Letter, sqldb.LetterCursor, error)
	Entries(ctx context.Context) (map[string]string, error)
	SetEntry(ctx context.Context, name, value string) error
	DeleteEntry(ctx context.Context, name string) (bool, error)
}

// A client's mistakes. Any other error is a fault of the store. The texts of those that blockqueue
// has are its own, since clients may compare them.
var (
	ErrNoTopic           = errors.New("topic not found")
	ErrTopicExists       = errors.New("topic was exist")
	ErrNoSubscriber      = errors.New("listener not found")
	ErrSubscriberDeleted = errors.New("listener was deleted")
	ErrNoMessage         = errors.New("error ack message. message_id not found")
	ErrSubscriberExists  = errors.New("the subscriber exists")
	ErrNotLeased         = errors.New("no reader holds a message with this id")
	ErrStaleReceipt      = errors.New("the receipt is not that of the message's latest lease")
	ErrNeedsReceipt      = errors.New("an earlier lease of the message has run out, so its id does not say which is meant; " +
		"read with details=true, and send the receipt")
	ErrQueueTaken = errors.New("another program uses the name of the subscriber's queue")
	ErrInvalid    = errors.New("invalid request")
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

const (
	storeTimeout  = 10 * time.Second
	healthTimeout = 2 * time.Second
	changeTimeout = time.Minute // for a change to the catalogue, with its queues
)

// A Service is the queue service without its HTTP. It is safe for concurrent use.
type Service struct {
	bus      *mq.MQ
	store    Store
	ackIndex *ackIndex
	log      *slog.Logger

	draining context.Context
	drain    context.CancelFunc

	changing      chan struct{} // holds a token during a change to the catalogue
	takingLetters chan struct{} // and this one while dead letters are redriven or discarded

	pending map[string]bool // the queues of unfinished changes; under changing

	mu     sync.RWMutex      // guards topics and their subscribers, and is never held across a call to the store
	topics map[string]*Topic // by their name on the bus
}

// Open resumes the topics and subscribers that store has. The service closes store, even if it
// fails to open. The options are for its bus.
func Open(ctx context.Context, store Store, log *slog.Logger, opts ...mq.Option) (*Service, error) {
	s := &Service{
		store: store, ackIndex: &ackIndex{Store: store}, log: log, pending: make(map[string]bool),
		changing: make(chan struct{}, 1), takingLetters: make(chan struct{}, 1), topics: make(map[string]*Topic),
	}
	s.draining, s.drain = context.WithCancel(context.Background())
	s.bus = mq.NewMQ(append([]mq.Option{
		mq.WithDriver(s.ackIndex), mq.WithLogger(log), mq.WithPublishTimeout(storeTimeout), mq.WithPublishMiddleware(unwrapOutgoing),
	}, opts...)...)
	err := s.lock(ctx)
	if err == nil {
		err = s.restore(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Bus returns the service's bus, which only the service may close.
func (s *Service) Bus() *mq.MQ { return s.bus }

// Health returns why the service cannot do its work, or nil.
func (s *Service) Health(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	return s.store.Ping(ctx)
}

// Drain ends all waiting reads, and has later ones return nothing. Everything else goes on.
func (s *Service) Drain() { s.drain() }

// Close gives leased messages back to the store, and closes it.
func (s *Service) Close() error {
	s.drain()
	return s.bus.Close()
}

// stored returns how many messages of a queue are not acknowledged.
func (s *Service) stored(ctx context.Context, queue string) (int, error) {
	found, err := s.store.Queues(ctx, queue)
	if len(found) == 0 {
		return 0, cmp.Or(err, fmt.Errorf("the database has no queue %q", queue))
	}
	return int(found[0].Messages), err
}

// inTurn runs f while it holds the token of turn. Once f has begun, a client that hangs up does not
// leave its work half done.
func inTurn(ctx context.Context, turn chan struct{}, f func(context.Context) error) error {
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(changeTimeout):
		return errors.New("earlier changes are still waiting for the database")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), changeTimeout)
	defer cancel()
	return f(ctx)
}
