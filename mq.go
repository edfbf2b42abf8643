package mq

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/elastic"
	"github.com/mq/mq/internal/letters"
	"github.com/mq/mq/matcher"
)

// MQ is a message bus, made by [NewMQ]. It is safe for concurrent use, by its own handlers too.
type MQ struct {
	busSettings
	publishChain Handler // nil without publish middleware
	intercepted  bool    // it has publish middleware, telemetry or a driver
	tailored     bool    // it has a codec or observers

	takesTransactions bool // its driver joins them, or it is a test's

	values      context.Context // handlers see its values; it never ends
	unwatch     func() bool     // stops watching the context of WithContext; under mu
	remote      *remote         // nil without a driver
	onSubscribe atomic.Pointer[func(name string)]

	routes  router
	hub     backlog.Hub
	letters letters.Store[*DeadLetter]
	log     logLimiter
	names   typeNames

	unrouted    atomic.Uint64
	pastSkipped atomic.Uint64 // by subscriptions that have ended
	watched     atomic.Bool   // some subscription has had WithContext

	mu    sync.Mutex // never held while a queue may give notices, which call the bus back
	named elastic.Map[string, *inbox]

	closing  atomic.Bool
	closed   chan struct{}
	closeErr error

	stopTelemetry func() // nil without telemetry
}

// busSettings is what an [Option] sets.
type busSettings struct {
	defaults          settings
	logger            *slog.Logger // nil for slog's default at the time
	syntax            matcher.Syntax
	codec             Codec
	driver            driver.Driver
	publishTimeout    time.Duration
	publishMiddleware []Middleware
	profileLabels     bool
	telemetry         telemetry // nil without otelmq
}

// NewMQ returns a bus. It panics, naming the option, if one has a senseless value.
func NewMQ(opts ...Option) *MQ {
	m := &MQ{closed: make(chan struct{})}
	m.defaults, m.publishTimeout = defaultSettings, defaultPublishTimeout
	for _, opt := range opts {
		if opt == nil {
			panic("mq: NewMQ: an option is nil")
		}
		if err := opt.configure(&m.busSettings); err != nil {
			panic(fmt.Errorf("mq: NewMQ: %w", err))
		}
	}
	m.defaults.stated, m.letters.Show, m.letters.Identify = 0, showLetter, identifyLetter
	if m.driver != nil {
		m.remote = newRemote(m)
		_, m.takesTransactions = m.driver.(driver.Transactor)
		if m.codec == nil {
			m.codec = Msgpack
		}
	}
	m.routes.trie, m.routes.cache.Syntax = matcher.New[*inbox](m.syntax), m.syntax
	if len(m.publishMiddleware) > 0 {
		var err error
		if m.publishChain, err = chain(m.publishMiddleware, m.afterMiddleware); err != nil {
			panic(fmt.Errorf("mq: NewMQ: WithPublishMiddleware: %w", err))
		}
	}
	if m.telemetry != nil {
		m.startTelemetry()
	}
	m.intercepted = m.publishChain != nil || m.telemetry != nil || m.remote != nil
	m.tailored = m.codec != nil || m.defaults.observers != nil
	m.watchContext()
	return m
}

// watchContext makes the context of WithContext the bus's own, and no subscription's.
func (m *MQ) watchContext() {
	ctx := m.defaults.ctx
	if m.values, m.defaults.ctx = context.Background(), nil; ctx == nil {
		return
	}
	m.values = context.WithoutCancel(ctx)
	closeBus := func() { _ = m.Close() } // its result is logged, and kept for the next Close
	if ended(ctx) {
		closeBus()
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unwatch = context.AfterFunc(ctx, closeBus)
}

func (m *MQ) mustBeMade() {
	if m.closed == nil {
		panic("mq: an MQ has to be made by NewMQ")
	}
}

// Wait returns once every accepted message is settled, including retries, delayed messages and what
// handlers publish meanwhile. It ignores paused subscriptions, unsubscribed pullers and groups without members.
// It fails
// if ctx ends first, or if a handler calls it, since it would wait for itself.
//
// On a driver it covers only what this process has received so far.
func (m *MQ) Wait(ctx context.Context) error {
	if m.hub.Caller(ctx) != nil {
		return errors.New("mq: Wait was called from a handler, and would wait for itself")
	}
	m.endCancelled()
	return m.hub.Wait(ctx)
}
