package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
)

const mib = 1 << 20

// measuring runs a test alone, since it measures the whole process.
func measuring(t *testing.T, option string, test func(*rig)) {
	withRigOn(t, filepath.Join(t.TempDir(), "mq.db"), func(r *rig) {
		r.ok("POST /topics", `{"name":"t","subscribers":[{"name":"s","option":{`+option+`}}]}`)
		test(r)
	})
}

func liveBytes() int {
	runtime.GC()
	runtime.GC() // which empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func batchOf(n int, text string) string {
	return "[" + strings.TrimSuffix(strings.Repeat(`{"message":"`+text+`"},`, n), ",") + "]"
}

// fill publishes n messages without the cost of JSON.
func (r *rig) fill(n, size int) {
	msgs, body := make([]driver.Message, n), []byte(strings.Repeat("x", size))
	for i := range msgs {
		msgs[i] = driver.Message{ID: strconv.Itoa(i), Topic: "t", ContentType: "text/plain", Body: body}
	}
	require.NoError(r, r.store.Publish(r.Context(), msgs))
	synctest.Wait()
}

func TestAListIsRefusedBeforeItIsDecodedWhole(t *testing.T) {
	measuring(t, "", func(r *rig) {
		many := "[" + strings.Repeat("{},", maxBody/3-50) + "{}]"
		for line, body := range map[string]string{
			"POST " + messages + "/batch": many, "POST /topics/t/subscribers": many, "POST /topics": `{"subscribers":` + many + `}`,
		} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			r.fails(line, body, http.StatusBadRequest, "elements, which is the limit")
			runtime.ReadMemStats(&after)
			assert.Less(r, int(after.TotalAlloc-before.TotalAlloc), 4*maxBody, line)
		}
	})
}

func TestALeasedMessageKeepsNoOtherInMemory(t *testing.T) {
	for _, size := range []int{16_000, 64_000} { // the bus keeps only the smaller ones in blocks
		measuring(t, "", func(r *rig) {
			n, before := 8*mib/size, liveBytes()
			r.fill(n, size)
			for left := n; left > 0; {
				got := r.get(sub + "?timeout=1s&limit=50")
				left -= len(got)
				for _, m := range got[1:] {
					r.ok("DELETE "+m.path(), "")
				}
			}
			synctest.Wait()
			assert.Less(r, liveBytes()-before, 2*mib, size)
		})
	}
}

func TestAWaitingMessageKeepsOnlyTheStartOfItsCause(t *testing.T) {
	measuring(t, "", func(r *rig) {
		r.publish("a")
		before := liveBytes()
		r.ok("POST "+r.next().path()+"/nack", `{"delay":"1h","error":"`+strings.Repeat("x", 2*mib)+`"}`)
		assert.Less(r, liveBytes()-before, mib)
	})
}

func TestStalledReadersShareABudgetAndAreCutOff(t *testing.T) {
	measuring(t, `"max_attempts":1000,"visibility_duration":"100ms"`, func(r *rig) {
		const readers = 40
		r.fill(4, mib)
		l := pipeListener{conns: make(chan net.Conn, readers)}
		ctx, stop := context.WithCancel(r.Context())
		served := make(chan error)
		go func() { served <- Serve(ctx, l, r.handler, time.Second, slog.New(slog.DiscardHandler)) }()
		defer func() { stop(); assert.NoError(r, <-served) }()

		before := liveBytes()
		for range readers {
			client, server := net.Pipe()
			defer client.Close()
			l.conns <- server
			// The wait of the last ends before the first is cut off, or it would stall in that one's place.
			_, err := io.WriteString(client, "GET "+sub+"?timeout=5s HTTP/1.1\r\nHost: localhost\r\n\r\n")
			require.NoError(r, err)
			time.Sleep(110 * time.Millisecond) // the last reader's leases run out
		}
		assert.Less(r, liveBytes()-before, replyBudget+8*mib)

		r.ok("POST /topics/t/subscribers", `[{"name":"other"}]`)
		r.publish("small")
		assert.Zero(r, takes(func() { assert.Len(r, r.read("/topics/t/subscribers/other"), 1) }))

		time.Sleep(stallTimeout)
		assert.Less(r, liveBytes()-before, 8*mib)
		assert.NotEmpty(r, r.read(sub))
	})
}

func TestAReadEndsAtItsBytes(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.fill(3, 2*mib)
		assert.Len(r, r.read(sub), 2)
		assert.Equal(r, 1, r.next().Attempt)
	})
}

func TestALongTextIsEscapedInPieces(t *testing.T) {
	withTopic(t, func(r *rig) {
		text := strings.Repeat("語\x01\"😀<", piece/2)
		quoted, err := json.Marshal(text)
		require.NoError(r, err)
		r.ok("POST "+messages, fmt.Sprintf(`{"message":%s}`, quoted))
		assert.True(r, text == r.next().Message)
	})
}

// A hookedWriter discards a reply, and tells onWrite the size of each write.
type hookedWriter struct {
	http.ResponseWriter
	onWrite func(size int)
}

func (w hookedWriter) Write(p []byte) (int, error) {
	w.onWrite(len(p))
	return len(p), nil
}

func (r *rig) listLetters(onWrite func(size int)) {
	r.handler.ServeHTTP(hookedWriter{httptest.NewRecorder(), onWrite}, newRequest(r.Context(), "GET "+sub+"/dead", nil))
}

func (r *rig) bury(n, size int) {
	body := []byte(strings.Repeat("x", size))
	for i := range n {
		id := strconv.Itoa(i)
		msg := driver.Message{ID: id, Topic: "t", Queue: "serve:t/s", ContentType: "text/plain", Body: body}
		require.NoError(r, r.store.Bury(r.Context(), driver.Letter{Message: msg, Ref: id, Subscription: msg.Queue, At: time.Now()}))
	}
}

func TestLettersAreListedAPageAtATime(t *testing.T) {
	measuring(t, "", func(r *rig) {
		const n = 32
		r.bury(n, mib)
		before, written, peak := liveBytes(), 0, 0
		r.listLetters(func(size int) {
			if written/(4*mib) != (written+size)/(4*mib) {
				peak = max(peak, liveBytes())
			}
			written += size
		})
		assert.Equal(r, n, written/mib)
		assert.Less(r, peak-before, 8*mib)

		r.expect("DELETE "+sub+"/dead/31", "", http.StatusOK, `{"message":"success","data":{"count":1}}`)
		r.expect("DELETE "+sub+"/dead", "", http.StatusOK, `{"message":"success","data":{"count":31}}`)
	})
}

func TestAListThatBreaksOffIsNotWellFormed(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.bury(12, mib)
		assert.PanicsWithValue(r, http.ErrAbortHandler, func() { r.listLetters(func(int) { r.store.failing.Store("Letters") }) })
	})
}
