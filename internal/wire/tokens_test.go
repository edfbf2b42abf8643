package wire_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/mq/mq/internal/deepcopy"
	"github.com/mq/mq/internal/wire"
)

// edges returns values on both sides of each length or number at which msgpack changes its form.
func edges() []any {
	values := []any{nil, true, false, 0.1, uint64(math.MaxUint64), int64(math.MinInt64)}
	for shift := range 63 {
		for _, n := range []int64{1<<shift - 1, 1 << shift} {
			values = append(values, n, -n-1, time.Unix(n, 0).UTC(), time.Unix(n, 1).UTC(), time.Unix(-n, 1).UTC())
			if n <= 32 {
				values = append(values, strings.Repeat("s", int(n)), make([]byte, n), make([]any, n))
			}
		}
	}
	return values
}

func TestEveryFormOfMsgpackSurvives(t *testing.T) {
	for _, v := range append(edges(), strings.Repeat("s", 1<<16), make([]byte, 1<<16), make([]any, 1<<16)) {
		require.Equal(t, v, mustRecode[any](t, msgpackCodec, v))
	}
}

func isMsgpack(data []byte) bool {
	input := bytes.NewReader(data)
	return msgpack.NewDecoder(input).Skip() == nil && input.Len() == 0
}

func msgpackSamples(tb testing.TB) (samples []string) {
	for _, v := range append(edges(), order) {
		data, err := msgpack.Marshal(v)
		require.NoError(tb, err)
		samples = append(samples, string(data))
	}
	return append(samples, "\x93\xd4\x05\x00\xc7\x01\x05\x00\xde\x00\x01\xd9\x01k\xdc\x00\x00")
}

// checkMsgpackTokens checks that the reader takes just what the library does, and reads the same numbers.
func checkMsgpackTokens(t *testing.T, data []byte) {
	err := msgpackCodec.unmarshal(data, new(msgpack.RawMessage))
	// The library would allocate whatever a 32-bit length claims.
	isWide := func(c byte) bool { return c == msgpcode.Bin32 || c == msgpcode.Ext32 || c == msgpcode.Str32 }
	if errors.Is(err, deepcopy.ErrTooDeep) || err != nil && slices.ContainsFunc(data, isWide) {
		return
	}
	require.Equal(t, isMsgpack(data), err == nil, "%q: %v", data, err)
	var ours, theirs any
	if msgpackCodec.unmarshal(data, &ours) != nil {
		return
	}
	switch ours.(type) {
	case int64, uint64, float64, string, bool:
		require.NoError(t, msgpack.Unmarshal(data, &theirs))
		if single, ok := theirs.(float32); ok {
			theirs = float64(single)
		}
		require.Equal(t, fmt.Sprint(theirs), fmt.Sprint(ours), "%q", data)
	}
}

var jsonSamples = []string{
	`{"ID":1,"a":[true,false,null,{}],"b":{"c":[]}}`, " [ -0.5e+10 ,\t0 ,\r\n12E-1, 7 ] ", `{ "ID" : 1 , "x" : "" }`,
	`"a\"\\\/\b\f\n\r\t\u00e9\ud83d\uDE00\ufffd"`, "\"é<\u2028\x7f\ufffd😀\"", `{"\u0049D":-10}`, "0", "null",
	`{"id":7,"items":[{"sku":"a","count":3.0,"price":16777217}],"labels":{"k":null},"at":"2024-02-29T14:00:00+02:00","next":{"ID":1}}`,
	`{"ID":1,"Small":-3,"Single":0.123456789,"Pair":[1,2],"Addr":"::1","Quoted":"12","Any":[1,2.0,{"k":1e20}],"Text":null}`,
}

// wholeCharacters matches JSON in which every escaped surrogate has its partner.
var wholeCharacters = regexp.MustCompile(`^(?i:[^\\]|\\[^u]|\\u[^d]|\\ud[0-7]|\\ud[89ab]..\\ud[c-f])*$`)

// checkJSONTokens checks the reader against encoding/json, and the writer with data as a string.
func checkJSONTokens(t *testing.T, data []byte) {
	valid := json.Valid(data) && utf8.Valid(data) && wholeCharacters.Match(data)
	err := jsonCodec.unmarshal(data, new(json.RawMessage))
	require.Equal(t, valid, err == nil, "%q: %v", data, err)
	if jsonCodec.unmarshal(data, new(Base)) == nil {
		require.True(t, json.Valid(data), "%q", data)
	}
	checkBothWaysToReadJSON(t, data)
	var ours, theirs any
	if jsonCodec.unmarshal(data, &ours) == nil {
		require.NoError(t, json.Unmarshal(data, &theirs))
		rewritten, err := json.Marshal(ours) // so that integers become floats
		require.NoError(t, err)
		var same any
		require.NoError(t, json.Unmarshal(rewritten, &same))
		require.Equal(t, theirs, same, "%q", data)
	}

	got, err := jsonCodec.marshal(string(data))
	require.Equal(t, utf8.Valid(data), err == nil, "%q", data)
	if want, _ := json.Marshal(string(data)); err == nil {
		require.Equal(t, string(want), string(got))
	}
}

// checkBothWaysToReadJSON checks that encoding/json, once it is given a body, agrees with the walk over its tokens.
func checkBothWaysToReadJSON(t *testing.T, data []byte) {
	for _, target := range fuzzTargets {
		whole, byTokens := reflect.New(target).Interface(), reflect.New(target).Interface()
		err, tokenErr := wire.UnmarshalJSON(data, whole), wire.UnmarshalJSONByTokens(data, byTokens)
		require.Equal(t, tokenErr == nil, err == nil, "%q into %v: %v", data, target, tokenErr)
		if err == nil {
			require.Equal(t, byTokens, whole, "%q", data)
		}
	}
}

// checkMutants gives check samples in which a few bytes are replaced, added or left out.
func checkMutants(t *testing.T, samples []string, check func(*testing.T, []byte)) {
	random, alphabet := rand.New(rand.NewPCG(1, 0)), strings.Join(samples, "")
	for range 10_000 {
		data := []byte(samples[random.IntN(len(samples))])
		for range random.IntN(3) {
			at := random.IntN(len(data) + 1)
			choices := [][]byte{nil, {alphabet[random.IntN(len(alphabet))]}, {byte(random.Uint32())}}
			data = slices.Replace(data, at, min(at+random.IntN(2), len(data)), choices[random.IntN(3)]...)
		}
		check(t, data)
	}
}

func TestTokensAgreeWithTheLibraries(t *testing.T) {
	checkMutants(t, jsonSamples, checkJSONTokens)
	checkMutants(t, msgpackSamples(t), checkMsgpackTokens)
}

func TestAnExactKeyWinsWhereverItStands(t *testing.T) {
	type pair struct{ A, B int }
	for _, data := range []string{`{"A":1,"a":9,"B":2}`, `{"A":1,"B":2,"b":9,"C":9}`, `{"A":1,"b":9,"B":2}`, `{"A":1,"B":2,"\u0062":9}`} {
		var got pair
		require.NoError(t, jsonCodec.unmarshal([]byte(data), &got))
		assert.Equal(t, pair{1, 2}, got, data)
	}
}
