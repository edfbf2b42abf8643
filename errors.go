package mq

import (
	"errors"
	"fmt"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/deepcopy"
	"github.com/mq/mq/internal/stackmark"
)

// These two are returned bare, so they may be compared with ==.
var (
	// ErrMQClosed says that the bus has shut down, or has begun to.
	ErrMQClosed = errors.New("mq: bus is closed")
	// ErrBadUnsubscription says that Unsubscribe has been called before.
	ErrBadUnsubscription = errors.New("mq: already unsubscribed")
)

// These are wrapped in errors that name the cause. Test for them with [errors.Is].
var (
	// ErrBadSubscription says that a handler or a subscription's options cannot be used.
	ErrBadSubscription = errors.New("mq: bad subscription")
	// ErrBadTopic says that a topic or pattern is longer than 255 bytes.
	ErrBadTopic = errors.New("mq: bad topic")
	// ErrBadValue says that a value or its options cannot be published.
	ErrBadValue = errors.New("mq: bad value")
	// ErrTooLarge says that a value is over 64 MiB, or more than 10,000 levels deep.
	ErrTooLarge = deepcopy.ErrTooLarge
	// ErrNoRoute says that no subscription takes a message that has to be taken.
	ErrNoRoute = errors.New("mq: no route")
	// ErrFull says that a backlog had no room.
	ErrFull = errors.New("mq: backlog is full")
	// ErrLeaseLost says that a pulled message is no longer the caller's to settle.
	ErrLeaseLost = backlog.ErrLeaseLost
)

// PanicError is a panic in users' code that the bus has recovered, or a call of [runtime.Goexit].
type PanicError struct {
	Value any    // given to panic; nil for Goexit
	Stack []byte // panics at one place share it, so it must not be changed
}

func newPanicError(value any) *PanicError { return &PanicError{Value: value, Stack: stackmark.Trace()} }

// Error gives the panic's value, without the stack.
func (e *PanicError) Error() string {
	if e.Value == nil {
		return "runtime.Goexit was called"
	}
	return fmt.Sprint("panic: ", e.Value)
}

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// guard runs users' code, and returns its panic as a *PanicError.
func guard(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = newPanicError(value)
		}
	}()
	return f()
}
