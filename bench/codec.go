package bench

import (
	"bytes"
	"encoding/json"

	"github.com/vmihailenco/msgpack/v5"
)

// A format is how a codec writes a value.
type format int

const (
	compactMsgpack format = iota // structs go without their field names, which is quickest
	namedMsgpack
	plainJSON
)

// A codec serves a peer that carries only bytes. Buffers are reused, and a []byte goes as it is.
type codec[T any] struct {
	format  format
	encoder interface{ Encode(v any) error }
	decoder *msgpack.Decoder
	out     bytes.Buffer
	in      bytes.Reader
	value   T // kept here so that passing its address does not allocate
}

func newCodec[T any](f format) *codec[T] {
	c := &codec[T]{format: f}
	if f == plainJSON {
		c.encoder = json.NewEncoder(&c.out)
		return c
	}
	encoder := msgpack.NewEncoder(&c.out)
	encoder.UseArrayEncodedStructs(f == compactMsgpack)
	c.encoder, c.decoder = encoder, msgpack.NewDecoder(&c.in)
	return c
}

// encode returns bytes that are valid until its next call.
func (c *codec[T]) encode(v T) ([]byte, error) {
	c.value = v
	if raw, ok := any(&c.value).(*[]byte); ok {
		return *raw, nil
	}
	c.out.Reset()
	err := c.encoder.Encode(&c.value)
	return c.out.Bytes(), err
}

// deliver gives t a new value, or fails the run.
func (c *codec[T]) deliver(data []byte, t *tally[T]) {
	if err := c.decode(data); err != nil {
		t.fail(err)
		return
	}
	t.take(c.value)
}

func (c *codec[T]) decode(data []byte) error {
	var zero T
	c.value = zero
	if raw, ok := any(&c.value).(*[]byte); ok {
		*raw = data
		return nil
	}
	if c.format == plainJSON {
		return json.Unmarshal(data, &c.value)
	}
	c.in.Reset(data)
	return c.decoder.Decode(&c.value)
}
