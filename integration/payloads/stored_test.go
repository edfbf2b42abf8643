package payloads_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/mq/mq"
)

var codecs = map[string]mq.Codec{"msgpack": mq.Msgpack, "json": mq.JSON}

// TestStoredBodiesDecode reads what commit 34c09cc wrote for each sample. Such bodies are in users'
// queues and dead letters, so no line of the file may change.
func TestStoredBodiesDecode(t *testing.T) {
	file, err := os.ReadFile("testdata/bodies-34c09cc.txt")
	require.NoError(t, err)
	all := samples()
	for line := range strings.Lines(string(file)) {
		columns := strings.Split(strings.TrimSpace(line), "\t")
		t.Run(columns[0]+"/"+columns[1], func(t *testing.T) {
			body, err := strconv.Unquote(columns[2])
			require.NoError(t, err)
			all[columns[1]].assertDecodes(t, codecs[columns[0]], []byte(body))
		})
	}
}

func TestSamplesSurvive(t *testing.T) {
	for name, s := range samples() {
		for format, codec := range codecs {
			if s.only != "" && s.only != format {
				continue
			}
			t.Run(format+"/"+name, func(t *testing.T) {
				body, err := codec.Marshal(s.sent)
				require.NoError(t, err)
				s.assertDecodes(t, codec, body)
			})
		}
	}
}

// A sample is a value, and what a handler gets for it.
type sample struct {
	sent, want any
	only       string // the one format to which it applies, if any
}

func same(v any) sample                  { return sample{sent: v, want: v} }
func becomes(sent, want any) sample      { return sample{sent: sent, want: want} }
func (s sample) in(format string) sample { s.only = format; return s }

func (s sample) assertDecodes(t *testing.T, codec mq.Codec, body []byte) {
	into := reflect.New(reflect.TypeOf(s.want))
	require.NoError(t, codec.Unmarshal(body, into.Interface()))
	got := into.Elem().Interface()
	if want, ok := s.want.(proto.Message); ok {
		assert.True(t, proto.Equal(want, got.(proto.Message)), "want %v\ngot  %v", want, got)
	} else {
		assert.Equal(t, s.want, got)
	}
}

type (
	Base   struct{ ID int }
	hidden struct{ Depth int }
	Stamp  time.Time
	Day    struct{ time.Time }
	Timed  struct {
		time.Time
		Name string
	}
	Host struct {
		*netip.Addr
		Port int
	}
	Named struct {
		Both    int `msgpack:"m" json:"j"`
		OrderID int `json:"order_id"`
		Option  int `msgpack:",omitempty" json:"named"`
		Dash    int `json:"-,"`  //nolint:staticcheck // The name is the point.
		Odd     int `json:"a'b"` //nolint:staticcheck // As above.
		Secret  int `json:"-"`
		Plain   int
		Base    `json:"base"`
	}
	Sparse struct {
		N     int            `json:"n,omitempty"`
		Text  string         `json:"text,omitempty"`
		List  []int          `json:"list,omitempty"`
		Index map[string]int `json:"index,omitempty"`
		Next  *Sparse        `json:"next,omitempty"`
		Addr  netip.Addr     `json:"addr,omitempty"`
		Big   big.Int        `json:"big,omitempty"`
		At    time.Time      `json:"at,omitzero"`
	}
	Quoted struct {
		N int64   `json:"n,string"`
		S string  `json:"s,string"`
		B *bool   `json:"b,string"`
		F float64 `json:"f,string"`
	}
)

// A Scoped id declares text marshalers, in place of those that it embeds.
type Scoped struct {
	uuid.UUID
	Tenant string
}

func (s Scoped) MarshalText() ([]byte, error) { return fmt.Append(nil, s.Tenant, "/", s.UUID), nil }

func (s *Scoped) UnmarshalText(text []byte) error {
	tenant, id, _ := strings.Cut(string(text), "/")
	s.Tenant = tenant
	return s.UUID.UnmarshalText([]byte(id))
}

// A Window declares JSON marshalers that write an object, and inherits the rest.
type Window struct {
	time.Time
	Hours int
}

