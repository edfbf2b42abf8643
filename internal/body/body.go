// Package body holds values in their encoded form, and picks the codec that reads each.
package body

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/mq/mq/internal/deepcopy"
	"github.com/mq/mq/internal/errs"
	"github.com/mq/mq/internal/guard"
	"github.com/mq/mq/internal/wire"
)

// The content types of a []byte and a string, which go verbatim.
const (
	bytesContent = "application/octet-stream"
	textContent  = "text/plain"
)

var (
	anyType    = reflect.TypeFor[any]()
	bytesType  = reflect.TypeFor[[]byte]()
	stringType = reflect.TypeFor[string]()
)

// A Body is a value as it is on the wire. Its Data is never changed, so copies may share it.
type Body struct {
	Data        []byte
	ContentType string
	From        reflect.Type // nil unless it was published in this process
	Receipt     Receipt      // zero unless a driver delivered it

	codec Codec // nil if it is verbatim, or no known codec reads it
}

// A Receipt ties a body to its original on a broker.
type Receipt struct {
	Session interface{ Acknowledge(id uint64) }
	ID      uint64
}

// Acknowledge has the broker remove the original.
func (r Receipt) Acknowledge() { r.Session.Acknowledge(r.ID) }

// Encode returns the body of v.
func Encode(codec Codec, v any) (b Body, err error) {
	b.From = reflect.TypeOf(v)
	switch v := v.(type) {
	case []byte:
		if err = checkSize(b.From, len(v)); err == nil {
			b.Data, b.ContentType = bytes.Clone(v), bytesContent
		}
		return b, err
	case string:
		if err = checkSize(b.From, len(v)); err == nil {
			b.Data, b.ContentType = []byte(v), textContent
		}
		return b, err
	}
	err = guard.Run(func() (err error) {
		b.codec, b.ContentType = codec, codec.ContentType()
		b.Data, err = codec.Marshal(v)
		return err
	})
	if err != nil {
		return b, fmt.Errorf("%w: cannot encode %T: %w", errs.ErrBadValue, v, err)
	}
	return b, checkSize(b.From, len(b.Data))
}

func checkSize(t reflect.Type, size int) error {
	if size > deepcopy.MaxSize {
		return fmt.Errorf("%w: %v encodes to %d bytes, and the limit is 64 MiB", deepcopy.ErrTooLarge, t, size)
	}
	return nil
}

// Received describes a body from outside the bus, whose own codec may be nil. A body that does not say
// what it is counts as that codec's.
func Received(data []byte, contentType string, own Codec) Body {
	b := Body{Data: data, ContentType: contentType}
	for _, codec := range []Codec{own, Msgpack, JSON} {
		if codec != nil && (contentType == "" || mediaType(codec.ContentType()) == mediaType(contentType)) {
			b.codec = codec
			break
		}
	}
	return b
}

func mediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}

// Verbatim returns the type of a body that is its own value, or nil.
func (b Body) Verbatim() reflect.Type {
	if b.codec != nil && b.From != nil {
		return nil
	}
	switch mediaType(b.ContentType) {
	case bytesContent:
		return bytesType
	case textContent:
		return stringType
	}
	return nil
}

// Decode returns a new value of type t.
func (b Body) Decode(t reflect.Type) (reflect.Value, error) {
	as := b.Verbatim()
	if b.ContentType == "" && (t == bytesType || t == stringType) {
		as = t
	}
	if as != nil {
		v := reflect.ValueOf(bytes.Clone(b.Data)).Convert(as)
		switch {
		case !as.AssignableTo(t):
			return wire.Convert(v, t)
		case t.Kind() == reflect.Interface:
			return v, nil
		}
		return v.Convert(t), nil // It may be a declared type, like json.RawMessage.
	}
	if b.codec == nil {
		return reflect.Value{}, fmt.Errorf("no codec reads the content type %q; give one with WithCodec", b.ContentType)
	}
	into := reflect.New(t)
	if t.Kind() == reflect.Pointer { // Codecs expect a pointer to a value, and handlers no nil.
		into = reflect.New(t.Elem())
	}
	data := b.Data
	if b.codec != Msgpack && b.codec != JSON { // It may keep the bytes, or change them.
		data = bytes.Clone(data)
	}
	err := guard.Run(func() error { return b.codec.Unmarshal(data, into.Interface()) })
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

// DecodeBestEffort returns the value as well as it can be read: as it was published, as the likely type
// (which may be nil), as maps and slices, or as bytes.
func (b Body) DecodeBestEffort(likely reflect.Type) any {
	for _, t := range []reflect.Type{b.From, likely, anyType} {
		if t == nil {
			continue
		}
		if v, err := b.Decode(t); err == nil {
			return v.Interface()
		}
	}
	return bytes.Clone(b.Data)
}
