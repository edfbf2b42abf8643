// Package lazyctx makes contexts that pay for a channel and a timer only if somebody waits on them.
package lazyctx

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// A Core is the cancellable part of a context, made when it is first needed.
type Core struct {
	made      atomic.Pointer[cancellable]
	cancelled atomic.Bool
}

type cancellable struct {
	context.Context
	cancel context.CancelFunc
}

// Get returns the one context that build has made.
func (c *Core) Get(build func() (context.Context, context.CancelFunc)) context.Context {
	if c.made.Load() == nil {
		ctx, cancel := build()
		if !c.made.CompareAndSwap(nil, &cancellable{ctx, cancel}) {
			cancel()
		}
	}
	made := c.made.Load()
	if c.cancelled.Load() {
		made.cancel()
	}
	return made.Context
}

// Cancel cancels the context, whenever it is made.
func (c *Core) Cancel() {
	c.cancelled.Store(true)
	if made := c.made.Load(); made != nil {
		made.cancel()
	}
}

// A Timeout is a context as from [context.WithTimeout]. If it has ended for several reasons before
// anybody asks, Err may give any of them.
type Timeout struct {
	parent   context.Context
	deadline time.Time
	core     Core
}

// WithTimeout returns a context that ends after d, with its parent, or by Cancel.
func WithTimeout(parent context.Context, d time.Duration) *Timeout {
	return &Timeout{parent: parent, deadline: time.Now().Add(d)}
}

// Cancel ends the context.
func (t *Timeout) Cancel() { t.core.Cancel() }

func (t *Timeout) build() (context.Context, context.CancelFunc) {
	return context.WithDeadline(t.parent, t.deadline)
}

// Deadline implements context.Context.
func (t *Timeout) Deadline() (time.Time, bool) {
	if sooner, ok := t.parent.Deadline(); ok && sooner.Before(t.deadline) {
		return sooner, true
	}
	return t.deadline, true
}

// Done implements context.Context.
func (t *Timeout) Done() <-chan struct{} { return t.core.Get(t.build).Done() }

// Err implements context.Context.
func (t *Timeout) Err() error {
	if t.core.made.Load() == nil && !t.core.cancelled.Load() && t.parent.Err() == nil && time.Until(t.deadline) > 0 {
		return nil
	}
	return t.core.Get(t.build).Err()
}

// Value implements context.Context. Package context finds the core through it, but only after it
// has called Done, or has had an error from Err.
func (t *Timeout) Value(key any) any {
	if made := t.core.made.Load(); made != nil {
		return made.Value(key)
	}
	return t.parent.Value(key)
}

// String keeps fmt from reading fields that other goroutines write.
func (t *Timeout) String() string { return fmt.Sprintf("%v.WithDeadline(%v)", t.parent, t.deadline) }
