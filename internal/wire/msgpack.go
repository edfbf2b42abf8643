package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

var msgpackFormat = &format{
	tags: []string{"msgpack", "json"},
	marshalers: []hook{
		hookOf[msgpack.CustomEncoder](viaNative,
			func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("EncodeMsgpack") }),
		hookOf[msgpack.Marshaler](viaNative,
			func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("MarshalMsgpack") }),
		marshalText, marshalBinary,
	},
	unmarshalers: []hook{
		hookOf[msgpack.CustomDecoder](viaNative,
			func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("DecodeMsgpack") }),
		hookOf[msgpack.Unmarshaler](viaNative,
			func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("UnmarshalMsgpack") }),
		unmarshalText, unmarshalBinary,
	},
	// The library calls these methods, on an encoder or decoder that is not ours, so that registered
	// extensions work and no setting outlives the call.
	marshalNative:   msgpack.Marshal,
	unmarshalNative: msgpack.Unmarshal,
	newWriter: func() writer {
		w := &msgpackWriter{}
		w.enc = msgpack.NewEncoder(&w.buf)
		return w
	},
	newReader: func() reader {
		r := &msgpackReader{}
		r.dec = msgpack.NewDecoder(&r.input)
		return r
	},
}

// A msgpackWriter drops its encoder's errors: they could only come from buf, which has none.
type msgpackWriter struct {
	buf bytes.Buffer
	enc *msgpack.Encoder
}

func (w *msgpackWriter) null()                  { _ = w.enc.EncodeNil() }
func (w *msgpackWriter) bool(b bool)            { _ = w.enc.EncodeBool(b) }
func (w *msgpackWriter) int(n int64)            { _ = w.enc.EncodeInt(n) }
func (w *msgpackWriter) uint(n uint64)          { _ = w.enc.EncodeUint(n) }
func (w *msgpackWriter) time(t time.Time) error { return w.enc.EncodeTime(t) }
func (w *msgpackWriter) key(name string) error  { return w.string(name) }
func (w *msgpackWriter) encodedKey(key []byte)  { w.buf.Write(key) }
func (w *msgpackWriter) raw(data []byte)        { w.buf.Write(data) }
func (w *msgpackWriter) close(tokenKind)        {}
func (w *msgpackWriter) size() int              { return w.buf.Len() }
func (w *msgpackWriter) result() []byte         { return w.buf.Bytes() }
func (w *msgpackWriter) reset()                 { w.buf.Reset() }

func (w *msgpackWriter) float(f float64, bits int) error {
	if bits == 32 {
		return w.enc.EncodeFloat32(float32(f))
	}
	return w.enc.EncodeFloat64(f)
}

// string writes what is not UTF-8 as bytes, since other languages refuse it as a string.
func (w *msgpackWriter) string(s string) error {
	if !utf8.ValidString(s) {
		return w.enc.EncodeBytes([]byte(s))
	}
	return w.enc.EncodeString(s)
}

func (w *msgpackWriter) bytes(b []byte) {
	_ = w.enc.EncodeBytesLen(len(b))
	w.buf.Write(b)
}

func (w *msgpackWriter) open(kind tokenKind, n int) {
	if kind == tokenArray {
		_ = w.enc.EncodeArrayLen(n)
	} else {
		_ = w.enc.EncodeMapLen(n)
	}
}

const timestampExtension = -1

var errTruncated = errors.New("the msgpack data ends before its value does")

type msgpackReader struct {
	data  []byte
	input bytes.Reader
	dec   *msgpack.Decoder
	// owed counts the values that headers have announced and that are still to come. Each takes at
	// least a byte, so all the open headers together cannot claim more than the input holds.
	owed int
}

func (r *msgpackReader) reset(data []byte) error {
	r.data, r.owed = data, 1
	r.input.Reset(data)
	return nil
}

func (r *msgpackReader) forget()                 { _ = r.reset(nil) }
func (r *msgpackReader) offset() int             { return len(r.data) - r.input.Len() }
func (r *msgpackReader) more(length, i int) bool { return i < length }
func (r *msgpackReader) since(t *token) []byte   { return r.data[t.start:r.offset()] }

