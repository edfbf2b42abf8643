package wire

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"
)

// MaxDepth is how deep tables and arrays may nest.
const MaxDepth = 128

// Table is a field table. A value is nil, a bool, int8, uint8, int16, uint16, int32, uint32,
// int64, float32, float64, [Decimal], string, []byte, time.Time, []any or Table.
type Table = map[string]any

// Decimal is Value divided by ten to the power of Scale.
type Decimal struct {
	Scale uint8
	Value uint32
}

// DecodeTable decodes a table's entries, given without their size.
func DecodeTable(entries []byte) (Table, error) {
	d := decoder{rest: appendLongString(nil, entries)}
	table := d.table()
	return table, d.finish()
}

// CloneTable returns a deep copy of t.
func CloneTable(t Table) Table {
	clone := maps.Clone(t)
	for name, v := range clone {
		clone[name] = cloneValue(v)
	}
	return clone
}

func cloneValue(v any) any {
	switch v := v.(type) {
	case Table:
		return CloneTable(v)
	case []byte:
		return bytes.Clone(v)
	case []any:
		clone := make([]any, len(v))
		for i := range v {
			clone[i] = cloneValue(v[i])
		}
		return clone
	}
	return v
}

// Integer returns the value of an integer field of any width.
func Integer(v any) (int64, bool) {
	switch n := reflect.ValueOf(v); {
	case n.CanInt():
		return n.Int(), true
	case n.CanUint():
		return int64(n.Uint()), true
	}
	return 0, false
}

// Equal compares two field values as RabbitMQ does: the width of a number does not matter,
// nor whether bytes were sent as a string, but 1, 1.0 and "1" all differ.
func Equal(a, b any) bool { return reflect.DeepEqual(widen(a), widen(b)) }

func widen(v any) any {
	if n, ok := Integer(v); ok {
		return n
	}
	switch v := v.(type) {
	case float32:
		return float64(v)
	case []byte:
		return string(v)
	}
	return v
}

// nested calls element until a sized run of bytes is used up.
func (d *decoder) nested(element func()) {
	inner := d.sized()
	if d.depth == MaxDepth {
		d.fail("tables and arrays nest more than %d deep", MaxDepth)
		return
	}
	outer := d.rest
	d.rest = inner
	d.depth++
	for len(d.rest) > 0 {
		element()
	}
	d.depth--
	if d.err == nil {
		d.rest = outer
	}
}

func (d *decoder) table() Table {
	table := Table{}
	d.nested(func() {
		name, v := d.shortString(), d.value()
		if _, repeated := table[name]; !repeated {
			table[name] = v
		}
	})
	return table
}

func (d *decoder) value() any {
	switch tag := d.uint8(); tag {
	case 'V':
		return nil
	case 't':
		return d.uint8() != 0
	case 'b':
		return int8(d.uint8())
	case 'B':
		return d.uint8()
	case 's':
		return int16(d.uint16())
	case 'u':
		return d.uint16()
	case 'I':
		return int32(d.uint32())
	case 'i':
		return d.uint32()
	case 'l', 'L':
		return int64(d.uint64())
	case 'f':
		return math.Float32frombits(d.uint32())
	case 'd':
		return math.Float64frombits(d.uint64())
	case 'D':
		return Decimal{Scale: d.uint8(), Value: d.uint32()}
	case 'S':
		return string(d.sized())
	case 'x':
		return bytes.Clone(d.sized())
	case 'T':
		return time.Unix(int64(d.uint64()), 0)
	case 'A':
		array := []any{}
		d.nested(func() { array = append(array, d.value()) })
		return array
	case 'F':
		return d.table()
	default:
		d.fail("unknown field type %q", tag)
		return nil
	}
}

// AppendTable appends t sorted by name, so that equal tables have equal encodings.
func AppendTable(b []byte, t Table) []byte {
	return appendSized(b, func(b []byte) []byte {
		for _, name := range slices.Sorted(maps.Keys(t)) {
			b = appendValue(appendShortString(b, name), t[name])
		}
		return b
	})
}

func appendValue(b []byte, v any) []byte {
	switch v := v.(type) {
	case nil:
		return append(b, 'V')
	case bool:
		if v {
			return append(b, 't', 1)
		}
		return append(b, 't', 0)
	case int8:
		return append(b, 'b', byte(v))
	case uint8:
		return append(b, 'B', v)
	case int16:
		return appendUnsigned(append(b, 's'), uint64(v), 2)
	case uint16:
		return appendUnsigned(append(b, 'u'), uint64(v), 2)
	case int32:
		return appendUnsigned(append(b, 'I'), uint64(v), 4)
	case uint32:
		return appendUnsigned(append(b, 'i'), uint64(v), 4)
	case int64:
		return appendUnsigned(append(b, 'l'), uint64(v), 8)
	case float32:
		return appendUnsigned(append(b, 'f'), uint64(math.Float32bits(v)), 4)
	case float64:
		return appendUnsigned(append(b, 'd'), math.Float64bits(v), 8)
	case Decimal:
		return appendUnsigned(append(b, 'D', v.Scale), uint64(v.Value), 4)
	case string:
		return appendLongString(append(b, 'S'), v)
	case []byte:
		return appendLongString(append(b, 'x'), v)
	case time.Time:
		return appendUnsigned(append(b, 'T'), uint64(v.Unix()), 8)
	case []any:
		return appendSized(append(b, 'A'), func(b []byte) []byte {
			for _, element := range v {
				b = appendValue(b, element)
			}
			return b
		})
	case Table:
		return AppendTable(append(b, 'F'), v)
	default:
		panic(fmt.Sprintf("wire: a table cannot hold a %T", v))
	}
}
