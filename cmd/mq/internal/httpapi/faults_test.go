package httpapi

import (
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/cmd/mq/internal/service"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/sqldb"
)

// unavailable checks that a request gets a 503 while one method of the store fails.
func (r *rig) unavailable(method, line, body string) {
	r.Helper()
	r.store.failing.Store(method)
	defer r.store.failing.Store("")
	r.fails(line, body, http.StatusServiceUnavailable, "on fire")
}

func (r *rig) queues() (names []string) {
	queues, err := r.store.Queues(r.Context())
	require.NoError(r, err)
	for _, q := range queues {
		if q.Name != "serve-lock" {
			names = append(names, q.Name)
		}
	}
	return names
}

func TestALostStoreIsUnavailable(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.unavailable("Publish", "POST "+messages, `{"message":"a"}`)
		r.unavailable("Ping", "GET /health", "")
		r.unavailable("Ping", "GET "+sub+"?timeout=1s", "")
		r.unavailable("Letters", "GET "+sub+"/dead", "")
		r.ok("GET /health", "")
		r.counts(0, 0)
	})
}

func TestAFailedAckLosesNothingAndHoldsUpNoKey(t *testing.T) {
	withRig(t, func(r *rig) {
		r.ok("POST /topics", `{"name":"t","subscribers":[{"name":"s"}]}`)
		r.ok("POST "+messages+"/batch", `[{"message":"a1","key":"a"},{"message":"a2","key":"a"}]`)
		r.unavailable("Ack", "DELETE "+r.next().path(), "")
		time.Sleep(time.Second)

		again := r.next()
		assert.Equal(r, "a1", again.Message)
		r.ok("DELETE "+again.path(), "")
		assert.Equal(r, "a2", r.next().Message)
	})
}

func TestAFailedChangeChangesNothing(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.publish("a")
		r.unavailable("SetEntry", "POST /topics", `{"name":"u","subscribers":[{"name":"s"}]}`)
		r.unavailable("SetEntry", "POST /topics/t/subscribers", `[{"name":"x"}]`)
		r.unavailable("SetEntry", "DELETE "+sub, "")
		r.fails("DELETE /topics/u", "", http.StatusNotFound, "topic not found")
		r.counts(1, 0)
		assert.Equal(r, []string{"serve:t/s"}, r.queues())
	})
}

// openAnother opens a second service on the rig's database.
func (r *rig) openAnother() (*service.Service, error) {
	db, err := sqldb.Open(r.Context(), r.url)
	require.NoError(r, err)
	return service.Open(r.Context(), db, slog.New(slog.DiscardHandler))
}

func TestADatabaseHasOneServiceAtATime(t *testing.T) {
	withTopic(t, func(r *rig) {
		_, err := r.openAnother()
		require.ErrorContains(r, err, "another mq serve is using this database")
		r.publish("a")
		assert.Equal(r, "a", r.next().Message)

		time.AfterFunc(2*time.Second, func() { assert.NoError(r, r.service.Close()) })
		successor, err := r.openAnother()
		require.NoError(r, err)
		assert.NoError(r, successor.Close())
	})
}

// addGroup makes a queue with one message, as a Go program would.
func (r *rig) addGroup(name string) {
	consumer, err := r.store.Open(r.Context(), driver.Queue{Name: name, Patterns: []string{"t"}, Partitions: 1})
	require.NoError(r, err)
	require.NoError(r, consumer.Close(r.Context()))
	require.NoError(r, r.store.Publish(r.Context(), []driver.Message{{ID: "theirs", Queue: name}}))
}

func TestAStartRemovesOnlyItsOwnUnusedQueues(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.ok("POST /topics/t/subscribers", `[{"name":"former"}]`)
		r.ok("DELETE /topics/t/subscribers/former", "")
		theirs := []string{"billing", "serve:reports", "serve:t/former"}
		for _, name := range theirs {
			r.addGroup(name)
		}

		r.store.failing.Store("Delete")
		r.ok("DELETE /topics/t", "")
		require.Contains(r, r.queues(), "serve:t/s")
		r.restart()
		assert.Equal(r, theirs, r.queues())

		r.addGroup("serve:t/s")
		r.restart()
		assert.Contains(r, r.queues(), "serve:t/s")
	})
}

func TestANewSubscriberLeavesAnotherProgramsGroupAndLettersAlone(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.addGroup("serve:t/group")
		require.NoError(r, r.store.Bury(r.Context(), driver.Letter{Ref: "1", Subscription: "serve:t/letters", At: time.Now()}))
		r.fails("POST /topics/t/subscribers", `[{"name":"x"},{"name":"group"}]`, http.StatusConflict, `a group "serve:t/group"`)
		r.fails("POST /topics/t/subscribers", `[{"name":"letters"}]`, http.StatusConflict, `dead letters of "serve:t/letters"`)
		r.restart()

		assert.Equal(r, []string{"serve:t/group", "serve:t/s"}, r.queues())
		group, err := r.store.Queues(r.Context(), "serve:t/group")
		require.NoError(r, err)
		assert.EqualValues(r, 1, group[0].Messages)
		letters, err := r.store.Letters(r.Context(), "", 0)
		require.NoError(r, err)
		assert.Len(r, letters, 1)
	})
}

func TestASubscriberReplacesWhatOneOfItsNameLeftBehind(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.publish("old")
		r.store.failing.Store("Delete")
		r.ok("DELETE "+sub, "")
		r.store.failing.Store("DeleteEntry") // so the new queue is still listed as pending at the next start
		r.ok("POST /topics/t/subscribers", `[{"name":"s"}]`)
		r.publish("new")
		r.restart()
		assert.Equal(r, []string{"new"}, texts(r.read(sub)))
	})
}
