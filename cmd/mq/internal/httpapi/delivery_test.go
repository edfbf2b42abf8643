package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
)

// takes returns how long f takes on the bubble's clock.
func takes(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func TestAWaitingReadWakesAtOnce(t *testing.T) {
	withTopic(t, func(r *rig) {
		time.AfterFunc(333*time.Millisecond, func() { r.ok("POST "+messages, `{"message":"a"}`) })
		assert.Equal(r, 333*time.Millisecond, takes(func() { r.next() }))
	})
}

func TestAWaitIsBounded(t *testing.T) {
	withTopic(t, func(r *rig) {
		assert.Equal(r, maxWait, takes(func() { assert.Empty(r, r.get(sub+"?timeout=24h")) }))
	})
}

func TestDrainEndsReadsAndNothingElse(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.publish("leased")
		leased := r.next()
		time.AfterFunc(time.Second, r.service.Drain)
		assert.Equal(r, time.Second, takes(func() { assert.Empty(r, r.get(sub+"?timeout=1m")) }))
		r.ok("DELETE "+leased.path(), "")
		r.publish("kept")
		assert.Empty(r, r.read(sub))
		r.counts(1, 0)
	})
}

func TestAReaderThatHasHungUpTakesNothing(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.publish("a")
		gone, hangUp := context.WithCancel(r.Context())
		hangUp()
		r.serve(newRequest(gone, "GET "+sub+"?timeout=1s", nil))
		assert.Zero(r, takes(func() { assert.Equal(r, 1, r.next().Attempt) }))
	})
}

func TestLeasesRunOutIntoADeadLetter(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.publish("a")
		first := r.next()
		for attempt := 2; attempt <= 3; attempt++ {
			assert.Equal(r, 2*time.Second, takes(func() {
				assert.Equal(r, item{ID: first.ID, Message: "a", Topic: "t", Attempt: attempt}, r.next().plain())
			}))
		}
		assert.Empty(r, r.get(sub+"?timeout=3s"))
		r.counts(0, 0)

		dead := r.get(sub + "/dead")
		require.Len(r, dead, 1)
		assert.Equal(r, item{ID: first.ID, Message: "a", Topic: "t", Attempt: 3, Reason: "attempts exhausted", Error: dead[0].Error}, dead[0])
		r.fails("DELETE "+first.path(), "", http.StatusNotFound, "not found")
	})
}

func TestALateAckCounts(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.ok("POST "+messages+"/batch", `[{"message":"a","key":"k"},{"message":"b","key":"k"}]`)
		late := r.next()
		time.Sleep(3 * time.Second)
		r.counts(2, 0)
		r.fails("POST "+late.path()+"/extend", "", http.StatusConflict, "no reader holds")
		r.fails("POST "+late.path()+"/nack", "", http.StatusConflict, "no reader holds")
		r.ok("DELETE "+late.path(), "")
		r.counts(1, 0)
		r.fails("DELETE "+late.path(), "", http.StatusNotFound, "not found")
		assert.Equal(r, "b", r.next().Message)
	})
}

func TestARestartEndsLeasesAndKeepsAcks(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.ok("POST "+messages+"/batch", "["+strings.Repeat(`{"message":"a"},`, 299)+`{"message":"last"}]`)
		r.get(sub + "?timeout=1s&limit=300")
		time.Sleep(3 * time.Second)
		leased := r.get(sub + "?timeout=1s&limit=300&details=true")
		require.Len(r, leased, 300)
		require.Equal(r, 2, leased[1].Attempt)
		r.ok("DELETE "+leased[0].path(), "")

		r.restart()
		r.ok("DELETE "+leased[299].path(), "")
		r.counts(298, 0)
		r.fails("POST "+leased[1].path()+"/extend", "", http.StatusConflict, "no reader holds")
		again := r.get(sub + "?timeout=1s&limit=300&details=true")
		require.Len(r, again, 298)
		assert.Equal(r, item{ID: leased[1].ID, Message: "a", Topic: "t", Attempt: 1}, again[0].plain())
		assert.NotContains(r, texts(again), "last")
	})
}

