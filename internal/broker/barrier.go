package broker

import (
	"context"
	"crypto/rand"

	"github.com/mq/mq/driver"
)

// barrierType marks a message that a feed sends to its own private queue, to learn when it has
// received all that was published before.
const barrierType = "mq.barrier"

// isBarrier tells a marker from a user's message whose type has the same name.
func (f *feed) isBarrier(msg *driver.Message) bool {
	return f.queue.Private && msg.Queue != "" && msg.Type == barrierType && len(msg.Body) == 0
}

// sendBarrier has reached called once the feed has caught up, or never will.
func (f *feed) sendBarrier(ctx context.Context, reached func()) {
	id := rand.Text()
	f.mu.Lock()
	if f.barriers == nil {
		f.barriers = make(map[string]func())
	}
	f.barriers[id] = reached
	f.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	marker := driver.Message{ID: id, Type: barrierType, ContentType: "application/octet-stream", Queue: f.queue.Name}
	if !f.running() || f.backend.driver.Publish(ctx, []driver.Message{marker}) != nil {
		f.passBarrier(id)
	}
}

func (f *feed) passBarrier(id string) {
	f.mu.Lock()
	reached := f.barriers[id]
	delete(f.barriers, id)
	f.mu.Unlock()
	if reached != nil {
		reached()
	}
}

// passBarriers gives up on all markers, whose private queue is gone.
func (f *feed) passBarriers() {
	f.mu.Lock()
	barriers := f.barriers
	f.barriers = nil
	f.mu.Unlock()
	for _, reached := range barriers {
		reached()
	}
}

// catchUp waits until the local queue has all that was published before the call.
func (f *feed) catchUp(ctx context.Context) error {
	reached := make(chan struct{})
	f.sendBarrier(ctx, func() { close(reached) })
	select {
	case <-reached:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
