package natsjs

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
)

// A link is one connection, which never reconnects. If it did, the end of a batch could be stored
// although its start was lost, and a consumer could miss a message without knowing. Its
// plain fields are set while it is dialled and never change, so it needs no lock.
type link struct {
	*settings
	conn       *nats.Conn
	js         jetstream.JetStream
	letters    jetstream.Stream
	rosters    jetstream.KeyValue
	maxPayload int
	atomic     atomic.Bool // the stream of messages can store a batch all or none
	// messageReplicas is how many copies the stream of messages has, and so the other streams get.
	messageReplicas int
	// incarnation tells the stream of messages from an earlier one of the same name.
	incarnation string

	life context.Context // ends with the connection
	end  context.CancelFunc

	replies      replies
	listeners    sync.Map            // its keys are the *func(denial) of onDenial
	inFlight     *semaphore.Weighted // bytes that are published and not yet confirmed
	bulkFetching *semaphore.Weighted // bytes that bulk fetches may bring
}

var errLinkLost = errors.New("the connection was lost")

// apiTimeout bounds a request to which the server owes a prompt answer.
const apiTimeout = 10 * time.Second

func dial(ctx context.Context, s *settings) (*link, error) {
	l := &link{settings: s, inFlight: semaphore.NewWeighted(maxInFlight), bulkFetching: semaphore.NewWeighted(maxBulkFetchBytes)}
	l.life, l.end = context.WithCancel(context.Background())
	err := l.connect(ctx)
	if err != nil {
		l.end()
		return nil, err
	}
	ctx, cancel := within(ctx, l.life)
	defer cancel()
	if err = l.unlessDenied(ctx, func(string) bool { return true }, l.prepare); err != nil {
		if l.lost() && !isPermanent(err) {
			err = errLinkLost
		}
		l.close()
		return nil, err
	}
	return l, nil
}

// connect is nats.Connect with a context. An attempt that it abandons ends at its own timeout.
func (l *link) connect(ctx context.Context) error {
	defaults := []nats.Option{
		nats.Name("mq " + string(l.ns)), nats.Timeout(5 * time.Second), nats.PingInterval(l.lease),
	}
	overrides := []nats.Option{
		nats.NoReconnect(), nats.RetryOnFailedConnect(false), nats.ReconnectOnFlusherError(), nats.IgnoreDiscoveredServers(),
		nats.ClosedHandler(func(*nats.Conn) { l.end() }), l.handleDenials,
	}
	outcome := make(chan error)
	go func() {
		var err error
		l.conn, err = nats.Connect(l.url, slices.Concat(defaults, l.client, overrides)...)
		select {
		case outcome <- err:
		case <-ctx.Done():
			l.conn.Close()
		}
	}()
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *link) prepare(ctx context.Context) (err error) {
	if err := checkVersion(l.conn.ConnectedServerVersion()); err != nil {
		return err
	}
	l.maxPayload = int(l.conn.MaxPayload())
	if l.js, err = jetstream.New(l.conn, jetstream.WithDefaultTimeout(apiTimeout)); err != nil {
		return err
	}
	if err = l.replies.listen(l.conn); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	messages, err := l.ensureMessages(ctx)
	if err != nil {
		return err
	}
	config := &messages.CachedInfo().Config
	l.incarnation, l.messageReplicas = config.Metadata[incarnationKey], config.Replicas
	l.atomic.Store(config.AllowAtomicPublish)
	if l.letters, err = l.ensureLetters(ctx); err != nil {
		return err
	}
	if _, err = l.ensureRosters(ctx); err != nil {
		return err
	}
	l.rosters, err = l.js.KeyValue(ctx, l.ns.rosterBucket())
	return err
}

// checkVersion refuses a server that would ignore a queue's filters and metadata.
func checkVersion(version string) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && slices.Compare([]int{major, minor}, []int{2, 10}) < 0 {
		return fmt.Errorf("%w: the server has version %s, and the driver needs 2.10 or later", errors.ErrUnsupported, version)
	}
	return nil
}

func (l *link) close() {
	l.end()
	l.conn.Close()
}

func (l *link) lost() bool { return l.life.Err() != nil || l.conn.IsClosed() }

// send gives up the link if a write fails, so that no later message overtakes this one.
func (l *link) send(msg *nats.Msg) error {
	err := l.conn.PublishMsg(msg)
	if _, broken := errors.AsType[net.Error](err); broken {
		l.close()
	}
	return err
}
