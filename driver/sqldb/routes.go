package sqldb

import (
	"context"
	"fmt"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/matcher"
)

// routes is a copy of the queues, which is true for as long as {state} has its topology.
type routes struct {
	topology  int64
	epoch     int64 // in which they were read
	byName    map[string]*queue
	byPattern *matcher.Trie[*queue]
}

// currentRoutes is for callers outside the writer.
func (db *DB) currentRoutes(ctx context.Context) (*routes, error) {
	topology, err := db.check(ctx)
	if err != nil {
		return nil, err
	}
	return db.routesAt(ctx, db.reads, topology)
}

// routesAt returns the routes of a topology that on has just seen, or newer ones.
func (db *DB) routesAt(ctx context.Context, on querier, topology int64) (*routes, error) {
	if r := db.routes.Load(); r != nil && r.topology == topology {
		return r, nil
	}
	return db.loadRoutes(ctx, on)
}

// loadRoutes keeps the routes under the topology that came with their rows. An older one may come
// back after a failover, and must not stand for queues that it never had.
func (db *DB) loadRoutes(ctx context.Context, on querier) (*routes, error) {
	queues, err := loadQueues(ctx, on, `name IS NOT NULL`)
	if err != nil {
		return nil, err
	}
	r := &routes{byName: make(map[string]*queue, len(queues)), byPattern: matcher.New[*queue]()}
	for _, q := range queues {
		r.byName[q.Name] = q
		for _, pattern := range q.Patterns {
			r.byPattern.Add(pattern, q)
		}
	}
	if len(queues) == 0 {
		db.routes.Store(nil)
	} else {
		r.topology, r.epoch = queues[0].topology, queues[0].epoch
		db.routes.Store(r)
	}
	return r, nil
}

// check refuses all the messages if one lacks a queue that it must have.
func (r *routes) check(envelopes []envelope) error {
	for i := range envelopes {
		switch e := &envelopes[i]; {
		case e.queue != "" && r.byName[e.queue] == nil:
			return refusal{fmt.Errorf("%w: %q", driver.ErrNoQueue, e.queue)}
		case e.mandatory && len(r.targets(e, nil)) == 0:
			return refusal{fmt.Errorf("%w for the topic %q", driver.ErrNoQueue, e.topic)}
		}
	}
	return nil
}

// route calls add with a row for each queue that takes each message. They must have passed check.
func (r *routes) route(envelopes []envelope, add func(row)) {
	targets := make([]*queue, 0, 8)
	for i := range envelopes {
		e := &envelopes[i]
		targets = r.targets(e, targets[:0])
		for _, q := range targets {
			add(row{queue: q.id, lane: int64(e.shard % q.Partitions), due: e.due, record: e.record})
		}
	}
}

func (r *routes) targets(e *envelope, dst []*queue) []*queue {
	if e.queue != "" {
		return append(dst, r.byName[e.queue])
	}
	return r.byPattern.Match(e.topic, dst)
}
