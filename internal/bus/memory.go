package bus

import (
	"context"
	"fmt"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/message"
)

// memory is the Backend whose only store is the bindings' own queues. Its methods for dead letters are in
// deadletter.go and redrive.go.
type memory struct{ bus *Bus }

func (m memory) Publish(ctx context.Context, msgs []message.Message[any]) error {
	if len(msgs) == 1 {
		return m.bus.routeAndSend(ctx, &msgs[0].Meta, msgs[0].Value)
	}
	return m.bus.sendAll(ctx, msgs)
}

func (m memory) Subscribe(s *Subscription, patterns []string) error {
	return m.bus.Register(s, patterns)
}

func (memory) DeleteGroup(_ context.Context, name string, local *Binding) error {
	if local == nil {
		return fmt.Errorf("%w: there is no group %q", errs.ErrNoRoute, name)
	}
	return nil
}

func (memory) Published(local uint64) uint64                           { return local }
func (memory) QueueConfig(cfg *Settings) *backlog.Config               { return &cfg.Queue }
func (memory) Retire(b *Binding)                                       { b.Retire() }
func (memory) Unbind(*Binding)                                         {}
func (memory) DeclareGroup(context.Context, []string, *Settings) error { return nil }
func (m memory) Drain(ctx context.Context) error                       { return m.bus.Scheduler.Wait(ctx) }
func (memory) KeepsBacklog(*Binding) bool                              { return false }
func (memory) Close() error                                            { return nil }