func TestNackAndExtend(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.publish("a")
		path := r.next().path()
		r.fails("POST "+path+"/extend", `{"duration":"0s"}`, http.StatusBadRequest, "positive")
		r.fails("POST "+path+"/nack", `{"delay":"5"}`, http.StatusBadRequest, `"delay": "5" is not a duration with its unit`)
		r.fails("POST "+path+"/nack", `{"delay":"-1s"}`, http.StatusBadRequest, "negative")
		r.fails("POST "+path+"/nack", `{"delay":"1s","reject":true}`, http.StatusBadRequest, "no delay")

		r.ok("POST "+path+"/extend", `{"duration":"5s"}`)
		time.Sleep(4 * time.Second)
		r.ok("POST "+path+"/extend", "")
		var again item
		assert.Equal(r, 2*time.Second, takes(func() { again = r.next() }))

		r.ok("POST "+again.with("/nack"), `{"delay":"3s"}`)
		r.counts(1, 0)
		assert.Equal(r, 3*time.Second, takes(func() { again = r.next() }))

		r.ok("POST "+again.with("/nack"), `{"error":"no address"}`)
		r.counts(0, 0)
		assert.Equal(r, "no address", r.get(sub + "/dead")[0].Error)
	})
}

func TestAStaleReaderCannotTouchANewerLease(t *testing.T) {
	for name, end := range map[string]func(*rig, item){
		"it runs out": func(*rig, item) { time.Sleep(2 * time.Second) },
		"a nack":      func(r *rig, old item) { r.ok("POST "+old.with("/nack"), "") },
		"a restart":   func(r *rig, _ item) { r.restart() },
		"a redrive": func(r *rig, old item) {
			r.ok("POST "+old.with("/nack"), `{"reject":true}`)
			r.do("POST "+sub+"/dead/redrive", "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			withTopic(t, func(r *rig) {
				r.publish("a")
				old := r.next()
				end(r, old)
				newer := r.next()
				r.fails("POST "+old.with("/nack"), `{"reject":true}`, http.StatusConflict, "receipt is not")
				r.fails("POST "+old.with("/extend"), `{"duration":"1ms"}`, http.StatusConflict, "receipt is not")
				r.fails("DELETE "+old.with(""), "", http.StatusConflict, "receipt is not")
				time.Sleep(time.Second)
				r.counts(0, 1)
				r.ok("POST "+newer.with("/extend"), "")
				r.ok("DELETE "+newer.with(""), "")
				r.counts(0, 0)
			})
		})
	}
}

func TestAnIDAloneNamesALeaseUntilOneHasRunOut(t *testing.T) {
	withRig(t, func(r *rig) {
		r.ok("POST /topics", `{"name":"t","subscribers":[{"name":"s","option":{"max_attempts":9,"visibility_duration":"2s"}}]}`)
		r.publish("a")
		r.ok("POST "+r.next().path()+"/nack", "")
		path := r.next().path()
		r.ok("POST "+path+"/extend", "")

		for range 2 { // the reader whose lease ran out may come back at any time
			newer := r.next()
			r.fails("POST "+path+"/nack", "", http.StatusConflict, "send the receipt")
			r.fails("POST "+path+"/extend", "", http.StatusConflict, "send the receipt")
			r.counts(0, 1)
			r.ok("POST "+newer.with("/nack"), "")
		}
		r.next()
		r.ok("DELETE "+path, "") // as blockqueue's clients do
		r.counts(0, 0)
	})
}

func TestALateAckWithItsReceiptCountsUnlessTheMessageIsLeasedAgain(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.publish("a", "b")
		late := r.read(sub)
		time.Sleep(3 * time.Second)
		r.ok("DELETE "+late[0].with(""), "")
		r.restart()
		r.ok("DELETE "+late[1].with(""), "")
		r.counts(0, 0)
	})
}

func TestAReadCanTakeAWholeBatch(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.ok("POST "+messages+"/batch", batchOf(1000, "a"))
		assert.Len(r, r.get(sub+"?timeout=1s&limit=1000"), 1000)
	})
}

func TestAKeyIsLeasedInOrder(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.ok("POST "+messages, `{"message":"a1","key":"a"}`)
		r.ok("POST "+messages+"/batch", `[{"message":"a2","key":"a"},{"message":"b1","key":"b"},{"message":"free"}]`)
		first := r.read(sub)
		require.Equal(r, []string{"a1", "b1", "free"}, texts(first))
		assert.Equal(r, "b", first[1].Key)

		r.ok("POST "+first[0].path()+"/nack", "")
		assert.Equal(r, "a1", r.next().Message)
		r.ok("DELETE "+first[0].path(), "")
		assert.Equal(r, "a2", r.next().Message)
	})
}

func TestABatchIsAllOrNothing(t *testing.T) {
	withTopic(t, func(r *rig) {
		const batch = "POST " + messages + "/batch"
		r.fails(batch, `[{"message":"a"},{"key":"`+strings.Repeat("k", 256)+`"}]`, http.StatusBadRequest, "the key has 256 bytes")
		r.fails(batch, `[]`, http.StatusBadRequest, "not 0")
		r.fails(batch, "["+strings.Repeat("{},", 1000)+"{}]", http.StatusBadRequest, "more than 1000 elements")
		r.counts(0, 0)
	})
}

