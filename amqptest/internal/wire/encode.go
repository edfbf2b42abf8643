package wire

import (
	"encoding/binary"
	"math"
	"reflect"
	"strings"
)

// MaxShortString is the most bytes that a name or routing key can have.
const MaxShortString = math.MaxUint8

// appendUnsigned appends the low size bytes of n, big-endian.
func appendUnsigned(b []byte, n uint64, size uintptr) []byte {
	var padded [8]byte
	binary.BigEndian.PutUint64(padded[:], n)
	return append(b, padded[8-size:]...)
}

// appendShortString cuts s to fit, which only reply texts need.
func appendShortString(b []byte, s string) []byte {
	if len(s) > MaxShortString {
		s = strings.ToValidUTF8(s[:MaxShortString], "")
	}
	return append(append(b, byte(len(s))), s...)
}

func appendLongString[S string | []byte](b []byte, s S) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(s))), s...)
}

// appendSized appends what contents appends, preceded by its size.
func appendSized(b []byte, contents func([]byte) []byte) []byte {
	start := len(b) + 4
	b = contents(append(b, 0, 0, 0, 0))
	binary.BigEndian.PutUint32(b[start-4:], uint32(len(b)-start))
	return b
}

// appendField appends v, by the rules given at [Method].
func appendField(b []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.String:
		return appendShortString(b, v.String())
	case reflect.Slice:
		return appendLongString(b, v.Bytes())
	case reflect.Map:
		return AppendTable(b, v.Interface().(Table))
	case reflect.Pointer:
		return appendField(b, v.Elem())
	case reflect.Struct:
		return appendFields(b, v)
	default:
		return appendUnsigned(b, v.Uint(), v.Type().Size())
	}
}

func appendFields(b []byte, v reflect.Value) []byte {
	var mask uint8 // zero unless the previous field was a bit
	for i := range v.NumField() {
		f := v.Field(i)
		if f.Kind() != reflect.Bool {
			b, mask = appendField(b, f), 0
			continue
		}
		if mask <<= 1; mask == 0 {
			b, mask = append(b, 0), 1
		}
		if f.Bool() {
			b[len(b)-1] |= mask
		}
	}
	return b
}
