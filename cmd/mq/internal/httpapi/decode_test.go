package httpapi

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/cmd/mq/internal/service"
)

func TestWhatWouldBeLostIsRefusedByName(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.publish("dead", "leased")
		r.ok("POST "+r.next().path()+"/nack", `{"reject":true}`)
		leased := r.next().path()
		const publish, batch, add = "POST " + messages, "POST " + messages + "/batch", "POST /topics/t/subscribers"
		for _, c := range [][3]string{
			{publish, `{"order_id":7}`, `unknown field "order_id"; the known ones are: message, key`},
			{publish, `{"message":"a","delay":"5s"}`, `unknown field "delay"`},
			{publish + "?delay=5s", `{"message":"a"}`, `unknown parameter "delay"`},
			{publish, `{"message":"a","MESSAGE":"b"}`, `"MESSAGE" is given twice`},
			{publish, `{"message":null}`, `"message" has null where a string belongs`},
			{publish, `null`, `the body has null where an object belongs`},
			{publish, `{"message":"\ud83d"}`, `"message" has \ud83d, which is only half`},
			{publish, `{"message":"a","key":"\ud83d\ude00\ude00"}`, `"key" has \ude00`},
			{batch, `[{"message":"a"},{"text":"b"}]`, `unknown field "[1].text"`},
			{batch, `[{"message":"a"},null]`, `"[1]" has null`},
			{"POST /topics", `{"topic":"u","subscribers":[{"name":"s"}]}`, `unknown field "topic"`},
			{"POST /topics", `{"name":null,"subscribers":[{"name":"s"}]}`, `"name" has null`},
			{"POST /topics", `{"name":"u","subscribers":[{"name":"s","max_attempts":3}]}`, `unknown field "subscribers[0].max_attempts"`},
			{"POST /topics", `{"name":"u","subscribers":[{"option":{"visibility_duration":"30"}}]}`, `"visibility_duration": "30" is not`},
			{add, `[{"name":"x","option":{"visibility_duration":"0s"}}]`, `the subscriber "x": "visibility_duration": "0s" is not`},
			{add, `[{"name":"x","option":{"max_attempts":-1}}]`, `"max_attempts" is negative`},
			{add, `[{"name":"x","option":{"retries":3}}]`, `unknown field "[0].option.retries"`},
			{"GET " + sub + "?timeout=1s&max=1", "", `unknown parameter "max"; the known ones are: timeout, limit, details`},
			{"GET " + sub + "?timeout=1s&limit=1&limit=2", "", `"limit" is given twice`},
			{"GET " + sub + "?timeout=1s&limit=%zz", "", "the query is malformed"},
			{"GET " + sub + "?timeout=1s&details", "", "details must be"},
			{"POST " + leased + "/nack", `{"requeue":false}`, `unknown field "requeue"`},
			{"POST " + leased + "/nack?receipt=", "", "receipt is empty"},
			{"POST " + leased + "/extend", `{"duration":"30"}`, `"duration": "30" is not`},
			{"DELETE " + sub + "/dead?id=7", "", `unknown parameter "id"; this route takes none`},
			{"POST " + sub + "/dead/redrive", `{"ids":["7"]}`, `unknown field "ids"; this route takes none`},
		} {
			r.fails(c[0], c[1], http.StatusBadRequest, c[2])
		}
		r.counts(0, 1)
		assert.Len(r, r.get(sub+"/dead"), 1)
	})
}

func TestEveryRouteOfTheQueuesRefusesWhatItWouldIgnore(t *testing.T) {
	withTopic(t, func(r *rig) {
		for _, route := range Routes(nil, nil) {
			if strings.HasPrefix(route.Path, "/topics") {
				line := route.Method + " " + strings.NewReplacer("{topic}", "t", "{subscriber}", "s", "{id}", "7").Replace(route.Path)
				r.fails(line+"?extra=1", "", http.StatusBadRequest, `"extra"`)
				assert.Equal(r, http.StatusBadRequest, r.do(line, `{"extra":1}`).Code, line)
			}
		}
	})
}

func TestWhatLosesNothingIsTaken(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.ok("POST "+messages, "\ufeff"+`{ "Message" : "\ud83d\ude00 \\ud83d \ufffd" , "key" : null }`+"\r\n")
		got := r.next()
		assert.Equal(r, "😀 \\ud83d \ufffd", got.Message)
		r.ok("POST "+got.path()+"/extend", `{"duration":null}`)
		r.ok("POST "+got.path()+"/extend", `null`)
		r.ok("DELETE "+got.path(), `{}`)
	})
}

func FuzzWhatIsTakenMeansTheSameToPackageJSON(f *testing.F) {
	for _, seed := range []string{`[{"message":"a\ud83d\ude00","KEY":null},{}]`, `[{"message":"\\u"},]`, `[{"key" "a"}]`, `[{}]]`, `[{"key":"\ud800`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		text = []byte(strings.TrimSpace(string(text)))
		var got batch
		if err := unmarshal(text, &got); err != nil {
			require.NotEmpty(t, err.Error())
			return
		}
		var want []service.Outgoing
		require.NoError(t, json.Unmarshal(text, &want))
		assert.Equal(t, want, append([]service.Outgoing{}, got...))
	})
}
