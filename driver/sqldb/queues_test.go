package sqldb

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/testenv"
)

const oddText = "'\"; --$1?{messages}\x00\xff"

var unorderedQueue = driver.Queue{Name: "u", Patterns: []string{"t"}, Partitions: 1, Unordered: true}

func TestQueuesCountsWhatIsUnacknowledged(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db := s.open()
		s.consumer(db, driver.Queue{Name: oddText, Patterns: []string{"", oddText}, Partitions: 64, Private: true})
		ordered, unordered := s.consumer(db, plainQueue), s.consumer(db, unorderedQueue)
		require.NoError(s, db.Publish(s.ctx, append(messages("a", "b", "c"), driver.Message{Topic: "t", Due: time.Now().Add(time.Hour)})))
		require.NoError(s, ordered.Ack(s.ctx, s.expect(ordered, "a", "b")[1:]))
		require.NoError(s, unordered.Ack(s.ctx, s.expect(unordered, "a", "b", "c")[1:]))

		all, err := s.open().Queues(s.ctx)
		require.NoError(s, err)
		assert.Equal(s, []QueueInfo{
			{Name: oddText, Patterns: []string{"", oddText}, Partitions: 64, Private: true},
			{Name: "q", Patterns: []string{"t"}, Partitions: 1, Messages: 3},
			{Name: "u", Patterns: []string{"t"}, Partitions: 1, Unordered: true, Messages: 2},
		}, all)
		some, err := db.Queues(s.ctx, "u", "missing")
		require.NoError(s, err)
		assert.Equal(s, all[2:], some)
		assert.Equal(s, []int{3, 2}, []int{s.rows(db, `{messages}`), s.rows(db, `{pending}`)}, "settled rows are gone")
	})
}

func TestDeleteLeavesNoRow(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db := s.open()
		c := s.consumer(db, plainQueue)
		require.NoError(s, db.Publish(s.ctx, append(messages(numbered(2*maxRowsPerCommit+1)...), driver.Message{Topic: "t", Due: time.Now().Add(time.Hour)})))
		receipts := s.expect(c, "0")
		require.NoError(s, s.open().Delete(s.ctx, "q"))
		for _, table := range []string{`{messages}`, `{pending}`, `{queues}`, `{consumers}`} {
			assert.Zero(s, s.rows(db, table), table)
		}
		assert.ErrorIs(s, c.Ack(s.ctx, receipts), driver.ErrNoQueue)
		_, err := c.Receive(s.ctx, 1)
		assert.ErrorIs(s, err, driver.ErrNoQueue)
	})
}

// A failover between Delete's commits can give the id to a queue that is in use.
func TestDeletePurgesOnlyAQueueThatIsDeleted(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db := s.open()
		s.consumer(db, plainQueue)
		s.publish(s.ctx, db, numbered(maxRowsPerCommit+1)...)
		revive := &change{apply: func(tx *commit) error { return tx.do(`UPDATE {queues} SET name = $1`, blob("other")) }}
		errs := s.together(db, func() error { return db.Delete(s.ctx, "q") }, func() error { return db.write(s.ctx, revive) })
		assert.Equal(s, make([]error, 2), errs)
		assert.Equal(s, 1, s.rows(db, `{messages}`))
	})
}

func TestWhatADeadProcessHeldIsFreed(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		dead := s.open()
		s.consumer(dead, driver.Queue{Name: "private", Patterns: []string{"#"}, Partitions: 1, Private: true})
		c := s.consumer(dead, unorderedQueue)
		s.publish(s.ctx, dead, "a", "b", "c")
		receipts := s.expect(c, "a", "b")
		s.exec(dead, `UPDATE {consumers} SET expires = 0`)

		db := s.open()
		s.expect(s.consumer(db, unorderedQueue), "a", "b", "c")
		assert.ErrorIs(s, c.Ack(s.ctx, receipts), errLost)
		assert.Equal(s, []int{1, 3}, []int{s.rows(db, `{queues}`), s.rows(db, `{messages}`)})
	})
}

