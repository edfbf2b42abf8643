package sqldb

import (
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver/drivertest"
	"github.com/mq/mq/internal/testenv"
)

func TestConformanceBehindAPooler(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, harness(func(t *testing.T) drivertest.Broker {
		broker := sharedPostgres(t)
		broker.URL = startPooler(t, broker.URL, "10")
		return broker
	}))
}

// onOneSession returns a sandbox, and the application's pool, that share a single session of the server.
func onOneSession(t *testing.T) (*sandbox, *sql.DB) {
	s := newSandbox(t, testenv.Postgres(t))
	s.url = startPooler(t, s.url, "1")
	app, err := connectTo(s.url + "&default_query_exec_mode=simple_protocol")
	require.NoError(t, err)
	t.Cleanup(func() { app.Close() })
	return s, app
}

func TestAPoolersSessionIsLeftAsItWas(t *testing.T) {
	s, app := onOneSession(t)
	session := func() (state string) {
		require.NoError(t, app.QueryRow(`SELECT concat_ws(' ', pg_backend_pid(),
			(SELECT string_agg(name || '=' || setting, ' ') FROM pg_settings WHERE source = 'session'),
			(SELECT string_agg(name, ' ') FROM pg_prepared_statements),
			(SELECT string_agg(channel, ' ') FROM pg_listening_channels() channel),
			(SELECT string_agg(mode, ' ') FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()))`).Scan(&state))
		return state
	}
	before := session()
	db := s.open()
	c := s.consumer(s.open(), plainQueue)
	for _, id := range []string{"a", "b"} {
		s.publish(s.ctx, db, id)
		require.NoError(t, c.Ack(s.ctx, s.expect(c, id)))
	}
	assert.Equal(t, before, session())
}

func TestTheDriversSettingsHoldBehindAPooler(t *testing.T) {
	s, app := onOneSession(t)
	_, err := app.Exec(`SET synchronous_commit = off; SET default_transaction_isolation = serializable`)
	require.NoError(t, err)
	db := s.open()
	expect := func(on *statements) error {
		var got string
		err := on.query(s.ctx, `SELECT concat_ws(', ', current_setting('synchronous_commit'),
			current_setting('transaction_isolation'), current_setting('enable_seqscan'))`).into(&got)
		assert.Equal(t, "on, read committed, off", got)
		return err
	}
	require.NoError(t, expect(db.reads))
	require.NoError(t, db.writer.transact(s.ctx, expect))
}

func TestTheOutboxNeedsNoSecondSession(t *testing.T) {
	s, app := onOneSession(t)
	c := s.consumer(s.open(), plainQueue)
	for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelSerializable} {
		db := s.open()
		tx, err := app.BeginTx(s.ctx, &sql.TxOptions{Isolation: level})
		require.NoError(t, err)
		s.publish(InTx(s.ctx, tx), db, level.String())
		require.NoError(t, tx.Commit())
		s.expect(c, level.String())
	}
}

func TestAnotherProcessRingsTheBellBehindAPooler(t *testing.T) {
	s, _ := onOneSession(t)
	db, other := s.open(), s.open()
	c := s.consumer(db, plainQueue)
	s.publish(s.ctx, other, "first")
	s.expect(c, "first")
	c.(*consumer).receiving.Store(true) // a real Receive would take the wake-ups, and also looks without one
	for _, id := range numbered(4) {    // more than could be left ringing from before
		s.publish(s.ctx, other, id)
		select {
		case <-c.(*consumer).signal:
		case <-s.ctx.Done():
			require.Fail(t, "the consumer was not woken", id)
		}
	}
}
