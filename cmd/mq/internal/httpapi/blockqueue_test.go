package httpapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests hold the service to what clients of blockqueue v0.1.1 rely on.

func TestPublishReadAck(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.expect("GET "+sub+"?timeout=50ms", "", http.StatusOK, `{"message":"success","data":[]}`)
		r.ok("POST "+messages, `{"MESSAGE":"a\u0000'); DROP TABLE x; --"}`)
		r.ok("POST "+messages, `{}`)
		r.counts(2, 0)

		synctest.Wait()
		var reply struct{ Data []map[string]string }
		require.NoError(r, json.Unmarshal(r.do("GET "+sub+"?timeout=1s", "").Body.Bytes(), &reply))
		require.Len(r, reply.Data, 2)
		id := reply.Data[0]["id"]
		assert.Regexp(r, `^\d{18,19}_[0-9a-f]{8}$`, id)
		assert.Equal(r, map[string]string{"id": id, "message": "a\x00'); DROP TABLE x; --"}, reply.Data[0])
		assert.Equal(r, map[string]string{"id": reply.Data[1]["id"], "message": ""}, reply.Data[1])
		r.counts(0, 2)

		r.ok("DELETE "+sub+"/messages/"+id, "")
		r.counts(0, 1)
		r.fails("DELETE "+sub+"/messages/"+id, "", http.StatusNotFound, "error ack message. message_id not found")
	})
}

func TestAReadGivesTheOldestTen(t *testing.T) {
	withTopic(t, func(r *rig) {
		all := strings.Split("a b c d e f g h i j k l", " ")
		r.publish(all...)
		assert.Equal(r, all[:10], texts(r.read(sub)))
		assert.Equal(r, all[10:], texts(r.read(sub)))
	})
}

func TestEachSubscriberGetsWhatFollowsItsCreation(t *testing.T) {
	withTopic(t, func(r *rig) {
		const late = "/topics/t/subscribers/late"
		r.publish("before")
		r.ok("POST /topics/t/subscribers", `[{"name":"late"}]`)
		r.publish("after")

		both := r.read(sub)
		require.Equal(r, []string{"before", "after"}, texts(both))
		r.ok("DELETE "+late+"/messages/"+both[1].ID, "") // the same id, and before its delivery
		r.publish("last")
		assert.Equal(r, []string{"last"}, texts(r.read(late)))
	})
}

func TestMistakes(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.expect("POST /topics", `{"name":"t","subscribers":[{"name":"x"}]}`, http.StatusConflict, `{"message":"Conflict","error":"topic was exist"}`)
		r.expect("POST "+messages, "", http.StatusBadRequest, `{"message":"failure","error":"EOF"}`)
		for _, c := range []struct {
			line, body string
			status     int
			cause      string
		}{
			{"POST /topics", `{"name":"u"}`, 400, "at least one subscriber"},
			{"POST /topics", `{"name":"u","subscribers":[{"name":"x"},{"name":"x"}]}`, 400, "given twice"},
			{"POST /topics", `{"name":"` + strings.Repeat("n", 1025) + `"}`, 400, "1025 bytes"},
			{"POST /topics", `{"name":"u","subscribers":["x"]}`, 400, `"subscribers[0]" has a string where an object belongs`},
			{"POST /topics/t/subscribers", `[{"option":{"max_attempts":1.5}}]`, 400, `"[0].option.max_attempts" has 1.5 where an integer belongs`},
			{"POST " + sub + "/messages/1/nack", `{"delay":5}`, 400, `"delay" has a number where a string belongs`},
			{"POST " + sub + "/messages/1/nack", `{"reject":[]}`, 400, `"reject" has an array where true or false belongs`},
			{"POST " + messages, `order 7`, 400, "the body is not JSON: invalid character 'o'"},
			{"DELETE " + sub + "/dead/", "", 404, "dead letter not found"}, // an empty id does not stand for all
			{"DELETE /topics/", "", 404, "topic not found"},
			{"DELETE /topics/u", "", 404, "topic not found"},
			{"POST " + messages, `{"message":{}}`, 400, `"message" has an object where a string belongs: json: cannot unmarshal object`},
			{"POST " + messages, `{"message":7}`, 400, "cannot unmarshal number"},
			{"POST " + messages, `{"message":"a"`, 400, "unexpected end"},
			{"POST " + messages, `{"message":"a"}{"message":"b"}`, 400, "after top-level value"},
			{"POST " + messages, "{\"message\":\"caf\xe9\"}", 400, "not UTF-8"},
			{"POST /topics/t/subscribers", `{"name":"x"}`, 400, "the body has an object where an array belongs: json: cannot unmarshal object"},
			{"POST /topics/t/subscribers", `[]`, 400, "at least one subscriber"},
			{"POST /topics/t/subscribers", `[{"name":"x"},{"name":"s"}]`, 409, "exists"},
			{"DELETE /topics/t/subscribers/x", "", 404, "listener not found"},
			{"GET /topics/t/subscribers/x?timeout=1s", "", 404, "listener not found"},
			{"DELETE /topics/t/subscribers/x/messages/1", "", 404, "listener not found"},
			{"DELETE " + sub + "/messages/1", "", 404, "message_id not found"},
			{"GET " + sub, "", 400, "timeout"},
			{"GET " + sub + "?timeout=5", "", 400, "timeout"},
			{"GET " + sub + "?timeout=0s", "", 400, "timeout"},
			{"GET " + sub + "?timeout=1s&limit=1001", "", 400, "limit"},
			{"GET " + sub + "?timeout=1s&details=maybe", "", 400, "details"},
		} {
			r.fails(c.line, c.body, c.status, c.cause)
		}
		r.counts(0, 0)
	})
}

