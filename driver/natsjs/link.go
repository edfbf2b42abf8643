package natsjs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
)

// A link is one connection, which never reconnects. If it did, the end of a batch could be stored
// although its start was lost, and a consumer could miss a message without knowing.
type link struct {
	*settings
	conn       *nats.Conn
	js         jetstream.JetStream
	letters    jetstream.Stream
	rosters    jetstream.KeyValue
	maxPayload int
	atomic     bool // batches are stored all or none
	// incarnation tells the stream of messages from an earlier one of the same name.
	incarnation string

	life context.Context // ends with the connection
	end  context.CancelFunc

	replies  replies
	inFlight *semaphore.Weighted // bytes that are published and not yet confirmed
	gulping  *semaphore.Weighted // bytes that gulps may bring
}

var errLinkLost = errors.New("the connection was lost")

// apiTimeout bounds a request to which the server owes a prompt answer.
const apiTimeout = 10 * time.Second

func dial(ctx context.Context, s *settings) (*link, error) {
	l := &link{settings: s, inFlight: semaphore.NewWeighted(maxInFlight), gulping: semaphore.NewWeighted(maxGulping)}
	l.life, l.end = context.WithCancel(context.Background())
	err := l.connect(ctx)
	if err != nil {
		l.end()
		return nil, err
	}
	ctx, cancel := within(ctx, l.life)
	defer cancel()
	if err = l.prepare(ctx); err != nil {
		err = l.explain(err)
		if l.lost() {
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
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // the default prints
	}
	overrides := []nats.Option{
		nats.NoReconnect(), nats.RetryOnFailedConnect(false), nats.ReconnectOnFlusherError(), nats.IgnoreDiscoveredServers(),
		nats.ClosedHandler(func(*nats.Conn) { l.end() }),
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
	l.incarnation, l.atomic = config.Metadata[incarnationKey], config.AllowAtomicPublish && !l.piecemeal
	if l.letters, err = l.ensureLetters(ctx); err != nil {
		return err
	}
	l.rosters, err = l.ensureRosters(ctx)
	return err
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

// explain names the likely cause of a timeout: the server does not answer what it does not permit.
func (l *link) explain(err error) error {
	if denial := l.conn.LastError(); errors.Is(denial, nats.ErrPermissionViolation) &&
		(errors.Is(err, context.DeadlineExceeded) || errors.Is(err, errNoAnswer)) {
		return fmt.Errorf("%w, after: %w", err, denial)
	}
	return err
}

// passing reports whether trying to connect again could help.
func passing(err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.Code == http.StatusServiceUnavailable && api.ErrorCode != jetstream.JSErrCodeJetStreamNotEnabled &&
			api.ErrorCode != jetstream.JSErrCodeJetStreamNotEnabledForAccount
	}
	if errors.Is(err, nats.ErrTLS) || errors.Is(err, nats.ErrPermissionViolation) {
		return false
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // a TLS alert
	}
	return slices.ContainsFunc(
		[]error{nats.ErrNoServers, nats.ErrMaxConnectionsExceeded, io.EOF, errLinkLost, context.DeadlineExceeded},
		func(target error) bool { return errors.Is(err, target) })
}
