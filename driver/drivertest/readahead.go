package drivertest

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
)

// This file checks that what a consumer reads ahead of the bus is bounded in bytes.

const (
	readAheadBound   = 32 << 20
	readAheadBacklog = 48 << 20
	readAheadWanted  = 5 << 20 // what the case asks the consumer for

	controlBytes  = 4 << 20 // what the control queue moves in one pass
	controlPasses = 3
	controlPause  = 100 * time.Millisecond // after a pass, which may have kept the consumer from running
)

func readAheadOfBodies(w *world) {
	size := min(512<<10, cmp.Or(w.MaxBody/2, 512<<10))
	boundedReadAhead(w, driver.Message{Topic: "t", Body: make([]byte, size)})
}

func readAheadOfHeaders(w *world) {
	boundedReadAhead(w, driver.Message{Topic: "t", Headers: map[string]string{"h": strings.Repeat("x", 60<<10)}})
}

func boundedReadAhead(w *world, large driver.Message) {
	assert.LessOrEqual(w, w.readAhead(large), readAheadBound, "bytes that were sent and not asked for")
}

// readAhead returns how many bytes the broker sends a consumer beyond those that it was asked for. A
// small message comes first, which says nothing of the large ones behind it.
func (w *world) readAhead(large driver.Message) int {
	url, proxy := w.proxiedURL()
	if proxy == nil {
		w.Skip("there is no connection to watch")
	}
	q := plainQueue
	q.Window = q.Capacity
	d, watched := w.driver(), w.connect(url)
	defer watched.Close()
	require.NoError(w, w.open(d, q).Close(w.ctx()))
	w.fill(d, "small")
	large.ID = "large"
	w.publishCopies(d, large, readAheadBacklog)

	c, received := w.open(watched, q), 0
	for limit := 1; received < readAheadWanted; limit = q.Window {
		got, err := c.Receive(w.ctx(), limit)
		require.NoError(w, err)
		for i := range got {
			received += got[i].Size()
		}
	}

	// A silent connection proves nothing, since the broker or this machine may just be slow. The
	// consumer has stopped only if the broker moves the like of its messages through another queue,
	// several times in a row, and meanwhile sends it not even one.
	stopRenewing := w.keepRenewing(c)
	q.Name, q.Patterns, large.Topic = "control", []string{"control"}, "control"
	for quiet := 0; quiet < controlPasses; {
		before := proxy.served.Load()
		control := w.open(d, q)
		for left := w.publishCopies(d, large, controlBytes); left > 0; {
			left -= len(w.consume(control, left))
		}
		require.NoError(w, control.Close(w.ctx()))
		time.Sleep(controlPause)
		if quiet++; proxy.served.Load()-before >= int64(large.Size()) {
			quiet = 0
		}
	}
	ahead := int(proxy.served.Load()) - received
	assert.NoError(w, stopRenewing(), "a consumer that has failed reads nothing")
	assert.NoError(w, c.Close(w.ctx()))
	return ahead
}

// publishCopies publishes about so many bytes of one message, and returns how many copies that is.
func (w *world) publishCopies(d driver.Driver, m driver.Message, bytes int) int {
	w.Helper()
	copies := slices.Repeat([]driver.Message{m}, bytes/m.Size())
	for batch := range slices.Chunk(copies, 8) {
		require.NoError(w, d.Publish(w.ctx(), batch))
	}
	return len(copies)
}