func (w Window) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]int64{"from": w.Unix(), "Hours": int64(w.Hours)})
}

func (w *Window) UnmarshalJSON(data []byte) error {
	var m map[string]int64
	err := json.Unmarshal(data, &m)
	*w = Window{time.Unix(m["from"], 0).UTC(), int(m["Hours"])}
	return err
}

// A point has msgpack's own marshalers.
type point struct{ x, y int }

func (p point) EncodeMsgpack(e *msgpack.Encoder) error { return e.Encode([]int{p.x, p.y}) }

func (p *point) DecodeMsgpack(d *msgpack.Decoder) error {
	var xy [2]int
	err := d.Decode(&xy)
	*p = point{xy[0], xy[1]}
	return err
}

func samples() map[string]sample {
	type list = []any
	type object = map[string]any
	id := uuid.MustParse("f47ac10b-58cc-4372-a567-0e02b2c3d479")
	v4, v6 := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("2001:db8::1234:5")
	huge := new(big.Int).Lsh(big.NewInt(-3), 100)
	price, hour := decimal.RequireFromString("9.99"), noon.Truncate(time.Hour)
	document, _ := structpb.NewStruct(object{"null": nil, "zero": 0, "text": "é", "list": list{1.5, object{}}})
	return map[string]sample{
		"tags": becomes(Named{1, 2, 3, 4, 5, 6, 7, Base{8}}, Named{1, 2, 3, 4, 5, 0, 7, Base{8}}),
		"tags as keys": becomes(struct {
			OrderID int `json:"order_id"`
		}{7}, map[string]int{"order_id": 7}),
		"letter case":          becomes(object{"id": 1}, Base{1}),
		"exact name first":     becomes(struct{ ID, Id int }{1, 2}, Base{1}), //nolint:revive // The spelling is the point.
		"exact name last":      becomes(struct{ Id, ID int }{1, 2}, Base{2}), //nolint:revive // As above.
		"extra and nil fields": becomes(object{"n": 1, "text": nil, "at": nil, "extra": list{object{}}}, Sparse{N: 1}),
		"omitted":              same(Sparse{}),
		"not omitted":          same(Sparse{1, "a", []int{1}, map[string]int{"k": 1}, &Sparse{N: 2}, v4, *huge, noon}),
		"quoted":               same(Quoted{1 << 60, `"`, new(true), 2}),
		"nil channel":          same(struct{ Done chan int }{}),

		"embedded struct": same(struct {
			Base
			hidden
			Name string
		}{Base{1}, hidden{2}, "a"}),
		"embedded pointer":    same([]struct{ *Base }{{&Base{1}}, {}}),
		"embedded time":       same(Timed{noon, "a"}),
		"embedded time alone": same(Day{noon}),
		"embedded twice":      same(struct{ Timed }{Timed{noon, "a"}}),
		"embedded address":    same([]Host{{&v6, 80}, {nil, 443}}),
		"embedded nil alone":  same([]struct{ *big.Int }{{huge}, {}}),
		"embedded uuid":       same(newInvoice()),
		"declared text":       same(Scoped{id, "acme"}),
		"declared json":       same(Window{hour, 2}),
		"declared and embedded": same(struct {
			Scoped
			N int
		}{Scoped{id, "acme"}, 1}),

		"big numbers": same(struct {
			Value   big.Int
			Pointer *big.Int
			Ratio   *big.Rat
		}{*huge, huge, big.NewRat(1, 3)}),
		"addresses":     same([]netip.Addr{{}, v4, v6, netip.MustParseAddr("1::1"), netip.MustParseAddr("fe80::1%eth0")}),
		"prefix":        same(netip.MustParsePrefix("2001:db8:12::/128")),
		"port":          same(netip.MustParseAddrPort("[2001:db8::1]:8080")),
		"ip":            same(net.ParseIP("10.0.0.1")),
		"url":           same(url.URL{Scheme: "https", Host: "example.com"}),
		"uuid":          same(id),
		"decimal":       same(price),
		"text as text":  becomes(list{id, price, v4}, []string{id.String(), "9.99", "10.0.0.1"}),
		"text parsed":   becomes(id.String(), id),
		"own encoder":   same([]point{{1, 2}}).in("msgpack"),
		"raw msgpack":   same([]msgpack.RawMessage{{0x91, 1}, nil}).in("msgpack"),
		"raw json":      same([]json.RawMessage{[]byte(`{"a":[1]}`)}),
		"number":        same(json.Number("1.50")),
		"times":         same([]time.Time{{}, noon, hour, time.Unix(-1, 5).UTC(), time.Unix(1<<35, 0).UTC()}),
		"zoned times":   becomes([]time.Time{noon.In(time.FixedZone("", 7200)), noon.In(time.FixedZone("", 17))}, []time.Time{noon, noon}),
		"defined time":  same(struct{ At Stamp }{Stamp(noon)}),
		"time pointers": same([]*time.Time{&noon, nil}),
		"duration":      same(time.Minute),

		"integers":          same([]int64{0, 127, 128, -32, -33, 1 << 16, -1 << 31, math.MaxInt64, math.MinInt64}),
		"largest integer":   same(uint64(math.MaxUint64)),
		"floats":            same([]float64{0, 3, 0.1, 1e-7, 1e20, 1 << 62, math.MaxFloat64, math.SmallestNonzeroFloat64}),
		"single floats":     same([]float32{0.1, 1 << 40, 7.038531e-26}),
		"infinity":          same(math.Inf(-1)).in("msgpack"),
		"floats as integer": becomes([]float64{3, -2, 1 << 53}, []int64{3, -2, 1 << 53}),
		"integers as float": becomes([]int64{3, 1 << 53}, []float64{3, 1 << 53}),
		"narrower floats":   becomes([]float64{0.1, 0.5}, []float32{0.1, 0.5}),
		"strings":           same([]string{"", "é\"\\<\u2028\ufffd\x00😀", strings.Repeat("s", 40)}),
		"not UTF-8":         same("a\xff").in("msgpack"),
		"bytes":             same([][]byte{nil, {}, {0, 255}}),
		"bytes as string":   becomes([]byte("ab"), "ab").in("msgpack"),
		"string as bytes":   becomes("ab", []byte("ab")).in("msgpack"),
		"arrays":            same([2][3]byte{{1, 2, 3}}),
		"slices":            same([][]*int{nil, {}, {nil, new(1)}}),

		"integer keys":   same(map[int8]map[uint]bool{-1: {3: true}, 0: {}, 1: nil}),
		"text keys":      same(map[netip.Addr]uuid.UUID{v4: id, v6: {}}),
		"time keys":      same(map[time.Time]int{noon: 1}),
		"any keys":       same(map[any]int{"a": 1}),
		"composite keys": same(map[[2]int]map[Base]int{{1, 2}: {{3}: 4}}).in("msgpack"),
		"any":            same(list{nil, true, "s", int64(-1), uint64(1 << 63), 2.0, 1e20, list{}, object{"k": 0.5}}),
		"any normalised": becomes(list{int8(1), uint16(300), float32(2), Base{1}, []int{1}},
			list{int64(1), int64(300), 2.0, object{"ID": int64(1)}, list{int64(1)}}),
		"any in msgpack": same(list{noon, []byte{1}, map[any]any{int64(1): "a", "b": nil}}).in("msgpack"),
		"any in json":    becomes(list{noon, []byte{1}}, list{"2024-02-29T12:00:00.123456789Z", "AQ=="}).in("json"),

		"protobuf":                same(timestamppb.New(noon)),
		"protobuf nested":         same(protodesc.ToFileDescriptorProto(timestamppb.File_google_protobuf_timestamp_proto)),
		"protobuf optional bytes": same(&descriptorpb.UninterpretedOption{StringValue: []byte{}}),
		"protobuf oneofs":         same(document),
		"protobuf plain oneofs": same([]*plainValue{
			{Kind: &structpb.Value_NumberValue{}}, {Kind: &structpb.Value_StringValue{StringValue: "a"}}, {},
		}),
	}
}
