package mq

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/mq/mq/internal/deepcopy"
	"github.com/mq/mq/internal/relay"
	"github.com/mq/mq/internal/wire"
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
	Msgpack Codec = msgpackCodec{}
	// JSON is the JSON codec.
	JSON Codec = jsonCodec{}
)

type msgpackCodec struct{}

func (msgpackCodec) Marshal(v any) ([]byte, error)      { return wire.MarshalMsgpack(v) }
func (msgpackCodec) Unmarshal(data []byte, v any) error { return wire.UnmarshalMsgpack(data, v) }
func (msgpackCodec) ContentType() string                { return "application/msgpack" }

type jsonCodec struct{}

func (jsonCodec) Marshal(v any) ([]byte, error)      { return wire.MarshalJSON(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return wire.UnmarshalJSON(data, v) }
func (jsonCodec) ContentType() string                { return "application/json" }

// The content types of a []byte and a string, which go verbatim.
const (
	bytesContent = "application/octet-stream"
	textContent  = "text/plain"
)

// encoded is a value as it is on the wire. Its body is never changed.
type encoded struct {
	body        []byte
	contentType string
	codec       Codec         // that can read it; nil if it is verbatim, or none is known
	from        reflect.Type  // nil unless it was published in this process
	receipt     relay.Receipt // zero unless a driver delivered it
}

var (
	encodedKind = kindOf(reflect.TypeFor[encoded]())
	anyType     = reflect.TypeFor[any]()
	bytesType   = reflect.TypeFor[[]byte]()
	stringType  = reflect.TypeFor[string]()
)

// encode encodes v, whose kind is k, with the bus's codec.
func (m *MQ) encode(k *kind, v any) (encoded, error) {
	if err := m.names.claim(k); err != nil {
		return encoded{}, fmt.Errorf("%w: %w", ErrBadValue, err)
	}
	return encode(m.codec, v)
}

func encode(codec Codec, v any) (e encoded, err error) {
	e.from = reflect.TypeOf(v)
	switch v := v.(type) {
	case []byte:
		if err = checkSize(e.from, len(v)); err == nil {
			e.body, e.contentType = bytes.Clone(v), bytesContent
		}
		return e, err
	case string:
		if err = checkSize(e.from, len(v)); err == nil {
			e.body, e.contentType = []byte(v), textContent
		}
		return e, err
	}
	err = guard(func() (err error) {
		e.codec, e.contentType = codec, codec.ContentType()
		e.body, err = codec.Marshal(v)
		return err
	})
	if err != nil {
		return e, fmt.Errorf("%w: cannot encode %T: %w", ErrBadValue, v, err)
	}
	return e, checkSize(e.from, len(e.body))
}

func checkSize(t reflect.Type, body int) error {
	if body > deepcopy.MaxSize {
		return fmt.Errorf("%w: %v encodes to %d bytes, and the limit is 64 MiB", ErrTooLarge, t, body)
	}
	return nil
}

// received describes a body from outside the bus, whose own codec may be nil. A body that does not
// say what it is counts as that codec's.
func received(body []byte, contentType string, own Codec) encoded {
	e := encoded{body: body, contentType: contentType}
	for _, codec := range []Codec{own, Msgpack, JSON} {
		if codec != nil && (contentType == "" || mediaType(codec.ContentType()) == mediaType(contentType)) {
			e.codec = codec
			break
		}
	}
	return e
}

func mediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}

func (e encoded) parcel(meta Meta) parcel { return newParcel(meta, e, len(e.body)) }

// verbatim returns the type of a body that is its own value, or nil.
func (e encoded) verbatim() reflect.Type {
	if e.codec != nil && e.from != nil {
		return nil
	}
	switch mediaType(e.contentType) {
	case bytesContent:
		return bytesType
	case textContent:
		return stringType
	}
	return nil
}

// decode returns a new value of type t.
func (e encoded) decode(t reflect.Type) (reflect.Value, error) {
	as := e.verbatim()
	if e.contentType == "" && (t == bytesType || t == stringType) {
		as = t
	}
	if as != nil {
		v := reflect.ValueOf(bytes.Clone(e.body)).Convert(as)
		switch {
		case !as.AssignableTo(t):
			return wire.Convert(v, t)
		case t.Kind() == reflect.Interface:
			return v, nil
		}
		return v.Convert(t), nil // which may be declared, like json.RawMessage
	}
	if e.codec == nil {
		return reflect.Value{}, fmt.Errorf("no codec reads the content type %q; give one with WithCodec", e.contentType)
	}
	into := reflect.New(t)
	if t.Kind() == reflect.Pointer { // codecs expect a pointer to a value, and handlers no nil
		into = reflect.New(t.Elem())
	}
	body := e.body
	if e.codec != Msgpack && e.codec != JSON { // it may keep the bytes, or change them
		body = bytes.Clone(body)
	}
	err := guard(func() error { return e.codec.Unmarshal(body, into.Interface()) })
	switch {
	case err != nil:
		return reflect.Value{}, err
	case t.Kind() == reflect.Pointer:
		return into.Convert(t), nil
	case t.Kind() != reflect.Interface:
		return into.Elem(), nil
	case into.Elem().IsNil():
		return reflect.Value{}, errors.New("the body is nil")
	default:
		return into.Elem().Elem(), nil
	}
}

// show returns the value as well as it can be read: as it was published, as the likely type (which
// may be nil), as maps and slices, or as bytes.
func (e encoded) show(likely reflect.Type) any {
	for _, t := range []reflect.Type{e.from, likely, anyType} {
		if t == nil {
			continue
		}
		if v, err := e.decode(t); err == nil {
			return v.Interface()
		}
	}
	return bytes.Clone(e.body)
}
