package rabbitmq

import (
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/driver"
)

// isTransient tells a failure of the network or the broker from a refusal.
func isTransient(err error) bool {
	if errors.Is(err, errInterrupted) {
		return true
	}
	if e, ok := errors.AsType[*amqp.Error](err); ok {
		if e.Server {
			// A resource error answers a publish to a queue that is just being deleted, or has lost its leader.
			return e.Code == amqp.ConnectionForced || e.Code == amqp.InternalError || e.Code == amqp.ResourceError
		}
		return e != amqp.ErrSASL && e != amqp.ErrChannelMax
	}
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, net.ErrClosed) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// refusedWith reports whether the broker has answered with one of the codes.
func refusedWith(err error, codes ...int) bool {
	e, ok := errors.AsType[*amqp.Error](err)
	return ok && e.Server && slices.Contains(codes, e.Code)
}

// transientReason matches what the broker reports with the code of a refusal, although a later try can
// succeed: a consumer timeout, a limit that other clients have used up, or a failed auth backend.
var transientReason = regexp.MustCompile(`delivery acknowledgement on channel|unknown delivery tag|connection limit|backend \S+ returned an error`)

// isPermanent reports whether the same request would be refused again, until someone changes a setting.
func isPermanent(err error) bool {
	if isTransient(err) {
		return false
	}
	if errors.Is(err, amqp.ErrSASL) || errors.Is(err, amqp.ErrChannelMax) {
		return true
	}
	return refusedWith(err, amqp.AccessRefused, amqp.ResourceLocked, amqp.PreconditionFailed, amqp.NotAllowed, amqp.NotImplemented) &&
		!transientReason.MatchString(err.Error())
}

// markPermanent wraps [driver.ErrRefused] around a permanent refusal that has no more exact name.
func markPermanent(err error) error {
	if isPermanent(err) && !errors.Is(err, driver.ErrConflict) {
		return fmt.Errorf("%w: %w", driver.ErrRefused, err)
	}
	return err
}

// isInequivalent recognises a declaration that differs from the one that made the queue or exchange.
func isInequivalent(err error) bool {
	return refusedWith(err, amqp.PreconditionFailed) && strings.Contains(err.Error(), "inequivalent arg")
}

func isNoExchange(err error) bool {
	return refusedWith(err, amqp.NotFound) && strings.Contains(err.Error(), "no exchange")
}

func orNoQueue(err error) error {
	if refusedWith(err, amqp.NotFound) {
		return driver.ErrNoQueue
	}
	return err
}