var privateQueue = driver.Queue{Name: "private", Patterns: []string{"t"}, Partitions: 1, Private: true}

func TestAPrivateQueueThatWasSweptFailsItsConsumer(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		frozen := s.open()
		c := s.consumer(frozen, privateQueue)
		s.exec(frozen, `UPDATE {consumers} SET expires = 0`)
		s.publish(s.ctx, s.open(), "missed")

		_, err := c.Receive(s.ctx, 1)
		assert.ErrorContains(s, err, "missed messages")
		_, err = c.Renew(s.ctx)
		assert.ErrorContains(s, err, "missed messages")
	})
}

func TestAPrivateQueueOutlivesTheLeaseOfItsLastConsumer(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db := s.open()
		s.consumer(db, privateQueue) // and it cannot reach the database to close
		s.exec(db, `UPDATE {consumers} SET expires = 0`)
		c := s.consumer(db, privateQueue)
		s.publish(s.ctx, s.open(), "a")
		s.expect(c, "a")
	})
}

func TestAClaimOutlivesItsReceive(t *testing.T) {
	s := newSandbox(t, sqliteURL(t))
	db, tx := s.open(), s.begin()
	c := s.consumer(db, unorderedQueue)
	s.publish(s.ctx, db, "a", "b", "c")
	s.publish(InTx(s.ctx, tx), db, "d") // locks the file

	ctx, cancel := context.WithTimeout(s.ctx, 100*time.Millisecond)
	defer cancel()
	_, err := c.Receive(ctx, 3)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, tx.Commit())
	s.expect(c, "a")
	s.expect(c, "b", "c", "d")
}

func TestAStuckPartitionStaysAndIsServed(t *testing.T) {
	s := newSandbox(t, sqliteURL(t))
	db, q := s.open(), driver.Queue{Name: "q", Patterns: []string{"t"}, Partitions: 2}
	ids := []string{"a", "d"}
	require.NotEqual(t, messages(ids...)[0].Shard()%2, messages(ids...)[1].Shard()%2)
	holder, newcomer := s.consumer(db, q), s.consumer(db, q)
	s.publish(s.ctx, db, ids...)
	_, stuck := s.receive(holder, 2)

	idle := func(c driver.Consumer) {
		ctx, cancel := context.WithTimeout(s.ctx, 3*reviewInterval)
		defer cancel()
		_, err := c.Receive(ctx, 1)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	idle(newcomer)
	idle(holder) // begins to drain one
	s.publish(s.ctx, db, ids...)
	_, more := s.receive(holder, 2)

	require.NoError(t, holder.Ack(s.ctx, append(stuck, more...)))
	idle(holder)
	s.publish(s.ctx, db, ids...)
	mine, _ := s.receive(holder, 1)
	theirs, _ := s.receive(newcomer, 1)
	assert.ElementsMatch(t, ids, append(mine, theirs...))
}

func TestADelayIsHeldInTheDatabase(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db, due := s.open(), time.Now().Add(300*time.Millisecond)
		require.NoError(s, s.consumer(db, plainQueue).Close(s.ctx))
		require.NoError(s, db.Publish(s.ctx, []driver.Message{
			{ID: "later", Topic: "t", Due: due.Add(time.Millisecond)}, {ID: "soon", Topic: "t", Due: due}, {ID: "now", Topic: "t"},
		}))
		require.NoError(s, db.Close())
		s.expect(s.consumer(s.open(), plainQueue), "now", "soon", "later")
		assert.False(s, time.Now().Before(due))
	})
}

func TestADamagedRowIsNamed(t *testing.T) {
	s := newSandbox(t, sqliteURL(t))
	db := s.open()
	c := s.consumer(db, plainQueue)
	s.publish(s.ctx, db, "a")
	s.exec(db, `UPDATE {messages} SET record = x'ff'`)
	_, err := c.Receive(s.ctx, 1)
	assert.ErrorContains(t, err, "seq 1: the stored value is damaged")
}

