package natsjs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mq/mq/driver"
)

// This file tells the errors that will pass from those that will not.

// The server's codes that the driver acts on. The client has names for few of them.
const (
	codeAccountFull      jetstream.ErrorCode = 10002
	codeNoPlacement      jetstream.ErrorCode = 10005
	codeServerFull       jetstream.ErrorCode = 10023
	codeCannotReserve    jetstream.ErrorCode = 10047
	codeBadStreamConfig  jetstream.ErrorCode = 10052
	codeOverStreamLimit  jetstream.ErrorCode = 10054
	codeNotClustered     jetstream.ErrorCode = 10074
	codeOverRequestBatch jetstream.ErrorCode = 10125
	codeSameIDUnderWay   jetstream.ErrorCode = 10158 // a cluster's answer while a message with that id awaits its quorum
	codeWriteUnderWay    jetstream.ErrorCode = 10164 // the same for a conditional write to that subject
	codeAtomicOff        jetstream.ErrorCode = 10174
	codeBatchAbandoned   jetstream.ErrorCode = 10176
	codeBatchTooLong     jetstream.ErrorCode = 10199
	codeTooManyBatches   jetstream.ErrorCode = 10210
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}

// storeFull reports whether the server or the account has no room for a write to any stream.
func storeFull(err error) bool { return hasCode(err, codeServerFull, codeAccountFull) }

// overtaken reports whether a conditional write failed because of another.
func overtaken(err error) bool {
	return hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, codeWriteUnderWay)
}

// unplaced reports whether a cluster found too few servers for a stream, and gave this reason.
func unplaced(err error, reason string) bool {
	return hasCode(err, codeNoPlacement) && strings.Contains(err.Error(), reason)
}

// isTransient reports whether trying to connect again could help.
func isTransient(err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return unplaced(err, "peer offline") || api.Code == http.StatusServiceUnavailable &&
			!hasCode(err, jetstream.JSErrCodeJetStreamNotEnabled, jetstream.JSErrCodeJetStreamNotEnabledForAccount)
	}
	if errors.Is(err, nats.ErrTLS) || errors.Is(err, driver.ErrRefused) {
		return false
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // a TLS alert
	}
	return isAny(err, nats.ErrNoServers, nats.ErrMaxConnectionsExceeded, io.EOF, errLinkLost, context.DeadlineExceeded)
}

// isPermanent reports whether the server has refused for a reason that only an operator can remove. That
// ends a subscription, so an error of unknown cause is not permanent, although it is not transient either.
func isPermanent(err error) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	switch {
	case !ok:
		return isAny(err, driver.ErrRefused, nats.ErrAuthorization, nats.ErrAuthExpired, nats.ErrAuthRevoked, nats.ErrAccountAuthExpired)
	case storeFull(err), overtaken(err), hasCode(err, codeNoPlacement, jetstream.JSErrCodeConsumerExists,
		jetstream.JSErrCodeConsumerNameExists, jetstream.JSErrCodeConsumerAlreadyExists, jetstream.JSErrCodeConsumerDoesNotExist):
		return false // the server calls these bad requests too
	}
	return api.Code == http.StatusBadRequest || errors.Is(err, driver.ErrRefused) ||
		hasCode(err, codeCannotReserve, codeBadStreamConfig, codeNotClustered, jetstream.JSErrCodeJetStreamNotEnabledForAccount)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// markPermanent wraps a permanent error in ErrRefused.
func markPermanent(err error) error {
	if !isPermanent(err) || errors.Is(err, driver.ErrRefused) {
		return err
	}
	return fmt.Errorf("%w: %w", driver.ErrRefused, err)
}

// A denial is the server's word that it has dropped a message or a subscription. It comes apart from
// any request, which just gets no answer, so only its subject tells whom it concerns.
type denial struct {
	subject string // "" if the connection has too many subscriptions
	err     error
}

var violation = regexp.MustCompile(`Violation for (Publish|Subscription) .*?("(?:[^"\\]|\\.)*")`)

// handleDenials is the option of nats.go that has the link told of denials. It keeps the user's handler.
func (l *link) handleDenials(o *nats.Options) error {
	users := o.AsyncErrorCB
	o.AsyncErrorCB = func(conn *nats.Conn, sub *nats.Subscription, err error) {
		if isAny(err, nats.ErrPermissionViolation, nats.ErrMaxSubscriptionsExceeded) {
			l.deny(err)
		}
		if users != nil {
			users(conn, sub, err)
		}
	}
	return nil
}

func (l *link) deny(err error) {
	d, subscribing := denial{err: fmt.Errorf("%w: %w", driver.ErrRefused, err)}, false
	if match := violation.FindStringSubmatch(err.Error()); match != nil {
		d.subject, _ = strconv.Unquote(match[2])
		subscribing = match[1] == "Subscription"
	}
	if strings.HasPrefix(d.subject, l.ns.subject("roster", "")) {
		return // without announcements, members see a change at their next renewal
	}
	l.replies.deny(d)
	for listener := range l.listeners.Range {
		(*listener.(*func(denial)))(d)
	}
	if subscribing { // no answer can reach this link, even once the permission is back
		l.close()
	}
}

// onDenial has listener called for each denial, until stop is.
func (l *link) onDenial(listener func(denial)) (stop func()) {
	l.listeners.Store(&listener, nil)
	return func() { l.listeners.Delete(&listener) }
}

// unlessDenied runs op, and cuts it short with the first denial that concerns it.
func (l *link) unlessDenied(ctx context.Context, concerns func(subject string) bool, op func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer l.onDenial(func(d denial) {
		if concerns(d.subject) {
			cancel(d.err)
		}
	})()
	err := op(ctx)
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, driver.ErrRefused) {
		return cause
	}
	return err
}

// forQueue is unlessDenied for the subjects of a queue.
func (l *link) forQueue(ctx context.Context, q *driver.Queue, op func(context.Context) error) error {
	return l.unlessDenied(ctx, func(subject string) bool { return l.ns.usedBy(q, subject) }, op)
}

// explain names the likely cause of a timeout. The denial may have been another call's.
func (l *link) explain(err error) error {
	if denial := l.conn.LastError(); errors.Is(denial, nats.ErrPermissionViolation) && isAny(err, context.DeadlineExceeded, errNoAnswer) {
		return fmt.Errorf("%w, after: %w", err, denial)
	}
	return err
}
