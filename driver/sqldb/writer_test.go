package sqldb

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/testenv"
)

// together has the calls, of one change each, arrive in order while a commit is under way.
func (s *sandbox) together(db *DB, calls ...func() error) []error {
	entered, release := make(chan struct{}), make(chan struct{})
	var running errgroup.Group
	running.Go(func() error {
		return db.write(s.ctx, &change{apply: func(*commit) error { close(entered); <-release; return nil }})
	})
	<-entered
	errs := make([]error, len(calls))
	for i, call := range calls {
		running.Go(func() error { errs[i] = call(); return nil })
		assert.Eventually(s, func() bool { return len(db.writer.changes) > i }, time.Minute, time.Millisecond)
	}
	close(release)
	require.NoError(s, running.Wait())
	return errs
}

func TestConcurrentChangesShareACommit(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db, commits := s.open(), make(map[*commit]int)
		call := func() error {
			return db.write(s.ctx, &change{apply: func(tx *commit) error { commits[tx]++; return nil }})
		}
		assert.Equal(s, make([]error, 3), s.together(db, call, call, call))
		assert.Len(s, commits, 1)
	})
}

func TestOneCallersFailureFailsNoOther(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db := s.open()
		c := s.consumer(db, plainQueue)
		publish := func(msgs ...driver.Message) func() error { return func() error { return db.Publish(s.ctx, msgs) } }
		errs := s.together(db,
			publish(messages("a")...),
			publish(append(messages("half"), driver.Message{Queue: "missing"})...),
			publish(messages("b")...),
			func() error {
				return db.write(s.ctx, &change{apply: func(tx *commit) error { return tx.do(`INSERT INTO {state} VALUES (NULL, NULL)`) }})
			},
			publish(messages("c")...),
		)
		assert.ErrorIs(s, errs[1], driver.ErrNoQueue)
		assert.ErrorContains(s, errs[3], "constraint")
		assert.Equal(s, make([]error, 3), []error{errs[0], errs[2], errs[4]})
		s.expect(c, "a", "b", "c")
		assert.Equal(s, 3, s.rows(db, `{messages}`))
	})
}

func TestRoutesChangeWithinACommit(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db := s.open()
		var c driver.Consumer
		open := func() (err error) { c, err = db.Open(s.ctx, plainQueue); return err }
		publish := func(id string) func() error { return func() error { return db.Publish(s.ctx, messages(id)) } }
		remove := func() error { return db.Delete(s.ctx, "q") }
		reopen := func() error { _, err := db.Open(s.ctx, plainQueue); return err }
		assert.Equal(s, make([]error, 7), s.together(db, publish("early"), reopen, publish("deleted"), remove, publish("between"), open, publish("kept")))
		s.expect(c, "kept")
		assert.Equal(s, 1, s.rows(db, `{messages}`))
	})
}

func TestAPublishFollowsAnotherDriversQueues(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db, other := s.open(), s.open()
		mandatory := []driver.Message{{ID: "a", Topic: "t", Mandatory: true}}
		for range 2 {
			require.ErrorIs(s, db.Publish(s.ctx, mandatory), driver.ErrNoQueue)
			c := s.consumer(other, plainQueue)
			require.NoError(s, db.Publish(s.ctx, mandatory))
			s.expect(c, "a")
			require.NoError(s, other.Delete(s.ctx, "q"))
		}
	})
}

func TestAPublishWaitsForRowsWithLowerNumbers(t *testing.T) {
	s := newSandbox(t, testenv.Postgres(t))
	slow, quick := s.open(), s.open()
	c := s.consumer(slow, plainQueue)
	s.publish(s.ctx, quick, "first")
	s.expect(c, "first")

	var overtaking errgroup.Group
	require.NoError(t, slow.write(s.ctx, &change{apply: func(tx *commit) error {
		tx.add(row{queue: c.(*consumer).queue.id, record: encodeRecord(&driver.Message{ID: "slow"})})
		err := tx.flush()
		overtaking.Go(func() error { return quick.Publish(s.ctx, messages("quick")) })
		ctx, cancel := context.WithTimeout(s.ctx, 200*time.Millisecond)
		defer cancel()
		_, early := c.Receive(ctx, 1)
		assert.ErrorIs(t, early, context.DeadlineExceeded)
		return err
	}}))
	require.NoError(t, overtaking.Wait())
	s.expect(c, "slow", "quick")
}

func TestPublishersOfManyDriversAreNeitherSkippedNorReordered(t *testing.T) {
	const publishers, each = 4, 100
	onBoth(t, func(s *sandbox) {
		c := s.consumer(s.open(), plainQueue)
		var all errgroup.Group
		want, got := make(map[string][]string), make(map[string][]string)
		for p := range publishers {
			db := s.open()
			want[fmt.Sprint(p)] = numbered(each)
			all.Go(func() error {
				for n := range each {
					if err := db.Publish(s.ctx, messages(fmt.Sprint(p, n))); err != nil {
						return err
					}
				}
				return nil
			})
		}
		ids, _ := s.receive(c, publishers*each)
		require.NoError(s, all.Wait())
		for _, id := range ids {
			p, n, _ := strings.Cut(id, " ")
			got[p] = append(got[p], n)
		}
		assert.Equal(s, want, got)
	})
}

func TestAPublishWaitsForALockedFileUntilItsContextEnds(t *testing.T) {
	s := newSandbox(t, sqliteURL(t))
	db, tx := s.open(), s.begin()
	c := s.consumer(db, plainQueue)
	s.publish(InTx(s.ctx, tx), db, "a")

	var patient errgroup.Group
	patient.Go(func() error { return db.Publish(s.ctx, messages("b")) })
	require.Eventually(t, func() bool { return db.writer.stalled.Load() != nil }, time.Minute, time.Millisecond)
	ctx, cancel := context.WithTimeout(s.ctx, time.Millisecond)
	defer cancel()
	err := db.Publish(ctx, messages("abandoned"))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "locked")

	require.NoError(t, tx.Commit())
	require.NoError(t, patient.Wait())
	s.publish(s.ctx, db, "c")
	s.expect(c, "a", "b", "c")
}

func TestAFullDatabaseRefusesAndRecovers(t *testing.T) {
	s := newSandbox(t, sqliteURL(t))
	db := s.open()
	c := s.consumer(db, plainQueue)
	s.publish(s.ctx, db, "a")
	require.NoError(t, db.writer.use(s.ctx, func(on *statements) error {
		_, err := on.exec(s.ctx, `PRAGMA max_page_count = 100`)
		return err
	}))
	assert.ErrorContains(t, db.Publish(s.ctx, []driver.Message{{Topic: "t", Body: make([]byte, 1<<20)}}), "full")
	s.publish(s.ctx, db, "b")
	s.expect(c, "a", "b")
}

func TestAnOversizedMessageRefusesItsBatch(t *testing.T) {
	s := newSandbox(t, sqliteURL(t))
	db := s.open()
	s.consumer(db, plainQueue)
	huge := driver.Message{Topic: "t", Body: make([]byte, maxMessage+1)}
	assert.ErrorIs(t, db.Publish(s.ctx, append(messages("a"), huge)), driver.ErrTooLarge)
	assert.Zero(t, s.rows(db, `{messages}`))
}
