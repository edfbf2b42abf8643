package sqldb

import (
	"context"
	"database/sql"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
)

// A step is done to the servers once, when every case has come to it or has ended.
type step struct {
	awaited sync.WaitGroup
	do      func() error
}

func newStep(cases int, do func() error) *step {
	s := new(step)
	s.awaited.Add(cases)
	s.do = sync.OnceValue(func() error { s.awaited.Wait(); return do() })
	return s
}

// enlist returns the function with which a case waits for the step.
func (s *step) enlist(t *testing.T) func() {
	arrive := sync.OnceFunc(s.awaited.Done)
	t.Cleanup(arrive)
	return func() {
		arrive()
		require.NoError(t, s.do())
	}
}

// A cluster is one case's namespace on a primary, and later on a standby that has stopped following it.
type cluster struct {
	*sandbox
	*endpoint
	primary, standby *server
	lag              func() // starts the standby, which gets nothing that is done afterwards
	promote          func()
}

func (c *cluster) failOver() {
	c.promote()
	c.point(c.standby)
	c.cut()
}

// confirm publishes until the new primary answers, since a commit on a cut connection is in doubt.
func (c *cluster) confirm(db *DB, ids ...string) {
	c.Helper()
	require.NoError(c, db.write(c.ctx, &change{apply: func(*commit) error { return nil }}))
	c.publish(c.ctx, db, ids...)
}

func TestFailover(t *testing.T) {
	t.Parallel()
	cases := map[string]func(*cluster){
		"StaleAcknowledgement":          func(c *cluster) { staleAcknowledgement(c, plainQueue) },
		"StaleAcknowledgementUnordered": func(c *cluster) { staleAcknowledgement(c, unorderedQueue) },
		"StaleAcknowledgementPooled":    pooled(func(c *cluster) { staleAcknowledgement(c, plainQueue) }),
		"ReissuedIDs":                   func(c *cluster) { reissuedIDs(c, plainQueue) },
		"ReissuedIDsUnordered":          func(c *cluster) { reissuedIDs(c, unorderedQueue) },
		"Outbox":                        outboxOnTheNewPrimary,
		"ReadOnlyNode":                  readOnlyNode,
		"ReadOnlyNodePooled":            pooled(readOnlyNode),
		"OldPrimaryStillAnswers":        oldPrimaryStillAnswers,
	}
	primary, standby := newPostgres(t), newPostgres(t)
	require.NoError(t, primary.run("start"))
	lag := newStep(len(cases), func() error { return standby.run("standby", primary.port) })
	promote := newStep(len(cases), func() error { return standby.run("promote") })
	var running sync.WaitGroup
	for name, test := range cases {
		running.Go(func() {
			ran := false
			t.Run(name, func(t *testing.T) {
				ran = true
				c := &cluster{primary: primary, standby: standby, lag: lag.enlist(t), promote: promote.enlist(t)}
				ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
				defer cancel()
				c.endpoint = newEndpoint(t, primary)
				c.sandbox = &sandbox{t, ctx, c.endpoint.url, strings.ToLower(name)}
				test(c)
			})
			if !ran { // -run has left it out
				lag.awaited.Done()
				promote.awaited.Done()
			}
		})
	}
	running.Wait()
}

func pooled(test func(*cluster)) func(*cluster) {
	return func(c *cluster) {
		c.sandbox.url = startPooler(c.T, c.endpoint.url, "4")
		test(c)
	}
}

func staleAcknowledgement(c *cluster, q driver.Queue) {
	db := c.open()
	old := c.consumer(db, q)
	c.lag()
	c.publish(c.ctx, db, numbered(100)...)
	_, stale := c.receive(old, 100)

	c.failOver()
	confirmed := numbered(200)[100:]
	c.confirm(db, confirmed...)
	_, err := old.Receive(c.ctx, 100)
	assert.ErrorIs(c, err, errLost)
	assert.ErrorIs(c, old.Ack(c.ctx, stale), errLost)
	require.NoError(c, old.Close(c.ctx))
	require.Equal(c, len(confirmed), c.rows(db, `{messages}`))
	c.expect(c.consumer(db, q), confirmed...)
}

