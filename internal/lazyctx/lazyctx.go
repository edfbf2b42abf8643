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

// A Timeout is a context as from [context.WithTimeout], except that one which is first looked at
// after its deadline blames that, even if its parent ended sooner.
type Timeout struct {
	parent   context.Context
	deadline time.Time
	core     Core
	inTime   atomic.Bool // Cancel came before any other end, and before the core was made
}

// WithTimeout returns a context that ends after d, with its parent, or by Cancel.
func WithTimeout(parent context.Context, d time.Duration) *Timeout {
	return &Timeout{parent: parent, deadline: time.Now().Add(d)}
}

// Cancel ends the context.
func (t *Timeout) Cancel() {
	if t.dormant() {
		t.inTime.Store(true)
	} else {
		t.core.Get(t.build) // while the reason is still known
	}
	t.core.Cancel()
}

// dormant reports whether the context is alive and has no core.
func (t *Timeout) dormant() bool {
	return t.core.made.Load() == nil && !t.core.cancelled.Load() && t.parent.Err() == nil && time.Until(t.deadline) > 0
}

func (t *Timeout) build() (context.Context, context.CancelFunc) {
	switch {
	case t.inTime.Load():
		return context.WithCancel(context.WithoutCancel(t.parent))
	case time.Until(t.deadline) <= 0:
		return context.WithDeadline(context.WithoutCancel(t.parent), t.deadline)
	}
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
	if t.dormant() {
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
