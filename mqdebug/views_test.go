package mqdebug

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/memdriver"
)

func (f *fixture) names(query string) []string {
	return each(get[subscriptionsView](f, "json&"+query).Subscriptions, func(s subscription) string { return s.Name })
}

func TestFiguresAndRates(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		f.subscribe("worker", "jobs.*", func(n int) error { return []func(any) error{acknowledge, retryLater, reject}[n](n) })
		assert.Nil(t, get[subscriptionsView](f, "json").Total.Rates, "there is nothing to compare with yet")

		for _, n := range []int{0, 0, 0, 0, 1, 1, 2} {
			f.publish("jobs.new", n)
		}
		time.Sleep(time.Second)
		view := get[subscriptionsView](f, "json")
		require.Len(t, view.Subscriptions, 1)
		s := view.Subscriptions[0]
		assert.Equal(t, []any{"worker", []string{"jobs.*"}, 2, 2, uint64(1)}, []any{s.Name, s.Patterns, s.Depth, s.Delayed, s.DeadLettered})
		assert.Equal(t, &rates{Accepted: 3.5, Acknowledged: 2, Failed: 1.5}, s.Rates)
		assert.Equal(t, s.figures, view.Total)
		assert.Equal(t, &rates{}, get[subscriptionsView](f, "json").Total.Rates)
	})
}

func TestViewersShareASample(t *testing.T) {
	inMemory(t, func(t *testing.T, f *fixture) {
		assert.Zero(t, get[subscriptionsView](f, "json").Count)
		f.subscribe("worker", "jobs", acknowledge)
		assert.Zero(t, decode[subscriptionsView](t, f.send(httptest.NewRequest(http.MethodGet, "/?json", nil))).Count)
		assert.Equal(t, 1, get[subscriptionsView](f, "json").Count)
	})
}

func TestANewHolderOfANameHasNoRateYet(t *testing.T) {
	inMemory(t, func(t *testing.T, f *fixture) {
		f.subscribe("worker", "jobs", acknowledge)
		f.publish("jobs", 1)
		get[subscriptionsView](f, "json")
		require.NoError(t, f.DeleteGroup(t.Context(), "worker"))
		f.subscribe("worker", "jobs", acknowledge)
		assert.Nil(t, get[subscriptionsView](f, "json").Subscriptions[0].Rates)
	})
}

func TestSortFilterAndPages(t *testing.T) {
	inMemory(t, func(t *testing.T, f *fixture) {
		for i := range 5000 {
			f.subscribe(fmt.Sprint("room-", i), fmt.Sprint("rooms.", i), acknowledge)
		}
		f.subscribe("paused", "deep", acknowledge).Pause()
		f.subscribe("broken", "dead", reject)
		f.subscribe("flaky", "flaky", retryLater)
		publishSome := func() {
			for _, topic := range []string{"deep", "deep", "dead", "flaky", "flaky", "deep", "rooms.77"} {
				f.publish(topic, 1)
			}
		}
		publishSome()
		assert.Equal(t, []string{"broken", "flaky", "paused", "room-0"}, f.names("")[:4])
		for order, want := range map[string]string{"name": "broken", "depth": "paused", "rate": "room-77", "failures": "flaky", "dead": "broken"} {
			publishSome()
			assert.Equal(t, want, f.names("sort=" + order)[0], order)
		}
		assert.Len(t, f.names(""), pageSize)
		assert.Equal(t, []string{"room-4998", "room-4999"}, f.names("offset=5001"))
		assert.Empty(t, f.names("offset=9223372036854775807"))
		assert.Equal(t, []string{"room-4321"}, f.names("filter=ROOM-4321"))
		assert.Equal(t, []string{"paused"}, f.names("filter=deep"))
	})
}

func TestMatchingSubscriptions(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		f.subscribe("paid", "orders.*.paid", func(time.Time) {})
		f.subscribe("users", "users.#", acknowledge)
		f.subscribe("picky", "orders.#", func(int) {}, mq.WithFilter(func(mq.Meta) bool { return false }))
		assert.Equal(t, matchesView{2, []match{
			{"paid", []string{"orders.*.paid"}, "time.Time", false},
			{"picky", []string{"orders.#"}, "int", true},
		}}, get[matchesView](f, "json=takers&topic=orders.eu.paid"))
		assert.JSONEq(t, `{"count": 0, "takers": []}`, f.request(http.MethodGet, "json=takers&topic=other").Body.String())

		for i := range 30 {
			f.subscribe(fmt.Sprint(i), "#", acknowledge)
		}
		view := get[matchesView](f, "json=takers&topic=other")
		assert.Equal(t, []int{30, pageSize}, []int{view.Count, len(view.Matches)})
	})
}