func (r *msgpackReader) end() error {
	if n := r.input.Len(); n > 0 {
		return fmt.Errorf("%d bytes follow the msgpack value", n)
	}
	return nil
}

func (r *msgpackReader) next(t *token) (err error) {
	if r.input.Len() == 0 {
		return errTruncated
	}
	r.owed--
	*t = token{start: r.offset()}
	var n int
	switch c := r.data[t.start]; {
	case msgpcode.IsString(c), msgpcode.IsBin(c):
		if t.kind = tokenString; msgpcode.IsBin(c) {
			t.kind = tokenBytes
		}
		if n, err = r.dec.DecodeBytesLen(); err == nil {
			return r.payload(t, n)
		}
	case msgpcode.IsFixedNum(c), msgpcode.Uint8 <= c && c <= msgpcode.Int64:
		var i int64
		i, err = r.dec.DecodeInt64()
		if t.kind, t.bits = tokenInt, uint64(i); c == msgpcode.Uint64 && i < 0 {
			t.kind = tokenUint
		}
	case c == msgpcode.Float, c == msgpcode.Double:
		var f float64
		f, err = r.dec.DecodeFloat64()
		t.kind, t.bits = tokenFloat, math.Float64bits(f)
	case msgpcode.IsFixedMap(c), c == msgpcode.Map16, c == msgpcode.Map32:
		if n, err = r.dec.DecodeMapLen(); err == nil {
			return r.announce(t, tokenMap, n, 2)
		}
	case msgpcode.IsFixedArray(c), c == msgpcode.Array16, c == msgpcode.Array32:
		if n, err = r.dec.DecodeArrayLen(); err == nil {
			return r.announce(t, tokenArray, n, 1)
		}
	case c == msgpcode.False, c == msgpcode.True:
		t.kind, t.bits = tokenBool, uint64(c-msgpcode.False)
		_, err = r.dec.DecodeBool()
	case c == msgpcode.Nil:
		t.kind, err = tokenNil, r.dec.DecodeNil()
	case msgpcode.IsExt(c):
		var id int8
		if id, n, err = r.dec.DecodeExtHeader(); err == nil {
			if t.kind = tokenExtension; id == timestampExtension {
				t.kind = tokenTime
			}
			return r.payload(t, n)
		}
	default:
		return fmt.Errorf("byte %d, %#x, begins no msgpack value", t.start, c)
	}
	if err != nil {
		return errTruncated
	}
	return nil
}

// payload takes the next n bytes as t's data. A length is negative where int has 32 bits.
func (r *msgpackReader) payload(t *token, n int) error {
	if n < 0 || n > r.input.Len() {
		return errTruncated
	}
	start := r.offset()
	t.data = r.data[start : start+n]
	r.input.Reset(r.data[start+n:])
	return nil
}

func (r *msgpackReader) announce(t *token, kind tokenKind, n, valuesEach int) error {
	if n < 0 || n > r.input.Len() || r.owed+n*valuesEach > r.input.Len() {
		return errTruncated
	}
	r.owed += n * valuesEach
	t.kind, t.bits = kind, uint64(n)
	return nil
}

// maxTimestamp is the last second that time.Time can hold, which counts from the year 1.
var maxTimestamp = math.MaxInt64 + time.Time{}.Unix()

// parseTimestamp reads the payload of a timestamp. The library's own reader lets a field that is
// out of range spill over into another instant.
func parseTimestamp(data []byte) (time.Time, error) {
	var seconds, nanos int64
	switch len(data) {
	case 4:
		seconds = int64(binary.BigEndian.Uint32(data))
	case 8:
		both := binary.BigEndian.Uint64(data)
		nanos, seconds = int64(both>>34), int64(both&(1<<34-1))
	case 12:
		nanos, seconds = int64(binary.BigEndian.Uint32(data)), int64(binary.BigEndian.Uint64(data[4:]))
	default:
		return time.Time{}, fmt.Errorf("a timestamp cannot be %d bytes long", len(data))
	}
	if nanos >= int64(time.Second) || seconds > maxTimestamp {
		return time.Time{}, errors.New("the timestamp is out of range")
	}
	return time.Unix(seconds, nanos).UTC(), nil
}
