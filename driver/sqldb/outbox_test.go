package sqldb

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/testenv"
)

func TestOutboxDeliversOnlyWhatCommits(t *testing.T) {
	onBoth(t, func(s *sandbox) {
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
	onBoth(t, func(s *sandbox) {
		const advice = "the transaction must be on the driver's database"
		db, other := s.open(), newSandbox(s.T, sqliteURL(s))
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
	s := newSandbox(t, testenv.Postgres(t))
	db := s.open()
	s.consumer(db, plainQueue)
	other, err := url.Parse(s.url)
	require.NoError(t, err)
	other.Path = "template1"
	tx := newSandbox(t, other.String()).begin()
	assert.ErrorContains(t, db.Publish(InTx(s.ctx, tx), messages("a")), "the transaction must be on the driver's database")
}

func TestABusOnNoDatabaseRefusesTheTransaction(t *testing.T) {
	s, m, got := newSandbox(t, sqliteURL(t)), mq.NewMQ(), make(chan int, 1)
	_, err := m.Subscribe("t", func(n int) { got <- n })
	require.NoError(t, err)
	require.ErrorIs(t, mq.Topic[int]("t").Publish(InTx(s.ctx, s.begin()), m, 1), errors.ErrUnsupported)
	require.NoError(t, m.Shutdown(s.ctx))
	assert.Empty(t, got)
}

func TestNoPublishOvertakesACommittedOutbox(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db, ids := s.open(), numbered(maxRowsPerCommit+10) // more than one commit promotes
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
	s := newSandbox(t, testenv.Postgres(t))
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

func TestTheOutboxIsInTheOrderOfItsCommits(t *testing.T) {
	s := newSandbox(t, testenv.Postgres(t))
	db, first, second := s.open(), s.begin(), s.begin()
	require.NoError(t, s.consumer(db, plainQueue).Close(s.ctx))
	s.publish(InTx(s.ctx, second), db, "c")
	s.publish(InTx(s.ctx, first), db, "a")
	s.publish(InTx(s.ctx, second), db, "d")
	s.publish(InTx(s.ctx, first), db, "b")
	require.NoError(t, db.Close()) // so that nothing promotes between the commits
	require.NoError(t, first.Commit())
	require.NoError(t, second.Commit())
	s.expect(s.consumer(s.open(), plainQueue), "a", "b", "c", "d")
}

func TestCommitsThatOverlapNeitherFailNorInterleave(t *testing.T) {
	const transactions, each = 6, 100
	s := newSandbox(t, testenv.Postgres(t))
	db := s.open()
	require.NoError(t, s.consumer(db, plainQueue).Close(s.ctx))
	var commits []func() error
	for _, id := range numbered(transactions) {
		tx := s.begin()
		_, err := tx.Exec(`SET TRANSACTION ISOLATION LEVEL SERIALIZABLE`)
		require.NoError(t, err)
		s.publish(InTx(s.ctx, tx), db, slices.Repeat([]string{id}, each)...)
		commits = append(commits, tx.Commit)
	}
	var all errgroup.Group
	for _, commit := range commits {
		all.Go(commit)
	}
	require.NoError(t, all.Wait())
	ids, _ := s.receive(s.consumer(db, plainQueue), transactions*each)
	assert.ElementsMatch(t, numbered(transactions), slices.Compact(ids))
}

// A transaction that notifies holds a lock of the whole server while it commits.
func TestACallersTransactionDoesNotNotify(t *testing.T) {
	s := newSandbox(t, testenv.Postgres(t))
	db, tx := s.open(), s.begin()
	s.consumer(db, plainQueue)
	listener, err := pgx.Connect(s.ctx, s.url)
	require.NoError(t, err)
	defer listener.Close(s.ctx)
	_, channel, _ := strings.Cut(db.dialect.notify, "'")
	channel, _, _ = strings.Cut(channel, "'")
	_, err = listener.Exec(s.ctx, "LISTEN "+channel)
	require.NoError(t, err)

	s.publish(InTx(s.ctx, tx), db, "a")
	require.NoError(t, tx.Commit())
	first, err := listener.WaitForNotification(s.ctx)
	require.NoError(t, err)
	assert.Equal(t, db.origin+" 1", first.Payload, "the driver has promoted the row, though it has no consumer")
}

func TestTheOutboxOfAProcessThatHasEndedIsDelivered(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db, tx := s.open(), s.begin()
		c := s.consumer(s.open(), plainQueue)
		s.publish(s.ctx, db, "a")
		s.expect(c, "a")
		s.publish(InTx(s.ctx, tx), db, "b")
		require.NoError(s, db.Close())
		require.NoError(s, tx.Commit())
		s.expect(c, "b")
	})
}

func TestTheOutboxNeedsOnlyThreePermissions(t *testing.T) {
	s := newSandbox(t, testenv.Postgres(t))
	db := s.open()
	c, tx := s.consumer(db, plainQueue), s.asRole(db, `SELECT ON {state}, {queues}`, `INSERT ON {pending}`).begin()
	s.publish(InTx(s.ctx, tx), db, "a")
	require.NoError(t, tx.Commit())
	s.expect(c, "a")
}

func TestOutboxHeedsNeitherSnapshotNorSearchPath(t *testing.T) {
	s := newSandbox(t, testenv.Postgres(t))
	db, tx := s.open(), s.begin()
	_, err := tx.Exec(`SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL search_path = ''; SELECT 1`)
	require.NoError(t, err)
	c := s.consumer(db, plainQueue)
	s.publish(InTx(s.ctx, tx), db, "a")
	require.NoError(t, tx.Commit())
	s.expect(c, "a")
}

func TestOutboxRowsOfADeletedQueueAreDropped(t *testing.T) {
	s := newSandbox(t, testenv.Postgres(t))
	db, tx := s.open(), s.begin()
	s.consumer(db, plainQueue)
	s.publish(InTx(s.ctx, tx), db, "orphan")
	require.NoError(t, db.Delete(s.ctx, "q"))
	require.NoError(t, tx.Commit())
	s.publish(s.ctx, db, "unrouted")
	assert.Zero(t, s.rows(db, `{messages}`)+s.rows(db, `{pending}`))
}

func TestARedriveThatRollsBackKeepsItsLetter(t *testing.T) {
	onBoth(t, func(s *sandbox) {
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
