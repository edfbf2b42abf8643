package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// The library calls a type's own methods, so that registered extensions work. It does so on an
// encoder or decoder that is not ours, so no setting outlives the call.
var msgpackFormat = &format{
	tags: []string{"msgpack", "json"},
	marshalers: []method{
		marshaler(allKinds, func(v msgpack.CustomEncoder) ([]byte, error) { return msgpack.Marshal(v) }),
		marshaler(allKinds, func(v msgpack.Marshaler) ([]byte, error) { return msgpack.Marshal(v) }),
		marshalText, marshalBinary,
	},
	unmarshalers: []method{
		unmarshaler(allKinds, func(v msgpack.CustomDecoder, in []byte) error { return msgpack.Unmarshal(in, v) }),
		unmarshaler(allKinds, func(v msgpack.Unmarshaler, in []byte) error { return msgpack.Unmarshal(in, v) }),
		unmarshalText, unmarshalBinary,
	},
	marshal: msgpack.Marshal,
}

// MarshalMsgpack encodes v. It refuses a value that would not survive, such as a set unexported
// field, a channel or a cycle. A field is named by its msgpack tag, else its json tag, else its name.
func MarshalMsgpack(v any) ([]byte, error) {
	e := newEncoder()
	defer e.release()
	if _, err := e.encode(msgpackFormat, writeMsgpack, reflect.ValueOf(v), nil); err != nil {
		return nil, err
	}
	return bytes.Clone(e.out.Bytes()), nil
}

// UnmarshalMsgpack replaces what into points to with the value in data, which may be untrusted.
// The result shares no memory with data. Inside an interface, an integer is an int64 (a uint64 only
// above math.MaxInt64) and a float is a float64. Times are in UTC.
func UnmarshalMsgpack(data []byte, into any) error {
	v, t, err := msgpackFormat.target(into)
	if err != nil {
		return err
	}
	return msgpackFormat.decode(data, v, t)
}

// msgpackTokens takes the tokens of a body from the library's decoder, and checks the lengths that they claim.
type msgpackTokens struct {
	*msgpack.Decoder
	input bytes.Reader
	body  []byte
	// owed counts the values that arrays and maps have announced and that are still to come. Each
	// takes at least a byte, so all of them together cannot claim more than the body holds.
	owed int
}

var errTruncated = errors.New("the msgpack data ends before its value does")

// whole returns what the library has read. Given the right code, it can only run out of input.
func whole[T any](v T, err error) T {
	if err != nil {
		must(errTruncated)
	}
	return v
}

func (r *msgpackTokens) reset(body []byte) {
	if r.input.Reset(body); r.Decoder == nil {
		r.Decoder = msgpack.NewDecoder(&r.input)
	}
	r.body, r.owed = body, 1
}

func (r *msgpackTokens) offset() int { return len(r.body) - r.input.Len() }

func (r *msgpackTokens) next(t *token) {
	if t.start = r.offset(); t.start == len(r.body) {
		must(errTruncated)
	}
	r.owed--
	switch code := r.body[t.start]; {
	case msgpcode.IsString(code):
		t.kind, t.data = kindString, r.payload(whole(r.DecodeBytesLen()))
	case msgpcode.IsFixedNum(code), msgpcode.Uint8 <= code && code <= msgpcode.Int64:
		if t.kind, t.bits = kindInt, whole(r.DecodeUint64()); code == msgpcode.Uint64 && t.bits > math.MaxInt64 {
			t.kind = kindUint
		}
	case code == msgpcode.Float, code == msgpcode.Double:
		t.kind, t.bits = kindFloat, math.Float64bits(whole(r.DecodeFloat64()))
	case msgpcode.IsFixedMap(code), code == msgpcode.Map16, code == msgpcode.Map32:
		t.kind, t.length = kindMap, r.announce(whole(r.DecodeMapLen()), 2)
	case msgpcode.IsFixedArray(code), code == msgpcode.Array16, code == msgpcode.Array32:
		t.kind, t.length = kindArray, r.announce(whole(r.DecodeArrayLen()), 1)
	case code == msgpcode.Nil:
		t.kind = whole(kindNil, r.DecodeNil())
	case code == msgpcode.False, code == msgpcode.True:
		if t.kind, t.bits = kindBool, 0; whole(r.DecodeBool()) {
			t.bits = 1
		}
	case msgpcode.IsBin(code):
		t.kind, t.data = kindBytes, r.payload(whole(r.DecodeBytesLen()))
	case msgpcode.IsExt(code):
		r.extension(t)
	default:
		failf("byte %d, %#x, begins no msgpack value", t.start, code)
	}
	t.end = r.offset()
}

// pass moves past an encoded key, if that comes next.
func (r *msgpackTokens) pass(key []byte) bool {
	rest, ok := bytes.CutPrefix(r.body[r.offset():], key)
	if ok {
		r.input.Reset(rest)
		r.owed--
	}
	return ok
}

func (r *msgpackTokens) announce(members, valuesEach int) int {
	if members < 0 || members > (r.input.Len()-r.owed)/valuesEach {
		must(errTruncated)
	}
	r.owed += members * valuesEach
	return members
}

// payload takes the next n bytes without copying them.
func (r *msgpackTokens) payload(n int) []byte {
	rest := r.body[r.offset():]
	if n < 0 || n > len(rest) {
		must(errTruncated)
	}
	r.input.Reset(rest[n:])
	return rest[:n]
}

func (r *msgpackTokens) extension(t *token) {
	const timestamp = -1
	id, n, err := r.DecodeExtHeader()
	switch payload := r.payload(whole(n, err)); {
	case id != timestamp:
		t.kind, t.data = kindOther, []byte("a msgpack extension")
	case !isTimestamp(payload):
		t.kind, t.data = kindOther, []byte("a malformed timestamp")
	default:
		r.input.Reset(r.body[t.start:])
		t.kind, t.time = kindTime, whole(r.DecodeTime()).UTC()
	}
}

// isTimestamp reports whether each part of the payload is in range. The library would let one that
// is not spill over into another instant.
func isTimestamp(payload []byte) bool {
	switch len(payload) {
	case 4:
		return true
	case 8:
		return binary.BigEndian.Uint64(payload)>>34 < 1e9
	case 12:
		lastSecond := math.MaxInt64 + time.Time{}.Unix()
		return binary.BigEndian.Uint32(payload) < 1e9 && int64(binary.BigEndian.Uint64(payload[4:])) <= lastSecond
	}
	return false
}
