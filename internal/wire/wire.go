// Package wire turns values into msgpack or JSON and back, and converts between types in memory.
// It gives the right value or an error that names the field: never a wrong value, never a panic.
//
// Each type is analysed once per format into a plan. One encoder and one decoder follow the plans,
// so both formats obey the same rules; a format supplies only a writer and a reader of single
// tokens. The libraries serve users' marshalers, and the tests compare with them. Their own walks
// drop fields, wrap numbers around and trust the lengths that the input claims.
package wire

import (
	"bytes"
	"fmt"
	"reflect"
)

// MarshalMsgpack encodes v. It refuses a value that would not survive, such as a set unexported
// field, a channel or a cycle. A field is named by its msgpack tag, else its json tag, else its name.
func MarshalMsgpack(v any) ([]byte, error) { return msgpackFormat.marshal(v) }

// UnmarshalMsgpack replaces what into points to with the value in data, which may be untrusted.
// The result shares no memory with data. Inside an interface, an integer is an int64 (a uint64 only
// above math.MaxInt64) and a float is a float64. Times are in UTC.
func UnmarshalMsgpack(data []byte, into any) error { return msgpackFormat.unmarshal(data, into) }

// MarshalJSON is like [MarshalMsgpack], with the tags and marshalers of encoding/json.
func MarshalJSON(v any) ([]byte, error) { return jsonFormat.marshal(v) }

// UnmarshalJSON is like [UnmarshalMsgpack], with the tags and unmarshalers of encoding/json.
func UnmarshalJSON(data []byte, into any) error { return jsonFormat.unmarshal(data, into) }

func (f *format) marshal(v any) ([]byte, error) {
	e := f.encoder()
	defer e.release()
	if err := e.dynamic(v, nil); err != nil {
		return nil, rooted(err, reflect.TypeOf(v))
	}
	data, err := e.finish()
	return bytes.Clone(data), err
}

func (f *format) unmarshal(data []byte, into any) error {
	v := reflect.ValueOf(into)
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return fmt.Errorf("cannot decode into %T: it must be a pointer that is not nil", into)
	}
	v = v.Elem()
	v.SetZero()
	return rooted(f.decode(data, v, f.planOf(v.Type())), v.Type())
}
