package wire

import (
	"encoding/binary"
	"reflect"
	"slices"
)

// Properties are a message's properties, in the order of their flags. A nil one is absent,
// which some clients tell from empty.
type Properties struct {
	ContentType     *string
	ContentEncoding *string
	Headers         Table
	DeliveryMode    *uint8
	Priority        *uint8
	CorrelationID   *string
	ReplyTo         *string
	Expiration      *string
	MessageID       *string
	Timestamp       *uint64
	Type            *string
	UserID          *string
	AppID           *string
	ClusterID       *string
}

// Or returns the property p, or the zero value if it is absent.
func Or[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// Content is what follows a method that carries a message.
type Content struct {
	Properties
	Body []byte
}

const firstPropertyFlag uint16 = 1 << 15

// DecodeHeader decodes a content header frame's payload.
func DecodeHeader(payload []byte) (p Properties, bodySize uint64, err error) {
	d := decoder{rest: payload}
	class, _ := d.uint16(), d.uint16()
	if d.err == nil && class != classBasic {
		return p, 0, UnexpectedFrame.Errorf("a content header of class %d follows a method of class %d", class, classBasic)
	}
	bodySize = d.uint64()
	flags := d.uint16()
	v := reflect.ValueOf(&p).Elem()
	for i := range v.NumField() {
		if flags&firstPropertyFlag != 0 {
			d.field(v.Field(i))
		}
		flags <<= 1
	}
	if flags != 0 {
		d.fail("a content header flags properties that do not exist")
	}
	return p, bodySize, d.finish()
}

// AppendHeader appends a content header frame.
func AppendHeader(b []byte, channel uint16, p *Properties, bodySize uint64) []byte {
	return appendFrame(b, FrameHeader, channel, func(b []byte) []byte {
		b = binary.BigEndian.AppendUint16(b, classBasic)
		b = binary.BigEndian.AppendUint64(append(b, 0, 0), bodySize)
		flagsAt, flags := len(b), uint16(0)
		b = append(b, 0, 0)
		v := reflect.ValueOf(p).Elem()
		for i := range v.NumField() {
			if f := v.Field(i); !f.IsNil() {
				flags |= firstPropertyFlag >> i
				b = appendField(b, f)
			}
		}
		binary.BigEndian.PutUint16(b[flagsAt:], flags)
		return b
	})
}

// AppendContent appends c as a header frame and body frames of at most frameMax bytes.
func AppendContent(b []byte, channel uint16, c *Content, frameMax int) []byte {
	b = AppendHeader(b, channel, &c.Properties, uint64(len(c.Body)))
	for part := range slices.Chunk(c.Body, frameMax-frameOverhead) {
		b = AppendFrame(b, Frame{Type: FrameBody, Channel: channel, Payload: part})
	}
	return b
}
