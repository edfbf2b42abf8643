package wire

import (
	"encoding/binary"
	"math"
	"math/bits"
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
	newWriter:       func() writer { return &msgpackWriter{} },
	newReader:       func() reader { return &msgpackReader{} },
}

// timestampExtension is the extension type -1.
const timestampExtension = 0xff

// A msgpackWriter gives each number and length its shortest form.
type msgpackWriter struct{ buffer }

func (w *msgpackWriter) code(c byte)           { w.buf = append(w.buf, c) }
func (w *msgpackWriter) null()                 { w.code(msgpcode.Nil) }
func (w *msgpackWriter) key(name string) error { return w.string(name) }
func (w *msgpackWriter) raw(data []byte)       { w.buf = append(w.buf, data...) }
func (w *msgpackWriter) close(tokenKind)       {}
func (w *msgpackWriter) result() []byte        { return w.buf }

// sized writes a code and the low bytes of n. The codes for 1, 2, 4 and 8 bytes follow each other.
func (w *msgpackWriter) sized(first byte, width int, n uint64) {
	w.code(first + byte(width))
	end := len(w.buf) + 1<<width
	w.buf = binary.BigEndian.AppendUint64(w.buf, n<<(64-8<<width))[:end]
}

// widthOf returns the least width for which 1<<width bytes hold n.
func widthOf(n uint64) int { return bits.Len(uint(bits.Len64(n|1)-1) / 8) }

func (w *msgpackWriter) bool(b bool) {
	if b {
		w.code(msgpcode.True)
	} else {
		w.code(msgpcode.False)
	}
}

func (w *msgpackWriter) uint(n uint64) {
	if n <= math.MaxInt8 {
		w.code(byte(n))
	} else {
		w.sized(msgpcode.Uint8, widthOf(n), n)
	}
}

func (w *msgpackWriter) int(n int64) {
	switch {
	case n >= 0:
		w.uint(uint64(n))
	case n >= -32:
		w.code(byte(n))
	default:
		w.sized(msgpcode.Int8, widthOf(uint64(^n)<<1), uint64(n))
	}
}

func (w *msgpackWriter) float(f float64, bits int) error {
	if bits == 32 {
		w.buf = binary.BigEndian.AppendUint32(append(w.buf, msgpcode.Float), math.Float32bits(float32(f)))
	} else {
		w.buf = binary.BigEndian.AppendUint64(append(w.buf, msgpcode.Double), math.Float64bits(f))
	}
	return nil
}

// string writes what is not UTF-8 as bytes, since other languages refuse it as a string.
func (w *msgpackWriter) string(s string) error {
	switch n := uint64(len(s)); {
	case !utf8.ValidString(s):
		w.sized(msgpcode.Bin8, widthOf(n), n)
	case n <= uint64(msgpcode.FixedStrMask):
		w.code(msgpcode.FixedStrLow | byte(n))
	default:
		w.sized(msgpcode.Str8, widthOf(n), n)
	}
	w.buf = append(w.buf, s...)
	return nil
}

func (w *msgpackWriter) bytes(b []byte) {
	w.sized(msgpcode.Bin8, widthOf(uint64(len(b))), uint64(len(b)))
	w.raw(b)
}

func (w *msgpackWriter) open(kind tokenKind, n int) {
	fixed, wide := msgpcode.FixedArrayLow, msgpcode.Array16
	if kind == tokenMap {
		fixed, wide = msgpcode.FixedMapLow, msgpcode.Map16
	}
	if n <= int(msgpcode.FixedMapMask) {
		w.code(fixed | byte(n))
	} else { // no code has a length of one byte
		w.sized(wide-1, max(widthOf(uint64(n)), 1), uint64(n))
	}
}

func (w *msgpackWriter) time(t time.Time) error {
	seconds, nanos := uint64(t.Unix()), uint64(t.Nanosecond())
	switch {
	case seconds < 1<<32 && nanos == 0:
		w.buf = binary.BigEndian.AppendUint32(append(w.buf, msgpcode.FixExt4, timestampExtension), uint32(seconds))
	case seconds < 1<<34:
		w.buf = binary.BigEndian.AppendUint64(append(w.buf, msgpcode.FixExt8, timestampExtension), nanos<<34|seconds)
	default:
		w.buf = binary.BigEndian.AppendUint32(append(w.buf, msgpcode.Ext8, 12, timestampExtension), uint32(nanos))
		w.buf = binary.BigEndian.AppendUint64(w.buf, seconds)
	}
	return nil
}
