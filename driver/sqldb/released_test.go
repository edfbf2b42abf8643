package sqldb

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
)

var recordAt = flag.String("record-release", "", "fill the namespace \"released\" of the empty database at this `URL`, to be kept in testdata")

type invoice struct {
	Customer string
	Number   int
}

func (invoice) MessageType() string { return "invoice" }

var (
	billing = []mq.SubscribeOption{mq.WithGroup("billing"), mq.WithPartitions(4)}
	mail    = []mq.SubscribeOption{mq.WithGroup("mail"), mq.WithUnordered()}
)

// TestRecordRelease made testdata/34c09cc.db when run at that commit, and with pg_dump --inserts
// testdata/34c09cc.sql. It ends like a crash, with its consumers' rows in place.
func TestRecordRelease(t *testing.T) {
	if *recordAt == "" {
		t.Skip("it only runs with -record-release")
	}
	s := &sandbox{t, t.Context(), *recordAt, "released"}
	m := mq.NewMQ(mq.WithDriver(s.open()))
	publish := func(v invoice, opts ...mq.PublishOption) {
		require.NoError(t, m.PublishContext(s.ctx, "invoices.sent", v, append(opts, mq.WithKey(v.Customer))...))
	}
	sub, err := m.Subscribe("invoices.*", func(invoice) error { return mq.Reject(errors.New("no such account")) }, billing...)
	require.NoError(t, err)
	letters := sub.DeadLetters()
	publish(invoice{"eve", 1})
	<-letters
	require.NoError(t, m.Close())

	db := s.open()
	m = mq.NewMQ(mq.WithDriver(db))
	require.NoError(t, cmp.Or(m.DeclareGroup(s.ctx, "mail", "invoices.*", mail...), db.SetEntry(s.ctx, "name", "value")))
	for _, customer := range []string{"ada", "bob", "cy", "dot"} {
		publish(invoice{customer, 1})
		publish(invoice{customer, 2})
	}
	other, patterns := s.open(), []string{"invoices.*"}
	s.consumer(other, driver.Queue{Name: "private", Patterns: patterns, Partitions: 1, Private: true})
	s.receive(s.consumer(other, driver.Queue{Name: "mail", Patterns: patterns, Partitions: 1, Unordered: true}), 3)
	require.NoError(t, other.Close())

	publish(invoice{"bob", 3}, mq.WithDelay(time.Hour))
	publish(invoice{"cy", 3}, mq.WithDelay(200*365*24*time.Hour))
	tx := s.begin()
	for _, n := range []int{3, 4} {
		require.NoError(t, m.PublishContext(InTx(s.ctx, tx), "invoices.sent", invoice{"ada", n}, mq.WithKey("ada")))
	}
	require.NoError(t, tx.Commit())
	// The leases and the hour are over, whatever the reader's clock says.
	s.exec(db, `UPDATE {consumers} SET expires = 1`)
	s.exec(db, fmt.Sprint(`UPDATE {pending} SET due = 1 WHERE due BETWEEN 1 AND `, time.Now().Add(time.Hour+time.Minute).UnixMilli()))
}

// restore puts in place what the release has stored. Those files must never be written again.
func (s *sandbox) restore() {
	if path, ok := strings.CutPrefix(s.url, "sqlite:"); ok {
		kept, err := os.ReadFile("testdata/34c09cc.db")
		require.NoError(s, err)
		require.NoError(s, os.WriteFile(path, kept, 0o600))
		s.namespace = "released"
		return
	}
	dump, err := os.ReadFile("testdata/34c09cc.sql")
	require.NoError(s, err)
	tx := s.begin()
	_, err = tx.Exec(strings.NewReplacer("public.", "", "released", s.namespace).Replace(string(dump)))
	require.NoError(s, err)
	require.NoError(s, tx.Commit())
}

func TestWhatTheReleaseStoredOpensWhole(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		s.restore()
		db := s.open()
		m := mq.NewMQ(mq.WithDriver(db))
		defer m.Close()
		entries, err := db.Entries(s.ctx)
		require.NoError(s, err)
		assert.Equal(s, map[string]string{"name": "value"}, entries)

		tx := s.begin()
		require.NoError(s, m.PublishContext(InTx(s.ctx, tx), "invoices.sent", invoice{"ada", 5}, mq.WithKey("ada")))
		require.NoError(s, tx.Commit())
		letters, err := m.ListDeadLetters(s.ctx, "billing", 0)
		require.NoError(s, err)
		require.Len(s, letters, 1)
		assert.ErrorContains(s, letters[0].Err, "no such account")
		require.NoError(s, m.Redrive(s.ctx, letters...))

		handled := func(count int, opts []mq.SubscribeOption) map[string][]int {
			got, all := make(chan invoice, 100), make(map[string][]int)
			_, err := m.Subscribe("invoices.*", func(v invoice) { got <- v }, opts...)
			require.NoError(s, err)
			require.Eventually(s, func() bool { return len(got) >= count }, time.Minute, time.Millisecond)
			for range len(got) {
				v := <-got
				all[v.Customer] = append(all[v.Customer], v.Number)
			}
			return all
		}
		want := map[string][]int{"ada": {1, 2, 3, 4, 5}, "bob": {1, 2, 3}, "cy": {1, 2}, "dot": {1, 2}}
		assert.Equal(s, want, handled(12, mail))
		want["eve"] = []int{1}
		assert.Equal(s, want, handled(13, billing))

		require.NoError(s, m.Close())
		queues, err := s.open().Queues(s.ctx)
		require.NoError(s, err)
		assert.Equal(s, []QueueInfo{
			{Name: "billing", Patterns: []string{"invoices.*"}, Partitions: 4, Messages: 1},
			{Name: "mail", Patterns: []string{"invoices.*"}, Partitions: 1, Unordered: true, Messages: 1},
		}, queues, "the long delay still waits, and the dead process's private queue is gone")
	})
}
