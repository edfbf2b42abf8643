package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mq/mq/internal/backoff"
)

const (
	firstPause   = 15 * time.Millisecond
	longestPause = 2 * time.Second
)

var (
	errClosed = errors.New("the driver is closed")
	// errInterrupted marks a fault that is worth another try, whatever its cause looks like.
	errInterrupted = errors.New("interrupted")
)

// retry repeats attempt, with growing pauses, while it fails for want of a connection.
func (c *client) retry(ctx context.Context, attempt func() error) error {
	var fault error
	for failures := 1; c.life.Err() == nil; failures++ {
		err := attempt()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil || !errors.Is(err, ctx.Err()) {
			fault = err
			if !isTransient(err) {
				return err
			}
		} else if fault == nil {
			return err
		}
		if c.sleep(ctx, backoff.Exponential(firstPause, longestPause, failures)) != nil && ctx.Err() != nil {
			return fmt.Errorf("%w, after: %w", ctx.Err(), fault)
		}
	}
	return errClosed
}

// sleep ends early, with an error, if ctx does or the driver is closed.
func (c *client) sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-c.life.Done():
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

type closable interface{ IsClosed() bool }

// A renewable is opened when it is first needed, and again whenever it is found closed.
type renewable[T closable] struct {
	open    func(context.Context) (T, error)
	turn    chan struct{} // held by the one caller that opens
	current atomic.Pointer[T]
}

func newRenewable[T closable](open func(context.Context) (T, error)) *renewable[T] {
	return &renewable[T]{open: open, turn: make(chan struct{}, 1)}
}

func (r *renewable[T]) get(ctx context.Context) (none T, err error) {
	if current := r.current.Load(); current != nil && !(*current).IsClosed() {
		return *current, nil
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return none, fmt.Errorf("waiting for a connection: %w", ctx.Err())
	}
	if current := r.current.Load(); current != nil && !(*current).IsClosed() {
		return *current, nil
	}
	opened, err := r.open(ctx)
	if err == nil {
		r.current.Store(&opened)
	}
	return opened, err
}

// last waits for an opening that is under way, and returns the latest that there has been.
func (r *renewable[T]) last() (latest T, made bool) {
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	if current := r.current.Load(); current != nil {
		return *current, true
	}
	return latest, false
}
