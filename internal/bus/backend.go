package bus

import (
	"context"
	"reflect"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/letters"
	"github.com/mq/mq/internal/message"
)

// A Backend is where a bus keeps messages and dead letters: in memory (memory.go), or on a broker
// (package broker). Either way, handlers get their messages from the queue of a local [Binding].
// Its methods may be called concurrently.
type Backend interface {
	// Publish takes messages that have been validated, all or none. There is at least one.
	Publish(ctx context.Context, msgs []message.Message[any]) error
	// Published returns how many messages it has taken, given how many the local queues have counted.
	Published(local uint64) uint64

	// Subscribe calls [Bus.Register], and sees to it that messages reach the subscription's binding.
	Subscribe(s *Subscription, patterns []string) error
	// QueueConfig returns the configuration of a new binding's queue.
	QueueConfig(*Settings) *backlog.Config
	// Retire retires a binding's queue, once that has all that was published before.
	Retire(*Binding)
	// Unbind stops filling a binding that has no member left. The bus may be locked.
	Unbind(*Binding)
	// DeclareGroup comes before the group has a binding.
	DeclareGroup(ctx context.Context, patterns []string, cfg *Settings) error
	// DeleteGroup comes after the group's binding, which is nil if it had none, has been dropped.
	DeleteGroup(ctx context.Context, name string, local *Binding) error

	// DeadLettered takes a letter that a binding's queue has made, and has the binding report it.
	DeadLettered(*Binding, *backlog.DeadLetter)
	// ListLetters returns the oldest letters of the named subscription, or for "" of all, up to limit
	// unless that is 0. A search in memory looks at no more than scan letters.
	ListLetters(ctx context.Context, subscription string, limit, scan int) ([]StoredLetter, error)
	Redrive(context.Context, []*letters.Letter) error
	Discard(context.Context, []*letters.Letter) error

	// Drain is the wait of a shutdown.
	Drain(context.Context) error
	// KeepsBacklog reports whether a binding's messages outlive the bus, and so need not be handed back.
	KeepsBacklog(*Binding) bool
	// Close is the last step of a shutdown.
	Close() error
}

// A StoredLetter is a dead letter in a backend, whose value has not been copied or decoded yet.
type StoredLetter interface {
	// Head returns the letter without its value.
	Head() letters.Letter
	// Open returns a user's copy of the letter.
	Open() letters.Letter
	// Peek returns the bus's own value, which is only to be read. See [PeekBody].
	Peek() reflect.Value
	// Ref tells the letter from all others, as its id need not.
	Ref() string
	// Resumer returns nil, unless the letter's key has failed and only this can put it back.
	Resumer() func() error
}