// Any step of a plan that reads a whole table of messages would slow down as that fills.
func TestNoStatementScansTheMessages(t *testing.T) {
	s := newSandbox(t, sqliteURL(t))
	db := s.open()
	for _, q := range []driver.Queue{unorderedQueue, {Name: "p", Patterns: []string{"t"}, Partitions: 8}} {
		c := s.consumer(db, q)
		require.NoError(t, db.Publish(s.ctx, []driver.Message{{Topic: "t", Due: time.Now().Add(50 * time.Millisecond)}}))
		_, receipts := s.receive(c, 1)
		require.NoError(t, c.Ack(s.ctx, receipts))
		require.NoError(t, c.Close(s.ctx))
		require.NoError(t, db.Delete(s.ctx, q.Name))
	}
	var steps []string
	require.NoError(t, db.writer.use(s.ctx, func(writes *statements) error {
		for _, on := range []*statements{writes, db.reads} {
			for text := range on.prepared.Range {
				if query := text.(string); strings.Contains(query, "FROM {messages}") || strings.Contains(query, "FROM {pending}") {
					steps = append(steps, s.plan(db, query)...)
				}
			}
		}
		return nil
	}))
	require.Greater(t, len(steps), 20)
	for _, step := range steps {
		assert.NotRegexp(t, `^SCAN (p\b|\w+_(messages|pending))`, step)
	}
}

func (s *sandbox) plan(db *DB, query string) (steps []string) {
	var step string
	rows, err := db.pool.Query(`EXPLAIN QUERY PLAN `+db.dialect.macros.Replace(query), slices.Repeat([]any{1}, 5)...)
	assert.NoError(s, result{rows, err}.each(func() error { steps = append(steps, step); return nil }, new(int), new(int), new(int), &step))
	return steps
}

func TestCatalogue(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db := s.open()
		did := func(done bool, err error) bool { require.NoError(s, err); return done }
		for _, entry := range [][2]string{{oddText, "replaced"}, {oddText, oddText}, {"", ""}, {"gone", "soon"}} {
			require.NoError(s, db.SetEntry(s.ctx, entry[0], entry[1]))
		}
		assert.True(s, did(db.DeleteEntry(s.ctx, "gone")))
		assert.False(s, did(db.DeleteEntry(s.ctx, "gone")))
		assert.ErrorContains(s, db.SetEntry(s.ctx, strings.Repeat("n", maxEntryName+1), ""), "at most 1024 bytes")

		entries, err := s.open().Entries(s.ctx)
		require.NoError(s, err)
		assert.Equal(s, map[string]string{oddText: oddText, "": ""}, entries)
	})
}

// A claim is sized by the first messages that wait, and those may go to a rival.
func TestAClaimOfOtherMessagesThanItSawIsBoundedInBytes(t *testing.T) {
	const small, large, size = 12, 12, 1 << 20
	s := newSandbox(t, testenv.Postgres(t))
	db, rival := s.open(), s.begin()
	c, msgs := s.consumer(db, unorderedQueue), messages(numbered(small+large)...)
	for i := small; i < len(msgs); i++ {
		msgs[i].Body = make([]byte, size)
	}
	require.NoError(t, db.Publish(s.ctx, msgs))
	_, err := rival.Exec(db.dialect.macros.Replace(`SELECT FROM {messages} ORDER BY seq LIMIT $1 FOR UPDATE`), small)
	require.NoError(t, err)

	got, err := c.Receive(s.ctx, small)
	require.NoError(t, err)
	require.Equal(t, fetchBytes/size, len(got)) //nolint:testifylint // Len would print the bodies
	s.expect(c, numbered(small + large)[small+len(got):]...)
}
