// Package driver is the seam between the bus and a broker or database.
//
// A driver moves bytes, at least once. Lanes, retries, backoff, delays, the rules for dead letters,
// starting over after a lost connection, and shutdown are the bus's. Package drivertest checks that
// a driver keeps this contract.
//
// All methods are safe for concurrent use, return soon after their context ends, and never put a
// credential into an error. What a driver cannot do, it refuses with an error that wraps
// [errors.ErrUnsupported].
package driver

import (
	"context"
	"errors"
	"hash/crc32"
	"time"
)

// Errors that a driver wraps, so that the bus can tell them from a passing fault.
var (
	// ErrNoQueue says that a queue does not exist, or that none takes a mandatory message.
	ErrNoQueue = errors.New("no such queue")
	// ErrConflict says that a queue exists with other patterns, partitions or order.
	ErrConflict = errors.New("the queue exists with other settings")
	// ErrTooLarge says that a message is over the broker's limit.
	ErrTooLarge = errors.New("the message is over the broker's limit")
	// ErrRefused says that the broker turns a request down for a reason that will not pass by itself,
	// such as a missing permission or an argument that it does not take. From Open or a consumer, it
	// ends the subscription.
	ErrRefused = errors.New("the broker refuses")
)

// Driver is a connection to one namespace of a broker. It reconnects by itself, and its calls wait
// for that.
type Driver interface {
	// Publish returns once the broker has made the messages durable, in order, in every queue that
	// takes them. It checks them all before it sends any, and stores all or none as far as the
	// broker can, which the driver documents. After an error that is no refusal, they may have been stored. It must not keep msgs.
	Publish(ctx context.Context, msgs []Message) error

	// Open creates the queue and its bindings, unless they exist. From then on the queue collects
	// messages. The consumer takes none, and competes with no other, until its first Receive.
	Open(ctx context.Context, q Queue) (Consumer, error)

	// Delete removes a queue with its messages, but not its dead letters. A missing queue gives
	// ErrNoQueue, as do the next calls of its consumers in any process.
	Delete(ctx context.Context, queue string) error

	// Bury returns once the letter is durable. The same Ref may come twice, and is listed once.
	// It must have room for any message that Publish takes, which could else never leave its queue.
	Bury(ctx context.Context, letter Letter) error

	// Letters returns up to limit letters of a subscription, oldest first, and leaves them stored.
	// The name "" and the limit 0 stand for all.
	Letters(ctx context.Context, subscription string, limit int) ([]Letter, error)

	// Forget removes letters, of which only Ref and Subscription are set. It ignores unknown ones.
	Forget(ctx context.Context, letters []Letter) error

	// Close ends the connection and every goroutine. The bus has closed all consumers by then.
	Close() error
}

// A Redriver is a [Driver] that puts a dead letter back once, however many processes ask at the same
// time. On any other driver the bus calls Publish and then Forget, so two such calls both send it.
type Redriver interface {
	// Redrive sends the Message of each letter to its Queue, as Publish would, and removes the letter,
	// of which only Ref and Subscription are set besides. All the letters are for one queue. It leaves
	// out those that are not stored, or that another call is sending, and returns their Refs. After
	// an error or a crash a letter may be both sent and stored, but never neither.
	Redrive(ctx context.Context, letters []Letter) (leftOut []string, err error)
}

// A Transactor is a [Driver] whose Publish joins the transaction in its context, as sqldb.InTx asks.
// A bus on any other driver refuses such a publish, which could outlive a rollback.
type Transactor interface {
	// JoinsTransactions only marks the type.
	JoinsTransactions()
}