func TestEveryRouteChecksTheTopicFirst(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, route := range Routes(nil, nil) {
			if strings.HasPrefix(route.Path, "/topics/") {
				path := strings.NewReplacer("{", "", "}", "").Replace(route.Path)
				r.expect(route.Method+" "+path, "malformed", http.StatusNotFound, `{"message":"not found","error":"topic not found"}`)
			}
		}
	})
}

func TestPathsAndMethods(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.ok("POST /topics/", `{"name":"u","subscribers":[{"name":"s"}]}`)
		assert.Equal(r, "404 page not found\n", r.do("GET /nowhere", "").Body.String())
		for _, line := range []string{"GET /topics", "GET /topics/t", "PUT " + messages, "HEAD " + sub + "?timeout=1s"} {
			w := r.do(line, "")
			assert.Equal(r, http.StatusMethodNotAllowed, w.Code, line)
			assert.Empty(r, w.Body.String(), line)
		}
	})
}

func TestNamesArePlain(t *testing.T) {
	withRig(t, func(r *rig) {
		long := strings.Repeat("語", 200)
		names := []string{"", "a", "A", "a.b", "a.*", "*", "#", `\*`, "a b", "a/b", "a%2Fb", "it's", "\x00", long, long + "!"}
		topic := func(name string) string { return "/topics/" + url.PathEscape(name) }
		for _, name := range names {
			quoted, err := json.Marshal(name)
			require.NoError(r, err)
			r.ok("POST /topics", fmt.Sprintf(`{"name":%s,"subscribers":[{"name":%[1]s},{"name":"s"}]}`, quoted))
		}
		r.restart()
		for i, name := range names {
			r.ok("POST "+topic(name)+"/messages", fmt.Sprintf(`{"message":"%d"}`, i))
		}
		for i, name := range names {
			got := r.read(topic(name) + "/subscribers/" + url.PathEscape(name))
			require.Equal(r, []string{fmt.Sprint(i)}, texts(got), name)
			assert.Equal(r, name, got[0].Topic)
		}
		for _, name := range names {
			subscriber := topic(name) + "/subscribers/" + url.PathEscape(name)
			r.ok("DELETE "+subscriber, "")
			r.fails("GET "+subscriber+"?timeout=1s", "", http.StatusNotFound, "listener not found")
			r.ok("DELETE "+topic(name), "")
			r.fails("GET "+topic(name)+"/subscribers", "", http.StatusNotFound, "topic not found")
		}
	})
}

func TestOptions(t *testing.T) {
	withTopic(t, func(r *rig) {
		topic, err := r.service.Topic("t")
		require.NoError(r, err)
		for i, c := range []struct {
			option     string
			deliveries int
			lease      time.Duration
		}{
			{`null`, 2, 5 * time.Minute},
			{`{"max_attempts":0,"visibility_duration":""}`, 2, 5 * time.Minute},
			{`{"max_attempts":5,"visibility_duration":"4m"}`, 6, 4 * time.Minute},
			{`{"max_attempts":9223372036854775807,"visibility_duration":null}`, 1<<31 - 1, 5 * time.Minute},
		} {
			r.ok("POST /topics/t/subscribers", fmt.Sprintf(`[{"name":"%d","option":%s}]`, i, c.option))
			got := topic.Subscribers()[i+1].Spec()
			assert.Equal(r, c.deliveries, got.Deliveries, c.option)
			assert.Equal(r, c.lease, got.Lease, c.option)
		}
	})
}

func TestDeletingLeavesNothingToTheNextOfTheName(t *testing.T) {
	for name, steps := range map[string][3]string{
		"topic":      {"DELETE /topics/t", "POST /topics", `{"name":"t","subscribers":[{"name":"s"}]}`},
		"subscriber": {"DELETE " + sub, "POST /topics/t/subscribers", `[{"name":"s"}]`},
	} {
		t.Run(name, func(t *testing.T) {
			withTopic(t, func(r *rig) {
				r.publish("dead", "leased", "waiting")
				r.ok("POST "+r.next().path()+"/nack", `{"reject":true}`)
				r.next()
				r.ok(steps[0], "")
				r.ok(steps[1], steps[2])
				r.counts(0, 0)
				assert.Empty(r, r.get(sub+"/dead"))
				r.publish("new")
				assert.Equal(r, []string{"new"}, texts(r.read(sub)))
			})
		})
	}
}

func TestDeletingEndsAWaitingRead(t *testing.T) {
	withTopic(t, func(r *rig) {
		var reader sync.WaitGroup
		reader.Go(func() { r.fails("GET "+sub+"?timeout=5s", "", http.StatusNotFound, "listener was deleted") })
		synctest.Wait()
		r.ok("DELETE "+sub, "")
		reader.Wait()

		r.publish("for nobody")
		r.restart()
		r.expect("GET /topics/t/subscribers", "", http.StatusOK, `{"message":"success","data":[]}`)
	})
}