func TestAPatternSpansTopics(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.ok("POST /topics/t/subscribers", `[{"name":"paid","pattern":"orders.*.paid"}]`)
		r.restart()
		r.publish("its own topic")
		for _, topic := range []string{"orders.eu.paid", "orders.eu.sent", "orders.*.paid"} {
			r.ok("POST /topics", `{"name":"`+topic+`","subscribers":[{"name":"s"}]}`)
			r.ok("POST /topics/"+topic+"/messages", `{"message":"`+topic+`"}`)
		}
		got := r.read("/topics/t/subscribers/paid")
		require.Equal(r, []string{"orders.eu.paid", "orders.*.paid"}, texts(got))
		assert.Equal(r, "orders.*.paid", got[1].Topic)
	})
}

func TestDeadLettersAreRedrivenOrDiscarded(t *testing.T) {
	withTopic(t, func(r *rig) {
		count := func(n int) string { return fmt.Sprintf(`{"message":"success","data":{"count":%d}}`, n) }
		rejectAll := func() {
			for _, m := range r.read(sub) {
				r.ok("POST "+m.path()+"/nack", `{"reject":true}`)
			}
		}
		r.publish("a", "b", "c", "d")
		rejectAll()
		r.restart()
		dead := r.get(sub + "/dead?limit=2")
		require.Equal(r, []string{"a", "b"}, texts(dead))

		r.expect("DELETE "+sub+"/dead/"+dead[0].ID, "", http.StatusOK, count(1))
		r.expect("POST "+sub+"/dead/"+dead[1].ID+"/redrive", "", http.StatusOK, count(1))
		r.fails("POST "+sub+"/dead/"+dead[1].ID+"/redrive", "", http.StatusNotFound, "dead letter not found")
		assert.Equal(r, item{ID: dead[1].ID, Message: "b", Topic: "t", Attempt: 1}, r.next().plain())

		r.expect("POST "+sub+"/dead/redrive", "", http.StatusOK, count(2))
		r.counts(2, 1)
		rejectAll()
		r.expect("DELETE "+sub+"/dead", "", http.StatusOK, count(2))
		assert.Empty(r, r.get(sub+"/dead"))
	})
}

func TestOverlappingRedrivesSendALetterOnce(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.publish("a")
		r.ok("POST "+r.next().path()+"/nack", `{"reject":true}`)
		bus := r.service.Bus() // as the live page uses it
		listed, err := bus.ListDeadLetters(r.Context(), "", 0)
		require.NoError(r, err)
		require.Len(r, listed, 1)
		r.do("POST "+sub+"/dead/redrive", "")
		require.NoError(r, bus.Redrive(r.Context(), listed...))
		r.counts(1, 0)
	})
}

func TestMessagesOfOtherPublishers(t *testing.T) {
	withTopic(t, func(r *rig) {
		require.NoError(r, r.store.Publish(r.Context(), []driver.Message{
			{ID: "same", Topic: "t", ContentType: "application/msgpack", Type: "shop.Order", Body: []byte("\x81\xa2ID\x07")},
			{ID: "same", Topic: "t", ContentType: "application/octet-stream", Body: []byte("bytes")},
			{ID: "binary", Topic: "t", ContentType: "application/octet-stream", Body: []byte{0xff}},
		}))
		got := r.read(sub)
		require.Equal(r, []string{`{"ID":7}`, "bytes"}, texts(got))
		r.ok("DELETE "+got[1].path(), "")
		assert.Equal(r, `{"ID":7}`, r.next().Message)
		assert.Contains(r, r.get(sub + "/dead")[0].Error, "not UTF-8")
	})
}

func TestCompetingReadersShareEachMessageOnce(t *testing.T) {
	withTopic(t, func(r *rig) {
		const readers, each = 8, 40
		var all sync.WaitGroup
		acked := make(chan string, 2*readers*each)
		var want []string
		for i := range readers {
			var mine []string
			for j := range each {
				mine = append(mine, fmt.Sprint(i, "-", j))
			}
			want = append(want, mine...)
			all.Go(func() {
				for _, text := range mine {
					r.ok("POST "+messages, `{"message":"`+text+`"}`)
				}
			})
			all.Go(func() {
				for got := r.fetch(sub + "?timeout=3s"); len(got) > 0; got = r.fetch(sub + "?timeout=3s") {
					for _, m := range got {
						r.ok("DELETE "+m.path(), "")
						acked <- m.Message
					}
				}
			})
		}
		all.Wait()
		var got []string
		for range len(acked) {
			got = append(got, <-acked)
		}
		assert.ElementsMatch(r, want, got)
		r.counts(0, 0)
	})
}
