package mq

import (
	"github.com/mq/mq/internal/body"
)

// A Codec turns values into message bodies and back. It must be safe for concurrent use.
type Codec interface {
	Marshal(v any) ([]byte, error)
	// Unmarshal decodes data into the value that v points to.
	Unmarshal(data []byte, v any) error
	// ContentType returns the MIME type of the bodies.
	ContentType() string
}

// The built-in codecs refuse a value that would not survive, and never decode a wrong one.
var (
	// Msgpack is the MessagePack codec.
	Msgpack Codec
	// JSON is the JSON codec.
	JSON Codec
)

// They are set here so that their documentation names no internal package.
func init() { Msgpack, JSON = body.Msgpack, body.JSON }
