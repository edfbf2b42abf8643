package sqldb

import (
	"errors"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
)

func TestOutboxDeliversOnlyWhatCommits(t *testing.T) {
	onBoth(t, func(s *site) {
		db := s.open()
		c := s.consumer(s.open(), plainQueue)
		undone := s.begin()
		s.publish(InTx(s.ctx, undone), db, "undone")
		require.NoError(s, undone.Rollback())

		tx := s.begin()
		s.publish(InTx(s.ctx, tx), db, "a", "b")
		unrouted := driver.Message{Topic: "other", Mandatory: true}
		require.ErrorIs(s, db.Publish(InTx(s.ctx, tx), append(messages("refused"), unrouted)), driver.ErrNoQueue)
		require.NoError(s, tx.Commit())
		s.expect(c, "a", "b")

		assert.Error(s, db.Publish(InTx(s.ctx, tx), messages("late")))
		assert.ErrorContains(s, db.Publish(InTx(s.ctx, nil), messages("none")), "nil transaction")
		s.publish(s.ctx, db, "c")
		s.expect(c, "c")
	})
}

func TestATransactionOnAnotherDatabaseIsNamed(t *testing.T) {
	onBoth(t, func(s *site) {
		const advice = "the transaction must be on the driver's database"
		db, other := s.open(), newSite(s.T, sqliteURL(s))
		s.consumer(db, plainQueue)
		ctx := InTx(s.ctx, other.begin())
		assert.ErrorContains(s, db.Publish(ctx, messages("a")), advice)
		assert.ErrorContains(s, db.Forget(ctx, []driver.Letter{{Ref: "R"}}), advice)

		ended := s.begin()
		require.NoError(s, ended.Rollback())
		err := db.Publish(InTx(s.ctx, ended), messages("b"))
		require.Error(s, err)
		assert.NotContains(s, err.Error(), advice)
	})
}

func TestATransactionOnAnotherPostgresDatabaseIsNamed(t *testing.T) {
	s := newSite(t, postgresURL(t))
	db := s.open()
	s.consumer(db, plainQueue)
	other, err := url.Parse(s.url)
	require.NoError(t, err)
	other.Path = "template1"
	tx := newSite(t, other.String()).begin()
	assert.ErrorContains(t, db.Publish(InTx(s.ctx, tx), messages("a")), "the transaction must be on the driver's database")
}

func TestABusOnNoDatabaseRefusesTheTransaction(t *testing.T) {
	s, m, got := newSite(t, sqliteURL(t)), mq.NewMQ(), make(chan int, 1)
	_, err := m.Subscribe("t", func(n int) { got <- n })
	require.NoError(t, err)
	require.ErrorIs(t, mq.Topic[int]("t").Publish(InTx(s.ctx, s.begin()), m, 1), errors.ErrUnsupported)
	require.NoError(t, m.Shutdown(s.ctx))
	assert.Empty(t, got)
}

func TestNoPublishOvertakesACommittedOutbox(t *testing.T) {
	onBoth(t, func(s *site) {
		db, ids := s.open(), numbered(chore+10) // more than one commit promotes
		c := s.consumer(db, plainQueue)
		tx := s.begin()
		s.publish(InTx(s.ctx, tx), db, ids...)
		require.NoError(s, tx.Commit())
		s.publish(s.ctx, db, "x")
		s.publish(s.ctx, db, "y")
		s.expect(c, append(ids, "x", "y")...)
	})
}

func TestTransactionsThatCommitOutOfOrderSkipNothing(t *testing.T) {
	s := newSite(t, postgresURL(t))
	db := s.open()
	c := s.consumer(db, plainQueue)
	slow, quick := s.begin(), s.begin()
	s.publish(InTx(s.ctx, slow), db, "slow")
	s.publish(InTx(s.ctx, quick), db, "quick")
	s.publish(s.ctx, db, "direct")
	s.expect(c, "direct")
	require.NoError(t, quick.Commit())
	s.expect(c, "quick")
	require.NoError(t, slow.Commit())
	s.expect(c, "slow")
}

func TestOutboxHeedsNeitherSnapshotNorSearchPath(t *testing.T) {
	s := newSite(t, postgresURL(t))
	db, tx := s.open(), s.begin()
	_, err := tx.Exec(`SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL search_path = ''; SELECT 1`)
	require.NoError(t, err)
	c := s.consumer(db, plainQueue)
	s.publish(InTx(s.ctx, tx), db, "a")
	require.NoError(t, tx.Commit())
	s.expect(c, "a")
}

func TestOutboxRowsOfADeletedQueueAreDropped(t *testing.T) {
	s := newSite(t, postgresURL(t))
	db, tx := s.open(), s.begin()
	s.consumer(db, plainQueue)
	s.publish(InTx(s.ctx, tx), db, "orphan")
	require.NoError(t, db.Delete(s.ctx, "q"))
	require.NoError(t, tx.Commit())
	s.publish(s.ctx, db, "unrouted")
	assert.Zero(t, s.rows(db, `{messages}`)+s.rows(db, `{pending}`))
}

func TestARedriveThatRollsBackKeepsItsLetter(t *testing.T) {
	onBoth(t, func(s *site) {
		db := s.open()
		m := mq.NewMQ(mq.WithDriver(db))
		defer m.Close()
		require.NoError(s, m.DeclareGroup(s.ctx, "g", "t"))
		dead := driver.Message{ID: "a", Topic: "t", Queue: "g", ContentType: "application/octet-stream", Body: []byte("b")}
		require.NoError(s, db.Bury(s.ctx, driver.Letter{Message: dead, Ref: "R", Subscription: "g"}))
		letters, err := m.ListDeadLetters(s.ctx, "g", 0)
		require.NoError(s, err)

		tx := s.begin()
		require.NoError(s, m.Redrive(InTx(s.ctx, tx), letters...))
		require.NoError(s, tx.Rollback())
		assert.Equal(s, 1, s.rows(db, `{letters}`))
		assert.Zero(s, s.rows(db, `{messages}`)+s.rows(db, `{pending}`))
	})
}
