package body

import "github.com/mq/mq/internal/wire"

// A Codec is an mq.Codec.
type Codec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
	ContentType() string
}

// The built-in codecs.
var (
	Msgpack Codec = msgpackCodec{}
	JSON    Codec = jsonCodec{}
)

type msgpackCodec struct{}

func (msgpackCodec) Marshal(v any) ([]byte, error)      { return wire.MarshalMsgpack(v) }
func (msgpackCodec) Unmarshal(data []byte, v any) error { return wire.UnmarshalMsgpack(data, v) }
func (msgpackCodec) ContentType() string                { return "application/msgpack" }

type jsonCodec struct{}

func (jsonCodec) Marshal(v any) ([]byte, error)      { return wire.MarshalJSON(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return wire.UnmarshalJSON(data, v) }
func (jsonCodec) ContentType() string                { return "application/json" }
