package natsjs

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/matcher"
)

func needsQueue(m driver.Message) bool { return m.Queue != "" || m.Mandatory }

// checkRoutes looks for the queues that messages need. The server cannot be asked to: it confirms a
// message that no consumer wants, and drops it. A queue that is being created or deleted has only
// some of its partitions, so it is the message's own that must exist.
func (l *link) checkRoutes(ctx context.Context, msgs []driver.Message) (err error) {
	var routes *matcher.Trie[route]
	counts := make(partitionCounts)
	for i := range msgs {
		switch m := &msgs[i]; {
		case m.Queue != "":
			partitions, err := counts.lookUp(ctx, l, m.Queue, 0)
			if err == nil {
				_, err = counts.lookUp(ctx, l, m.Queue, m.Shard()%partitions)
			}
			if err != nil {
				return err
			}
		case m.Mandatory:
			if routes == nil {
				if routes, err = l.routes(ctx); err != nil {
					return err
				}
			}
			if !slices.ContainsFunc(routes.Match(m.Topic, nil), func(r route) bool { return m.Shard()%r.of == r.partition }) {
				return fmt.Errorf("%w for the topic %q", driver.ErrNoQueue, m.Topic)
			}
		}
	}
	return nil
}

// partitionCounts remembers, for each consumer that exists, how many partitions its queue has.
type partitionCounts map[string]int

func (counts partitionCounts) lookUp(ctx context.Context, l *link, queue string, partition int) (int, error) {
	name := consumerName(tokenOf(queue), partition)
	if counts[name] == 0 {
		info, err := l.partitionInfo(ctx, queue, partition)
		if err != nil {
			return 0, err
		}
		counts[name] = max(queueSettingsIn(info).partitions, 1)
	}
	return counts[name], nil
}

// A route is one partition of so many.
type route struct{ partition, of int }

// routes returns the partitions of all queues, by their patterns.
func (l *link) routes(ctx context.Context) (*matcher.Trie[route], error) {
	stream, err := l.js.Stream(ctx, l.ns.messageStream())
	if err != nil {
		return nil, err
	}
	routes, consumers := matcher.New[route](), stream.ListConsumers(ctx)
	for info := range consumers.Info() {
		t := queueSettingsIn(info)
		partition, err := strconv.Atoi(info.Name[strings.LastIndexByte(info.Name, '_')+1:])
		if err != nil || t.partitions < 1 {
			continue // another program's
		}
		for _, pattern := range t.patternList() {
			routes.Add(pattern, route{partition, t.partitions})
		}
	}
	return routes, consumers.Err()
}
