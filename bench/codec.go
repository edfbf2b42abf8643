package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/mq/mq"
)

// codecRow judges a whole delivery through a codec against the bare library's round trip, with no
// bus. The codec's own round trip is shown beside them.
func codecRow[T any](name string, v T, ours mq.Codec, bare library) Row {
	return Row{
		Name:      "codec-" + name,
		Subject:   Contender{"mq", fanOut(typedWith[T](mq.WithCodec(ours)), v, 1)},
		Baselines: []Contender{{bare.name, encodeAndDecode(v, bare.marshal, bare.unmarshal)}},
		Others:    []Contender{{"codec-alone", encodeAndDecode(v, ours.Marshal, ours.Unmarshal)}},
		Targets:   timeRatio(1.15),
	}
}

// A library is a format's usual pair of functions.
type library struct {
	name      string
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
}

var (
	bareMsgpack = library{"msgpack", msgpack.Marshal, msgpack.Unmarshal}
	bareJSON    = library{"encoding/json", json.Marshal, json.Unmarshal}
)

// encodeAndDecode takes v through bytes into a new value.
func encodeAndDecode[T any](v T, marshal func(any) ([]byte, error), unmarshal func([]byte, any) error) Workload {
	return func(b *testing.B) error {
		var got *T
		err := timed(b, func() error {
			for range b.N {
				data, err := marshal(v)
				if err != nil {
					return err
				}
				got = new(T)
				if err := unmarshal(data, got); err != nil {
					return err
				}
			}
			return nil
		})
		if err == nil && !reflect.DeepEqual(*got, v) {
			return fmt.Errorf("got %v, want %v", *got, v)
		}
		return err
	}
}

// A format is how a codec writes a value.
type format int

const (
	compactMsgpack format = iota // structs go without their field names, which is quickest
	namedMsgpack
)

// A codec serves a peer that carries only bytes. Buffers are reused, and a []byte goes as it is.
type codec[T any] struct {
	encoder *msgpack.Encoder
	decoder *msgpack.Decoder
	out     bytes.Buffer
	in      bytes.Reader
	value   T // kept here so that passing its address does not allocate
}

func newCodec[T any](f format) *codec[T] {
	c := new(codec[T])
	c.encoder, c.decoder = msgpack.NewEncoder(&c.out), msgpack.NewDecoder(&c.in)
	c.encoder.UseArrayEncodedStructs(f == compactMsgpack)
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
	c.in.Reset(data)
	return c.decoder.Decode(&c.value)
}