// Consumer is one process's session on a queue. The bus calls each method from one goroutine at a time.
//
// An error from any of them, other than a context's, means that the session may be lost. The bus then
// forgets what it was given, calls Close, and opens the queue again, unless the error wraps
// [ErrNoQueue], which says that the queue has been deleted, or [ErrRefused]. If a private queue may
// have missed messages, its consumer must fail too, so that the bus can log it.
type Consumer interface {
	// Receive waits for messages and returns up to limit of them. It may return ones that the
	// patterns do not match, but none twice. It goes on delivering however many are unacknowledged,
	// up to Queue.Capacity or a limit that the driver documents, so that a key that is being retried
	// starves no other. If ctx ends, no message is lost or put out of order. The bus can only ask
	// by count, so one call should stop adding messages at about 8 MiB.
	// What the consumer reads ahead of the calls must be bounded in bytes too.
	//
	// Unless the queue is Unordered, each of its partitions belongs to one consumer at a time, which
	// gets its messages in order, starting with the oldest unacknowledged one. A partition moves to
	// another consumer only when none of its messages is unacknowledged, or the session has been lost.
	Receive(ctx context.Context, limit int) ([]Delivery, error)

	// Ack removes messages for good. They come in any order. It must not keep receipts.
	Ack(ctx context.Context, receipts []Receipt) error

	// Renew extends the session, and the leases of all unacknowledged messages. It returns how soon to
	// call it again, which also bounds how late the bus hears of a lost session while it is not receiving.
	Renew(ctx context.Context) (time.Duration, error)

	// Close makes sure that the broker has every Ack, and gives all other messages back for the next
	// consumer, without waiting for their leases. It deletes a private queue. It lets go of its
	// own resources even if ctx has ended.
	Close(ctx context.Context) error
}

// Queue describes a queue. Name, Patterns, Partitions and Unordered are fixed by its first Open.
type Queue struct {
	Name     string   // any text, up to 255 bytes
	Patterns []string // sorted, in AMQP's syntax

	// Private is set for a queue that only this consumer reads. It need not be durable, and goes
	// away, soon, if the process does.
	Private bool
	// Partitions is from 1 to Shards. A message belongs to partition Shard() % Partitions, and the
	// partitions are spread over the consumers.
	Partitions int
	// Unordered is set if all consumers compete for all messages. Partitions is then 1.
	Unordered bool

	// Window is about how many messages the bus will ask for ahead of its handlers, and Capacity the
	// most that it will ever leave unacknowledged.
	Window, Capacity int
}

// Message is a message on the wire. Its strings may hold any bytes.
type Message struct {
	ID          string // not unique: a redriven message has its old one
	Topic       string
	Key         string
	Type        string
	ContentType string
	Headers     map[string]string
	Body        []byte

	// Due, unless zero, is when the message joins its key's order. A driver may hold the message
	// back until then, or deliver it at once with Due set, and the bus will.
	Due time.Time

	// Queue, if set, sends the message to this queue alone, whatever its patterns. Publish fails
	// with ErrNoQueue if it does not exist. The delivery has Queue set too.
	Queue string
	// Mandatory makes Publish fail with ErrNoQueue if no queue takes the message.
	Mandatory bool
}

// Size returns the bytes of the body and of all the texts, which may be the larger part.
func (m *Message) Size() int {
	size := len(m.ID) + len(m.Topic) + len(m.Key) + len(m.Type) + len(m.ContentType) + len(m.Queue) + len(m.Body)
	for name, value := range m.Headers {
		size += len(name) + len(value)
	}
	return size
}

// Shards is how many shards keys are hashed into, and so the most partitions of a queue.
const Shards = 64

// Shard returns the CRC-32 (IEEE) of the key, or else of the id, modulo Shards. Unlike a partition,
// it can be worked out by a publisher that knows no queue.
func (m *Message) Shard() int {
	text := m.Key
	if text == "" {
		text = m.ID
	}
	return int(crc32.ChecksumIEEE([]byte(text)) % Shards)
}

// Receipt identifies a delivery to its consumer.
type Receipt uint64

// Delivery is a received message, whose Body and Headers are the bus's to keep.
type Delivery struct {
	Message
	Receipt Receipt
	// Routed is set if the message belongs to the queue whatever its topic, as when the broker has
	// matched it or an operator has put it there. A driver that asks for more than the patterns match
	// leaves it unset, and the bus acknowledges the excess unhandled.
	Routed bool
}

// Letter is a dead letter. Its Message.Queue is the queue that it came from.
type Letter struct {
	Message
	Ref          string // unique; ASCII letters and digits
	Subscription string // of any length
	Reason       string
	Error        string // at most 4 KiB
	Attempts     int
	At           time.Time // kept to the millisecond at least
}
