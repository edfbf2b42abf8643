package bench

import (
	"bytes"

	"github.com/vmihailenco/msgpack/v5"
)

// A codec serves a peer that carries only bytes. It is msgpack at its quickest: buffers are
// reused, structs go without their field names, and a []byte goes as it is.
type codec[T any] struct {
	encoder *msgpack.Encoder
	decoder *msgpack.Decoder
	out     bytes.Buffer
	in      bytes.Reader
	value   T // kept here so that passing its address does not allocate
}

func newCodec[T any]() *codec[T] {
	c := new(codec[T])
	c.encoder, c.decoder = msgpack.NewEncoder(&c.out), msgpack.NewDecoder(&c.in)
	c.encoder.UseArrayEncodedStructs(true)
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
	var zero T
	c.value = zero
	if raw, ok := any(&c.value).(*[]byte); ok {
		*raw = data
	} else {
		c.in.Reset(data)
		if err := c.decoder.Decode(&c.value); err != nil {
			t.fail(err)
			return
		}
	}
	t.take(c.value)
}
