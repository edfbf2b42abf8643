package sqldb

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/testenv"
)

// asRole returns the sandbox as a new PostgreSQL role, which has the name of the namespace after "r".
func (s *sandbox) asRole(owner *DB, grants ...string) *sandbox {
	s.Helper()
	role := "r" + s.namespace
	s.exec(owner, `CREATE ROLE `+role+` LOGIN PASSWORD '`+role+`'`)
	s.Cleanup(func() {
		_, err := owner.pool.Exec(`DROP OWNED BY ` + role + `; DROP ROLE ` + role)
		assert.NoError(s, err)
	})
	for _, grant := range grants {
		s.exec(owner, `GRANT `+grant+` TO `+role)
	}
	u, err := url.Parse(s.url)
	require.NoError(s, err)
	u.User = url.UserPassword(role, role)
	return &sandbox{s.T, s.ctx, u.String(), s.namespace}
}

func TestAMissingPermissionReachesTheSubscriber(t *testing.T) {
	s := newSandbox(t, testenv.Postgres(t))
	owner := s.open()
	user := s.asRole(owner, `ALL ON {state}, {queues}, {consumers}, {messages}, {pending}`)
	db, err := Open(s.ctx, user.url, WithNamespace(s.namespace), WithLease(time.Second))
	require.NoError(t, err)
	m := mq.NewMQ(mq.WithDriver(db))
	defer m.Close()
	sub, err := m.Subscribe("t", func(int) {}, mq.WithGroup("g"))
	require.NoError(t, err)

	s.exec(owner, `REVOKE ALL ON {consumers} FROM r`+s.namespace)
	_, err = m.Subscribe("t", func(int) {}, mq.WithGroup("late"))
	require.ErrorIs(t, err, driver.ErrRefused)
	require.Eventually(t, func() bool { return sub.Err() != nil }, time.Minute, time.Millisecond)
	assert.ErrorContains(t, sub.Err(), "permission denied")
}

func TestWhatOnlyAPersonCanCureIsRefused(t *testing.T) {
	for name, change := range map[string]string{"no table": `DROP TABLE {consumers}`, "newer version": `UPDATE {state} SET version = version + 1`} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(s *sandbox) {
				db := s.open()
				c := s.consumer(db, plainQueue)
				s.exec(db, change)
				_, err := c.Renew(s.ctx)
				assert.ErrorIs(s, err, driver.ErrRefused)
				_, err = db.Open(s.ctx, plainQueue)
				assert.ErrorIs(s, err, driver.ErrRefused)
			})
		})
	}
}

func TestAUsersWordsAreNotTakenForSQLites(t *testing.T) {
	s := newSandbox(t, sqliteURL(t))
	err := s.open().Publish(s.ctx, []driver.Message{{Queue: "no such table: database is locked"}})
	require.ErrorIs(t, err, driver.ErrNoQueue)
	assert.NotErrorIs(t, err, driver.ErrRefused)
}