// The standby knows neither the old queue nor its consumer, and gives their ids to others.
func reissuedIDs(c *cluster, q driver.Queue) {
	db := c.open()
	c.lag()
	old := c.consumer(db, q)
	c.publish(c.ctx, db, "lost")
	stale := c.expect(old, "lost")

	c.failOver()
	_, err := old.Renew(c.ctx)
	require.ErrorIs(c, err, errLost, "and not ErrNoQueue, which would end the subscription")
	other := c.open()
	stranger := c.consumer(other, privateQueue)
	require.Equal(c, old.(*consumer).queue.id, stranger.(*consumer).queue.id)
	c.confirm(db, "a", "b")

	got, _ := old.(*consumer).source.fetch(c.ctx, 2) // as between two reviews
	assert.Empty(c, got)
	_, err = old.Renew(c.ctx)
	assert.ErrorIs(c, err, errLost)
	assert.ErrorIs(c, old.Ack(c.ctx, stale), errLost)
	require.NoError(c, old.Close(c.ctx))
	require.Equal(c, 2, c.rows(other, `{messages}`))
	c.expect(stranger, "a", "b")
}

// The driver is still connected to the old primary, where the id of the queue means another.
func outboxOnTheNewPrimary(c *cluster) {
	db := c.open()
	c.lag()
	c.consumer(db, plainQueue)
	c.publish(c.ctx, db, "lost")

	c.promote()
	there := &sandbox{c.T, c.ctx, c.standby.url, c.namespace}
	other := there.open()
	there.consumer(other, driver.Queue{Name: "unrelated", Patterns: []string{"x"}, Partitions: 1})
	wanted, tx := there.consumer(other, plainQueue), there.begin()
	there.publish(InTx(c.ctx, tx), db, "a")
	require.NoError(c, tx.Commit())
	queues, err := other.Queues(c.ctx, "unrelated")
	require.NoError(c, err)
	require.Zero(c, queues[0].Messages)
	there.expect(wanted, "a")
}

// The endpoint leads to the standby for a while, and then back without a cut, as stale DNS does.
func readOnlyNode(c *cluster) {
	db := c.open()
	waiting := c.consumer(db, plainQueue)
	c.lag()
	c.point(c.standby)
	c.cut()
	published := make(chan error, 1)
	go func() { published <- db.write(c.ctx, &change{apply: func(*commit) error { return nil }}) }()
	require.Eventually(c, func() bool {
		cause := db.writer.stalled.Load()
		return len(published) > 0 || cause != nil && strings.Contains((*cause).Error(), "read-only")
	}, time.Minute, time.Millisecond)
	_, err := Open(c.ctx, c.sandbox.url, WithNamespace(c.namespace))
	assert.ErrorContains(c, err, "read-only")
	assert.NotErrorIs(c, err, driver.ErrRefused)

	c.point(c.primary)
	require.NoError(c, <-published)
	c.publish(c.ctx, db, "a")
	require.NoError(c, waiting.Close(c.ctx))
	next := c.consumer(db, plainQueue)
	require.NoError(c, next.Ack(c.ctx, c.expect(next, "a")))
}

// No connection is cut. Once a new one has reached the new primary, all the others must follow.
func oldPrimaryStillAnswers(c *cluster) {
	db, err := Open(c.ctx, c.sandbox.url, WithNamespace(c.namespace), WithLease(testLease))
	require.NoError(c, err)
	m, got := mq.NewMQ(mq.WithDriver(db)), make(chan string, 100)
	defer m.Close()
	_, err = m.Subscribe("t", func(text string) { got <- text }, mq.WithGroup("g"))
	require.NoError(c, err)
	handled := func(want string) {
		require.NoError(c, m.PublishContext(c.ctx, "t", want))
		require.Eventually(c, func() bool { return len(got) > 0 && <-got == want }, time.Minute, time.Millisecond)
	}
	c.lag()
	handled("before")

	c.promote()
	c.point(c.standby)
	db.pool.SetMaxOpenConns(0)
	conns := make([]*sql.Conn, maxConnections+1) // so at least one is new
	for i := range conns {
		conns[i], err = db.pool.Conn(c.ctx)
		require.NoError(c, err)
	}
	for _, conn := range conns {
		require.NoError(c, conn.Close())
	}
	handled("after")
	there := (&sandbox{c.T, c.ctx, c.standby.url, c.namespace}).open()
	require.Eventually(c, func() bool {
		queues, err := there.Queues(c.ctx)
		return err == nil && queues[0].Messages == 0
	}, time.Minute, 10*time.Millisecond)
	var port string
	require.NoError(c, db.writer.use(c.ctx, func(s *statements) error { return s.query(c.ctx, `SHOW port`).into(&port) }))
	assert.Equal(c, c.standby.port, port)
}
