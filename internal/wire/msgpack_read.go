package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

var errTruncated = errors.New("the msgpack data ends before its value does")

// A header tells what follows a code.
type header struct {
	kind  tokenKind
	width uint8 // bytes of the number or length that comes next
	value int8  // that number or length, if the code itself holds it
}

var headers = func() (table [256]header) {
	for c := range 256 {
		switch c := byte(c); {
		case msgpcode.IsFixedNum(c):
			table[c] = header{kind: tokenInt, value: int8(c)}
		case msgpcode.IsFixedMap(c):
			table[c] = header{kind: tokenMap, value: int8(c & msgpcode.FixedMapMask)}
		case msgpcode.IsFixedArray(c):
			table[c] = header{kind: tokenArray, value: int8(c & msgpcode.FixedArrayMask)}
		case msgpcode.IsFixedString(c):
			table[c] = header{kind: tokenString, value: int8(c & msgpcode.FixedStrMask)}
		case msgpcode.FixExt1 <= c && c <= msgpcode.FixExt16:
			table[c] = header{kind: tokenExtension, value: 1 << (c - msgpcode.FixExt1)}
		}
	}
	series := func(kind tokenKind, first byte, widths ...uint8) {
		for i, width := range widths {
			table[int(first)+i] = header{kind: kind, width: width}
		}
	}
	series(tokenBytes, msgpcode.Bin8, 1, 2, 4)
	series(tokenExtension, msgpcode.Ext8, 1, 2, 4)
	series(tokenFloat, msgpcode.Float, 4, 8)
	series(tokenUint, msgpcode.Uint8, 1, 2, 4, 8)
	series(tokenInt, msgpcode.Int8, 1, 2, 4, 8)
	series(tokenString, msgpcode.Str8, 1, 2, 4)
	series(tokenArray, msgpcode.Array16, 2, 4)
	series(tokenMap, msgpcode.Map16, 2, 4)
	table[msgpcode.Nil] = header{kind: tokenNil}
	table[msgpcode.False] = header{kind: tokenBool}
	table[msgpcode.True] = header{kind: tokenBool, value: 1}
	return table
}()

type msgpackReader struct {
	input
	// owed counts the values that headers have announced and that are still to come. Each takes at
	// least a byte, so all the open headers together cannot claim more than the input holds.
	owed uint64
}

func (r *msgpackReader) reset(data []byte) error {
	r.input, r.owed = input{data: data}, 1
	return nil
}

func (r *msgpackReader) end() error {
	if r.left() > 0 {
		return fmt.Errorf("%d bytes follow the msgpack value", r.left())
	}
	return nil
}

func (r *msgpackReader) member(t *token, _ tokenKind, length, i int) (bool, error) {
	if i == length {
		return false, nil
	}
	return true, r.next(t)
}

func (r *msgpackReader) knownKey(key []byte, length, i int) bool {
	if i == length || !r.pass(key) {
		return false
	}
	r.owed--
	return true
}

func (r *msgpackReader) next(t *token) error {
	if r.left() == 0 {
		return errTruncated
	}
	h := headers[r.data[r.pos]]
	t.kind, t.bits, t.data, t.start = h.kind, uint64(h.value), nil, r.pos
	r.pos++
	r.owed--
	if h.width > 0 {
		if err := r.number(t, int(h.width)); err != nil {
			return err
		}
	}
	switch h.kind {
	case tokenString, tokenBytes:
		return r.payload(t)
	case tokenArray:
		return r.announce(t.bits)
	case tokenMap:
		return r.announce(2 * t.bits)
	case tokenExtension:
		return r.extension(t)
	case 0:
		return fmt.Errorf("byte %d, %#x, begins no msgpack value", t.start, r.data[t.start])
	}
	return nil
}

// number reads the number or length that follows t's code.
func (r *msgpackReader) number(t *token, width int) error {
	if width > r.left() {
		return errTruncated
	}
	var n uint64
	for _, b := range r.data[r.pos:][:width] {
		n = n<<8 | uint64(b)
	}
	r.pos += width
	switch unused := 64 - 8*width; {
	case t.kind == tokenInt:
		n = uint64(int64(n<<unused) >> unused)
	case t.kind == tokenUint && n <= math.MaxInt64:
		t.kind = tokenInt
	case t.kind == tokenFloat && width == 4:
		n = math.Float64bits(float64(math.Float32frombits(uint32(n))))
	}
	t.bits = n
	return nil
}

func (r *msgpackReader) payload(t *token) error {
	if t.bits > uint64(r.left()) {
		return errTruncated
	}
	t.data = r.data[r.pos:][:t.bits]
	r.pos += len(t.data)
	return nil
}

func (r *msgpackReader) extension(t *token) error {
	if r.left() == 0 {
		return errTruncated
	}
	if r.data[r.pos] == timestampExtension {
		t.kind = tokenTime
	}
	r.pos++
	return r.payload(t)
}

func (r *msgpackReader) announce(values uint64) error {
	if r.owed += values; r.owed > uint64(r.left()) {
		return errTruncated
	}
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
