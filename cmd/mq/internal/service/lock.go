package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
)

const (
	// Lease is how long a store should keep the queues of a process that has died from the next.
	Lease = 5 * time.Second

	lockQueue   = "serve-lock"
	lockPattern = `\lock` // no name has this as its bus topic
	lockTimeout = 3 * Lease
	forever     = 100 * 365 * 24 * time.Hour
)

// lock keeps a second service off the store, since each would overwrite the other's catalogue. A
// queue belongs to one process at a time, so the lock is a message that is never acknowledged.
func (s *Service) lock(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	puller, err := mq.Topic[string](lockPattern).Pull(s.bus, mq.WithGroup(lockQueue), mq.WithLease(forever))
	if err != nil {
		return err
	}
	n, err := s.stored(ctx, lockQueue)
	if err == nil && n == 0 {
		err = s.store.Publish(ctx, []driver.Message{{ID: "lock", Queue: lockQueue, ContentType: "text/plain"}})
	}
	if err != nil {
		return err
	}
	defer time.AfterFunc(time.Second, func() { s.log.Info("waiting for another mq serve to let go of the database") }).Stop()
	if _, err = puller.Receive(ctx, 1); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("another mq serve is using this database, and has not let go in %v", lockTimeout)
	}
	return err
}