func TestRetriesSayWhichKeyAndWhy(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		f.subscribe("slow", "jobs", retryLater)
		f.subscribe("hung", "jobs", func(ctx context.Context, msg mq.Message[int]) error {
			if msg.Attempt == 3 {
				<-ctx.Done()
			}
			return fmt.Errorf("attempt %d", msg.Attempt)
		})
		due := time.Now().Add(time.Hour).UTC()
		f.publish("jobs", 1, mq.WithKey("ana"), mq.WithID("first"))
		f.publish("jobs", 2, mq.WithKey("ana"))
		f.publish("jobs", 3, mq.WithDelay(time.Hour))

		hung := retry{Subscription: "hung", ID: "first", Topic: "jobs", Key: "ana", Attempts: 2, Error: "attempt 2", InFlight: true}
		slow := retry{Subscription: "slow", ID: "first", Topic: "jobs", Key: "ana", Attempts: 1, Error: "busy", Due: due}
		assert.Equal(t, retriesView{Retries: []retry{hung, slow}}, get[retriesView](f, "json=retries"))
		assert.Equal(t, []retry{slow}, get[retriesView](f, "json=retries&subscription=slow").Retries)
	})
}

func TestManyRetriesAreSampled(t *testing.T) {
	inMemory(t, func(t *testing.T, f *fixture) {
		f.subscribe("flaky", "jobs", retryLater, mq.WithCapacity(1<<20, 1<<30))
		publish := func(n int) { require.NoError(t, mq.Topic[int]("jobs").PublishBatch(t.Context(), f.MQ, make([]int, n))) }
		publish(1000)
		view := get[retriesView](f, "json=retries")
		assert.Len(t, view.Retries, pageSize)
		assert.True(t, view.Partial)

		publish(140_000)
		assert.Len(t, get[retriesView](f, "json=retries").Retries, pageSize)
	})
}

type order struct {
	ID      int
	Address string
}

func TestLettersHideTheirContentsUnlessAsked(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		f.subscribe("worker", "jobs", func(order) { panic("no map") }, mq.WithMaxAttempts(1))
		at := time.Now().UTC()
		f.publish("jobs", order{7, "Lisbon"}, mq.WithKey("ana"), mq.WithID("o-7"), mq.WithHeader("token", "s3cret"))

		shown := f.letters("")[0]
		assert.Equal(t, `{ID: 7, Address: "Lisbon"}`, shown.Value)
		assert.Equal(t, map[string]string{"token": "s3cret"}, shown.Headers)
		if !get[subscriptionsView](f, "json").Driver { // which keeps only the error's text
			assert.Contains(t, shown.Stack, "views_test.go")
		}

		f.page = Handler(f.MQ, WithActions())
		assert.Equal(t, []letter{{
			Ref: shown.Ref, Subscription: "worker", ID: "o-7", Topic: "jobs", Key: "ana", Type: "mqdebug.order",
			Reason: "attempts exhausted", Error: "panic: no map", Attempts: 1, At: at,
		}}, f.letters(""))
	})
}

func TestALetterShowsTheStackOfAPanicThatItsHandlerPassedOn(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		passOn := func(order) error { return &mq.PanicError{Value: "no map", Stack: []byte("elsewhere.go")} }
		f.subscribe("worker", "jobs", passOn, mq.WithMaxAttempts(1))
		f.publish("jobs", order{})

		shown := f.letters("")[0]
		assert.Equal(t, "panic: no map", shown.Error)
		if !get[subscriptionsView](f, "json").Driver { // which keeps only the error's text
			assert.Equal(t, "elsewhere.go", shown.Stack)
		}
	})
}

func TestLettersComeOldestFirstAndAPageAtATime(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		f.subscribe("many", "many", reject)
		f.subscribe("one", "one", reject)
		for i := range pageSize + 1 {
			f.publish("many", i)
		}
		view := get[lettersView](f, "json=letters")
		assert.True(t, view.More)
		assert.Equal(t, []string{"0", "19"}, []string{view.Letters[0].Value, view.Letters[len(view.Letters)-1].Value})

		f.publish("one", "last")
		assert.Equal(t, []string{`"last"`}, values(f.letters("subscription=one")))
	})
}

func values(letters []letter) []string {
	return each(letters, func(l letter) string { return l.Value })
}

func TestHugeLettersAreNeitherCopiedNorDecoded(t *testing.T) {
	for name, opts := range map[string][]mq.Option{"copied": nil, "encoded": {mq.WithCodec(mq.JSON)}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, huge := newFixture(t, opts...), strings.Repeat("x", 2<<20)
				f.subscribe("worker", "jobs", func([][]byte) error { return mq.Reject(fmt.Errorf("%s", huge)) })
				f.publish("jobs", [][]byte{[]byte(huge)}, mq.WithKey(huge), mq.WithHeader(huge, huge))
				synctest.Wait()

				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				w := f.request(http.MethodGet, "json=letters")
				runtime.ReadMemStats(&after)
				assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
				assert.Less(t, w.Body.Len(), 8<<10)
				assert.Contains(t, decode[lettersView](t, w).Letters[0].Value, " bytes ")
			})
		})
	}
}

func TestASilentBrokerHoldsUpOnlyTheLetters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broker := memdriver.New(memdriver.Config{})
		f := newFixture(t, mq.WithDriver(broker.Connect()))
		f.subscribe("worker", "jobs", acknowledge)
		broker.Stop()
		defer broker.Start()

		assert.Equal(t, []string{"worker"}, f.names(""))
		w := f.request(http.MethodGet, "json=letters")
		assert.Equal(t, http.StatusServiceUnavailable, w.Code)
		assert.Contains(t, w.Body.String(), "deadline exceeded")
	})
}
