// Package message describes messages. Package mq shows the same under its own types.
package message

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/mq/mq/internal/errs"
)

// A Message is a value and its description.
type Message[T any] struct {
	Meta
	Value T
}

// Meta describes a message. Copies share only what never changes.
type Meta struct {
	Topic   string
	Key     string
	Attempt int
	Attributes
}

// Attributes is the part of a Meta that users see only through its methods.
type Attributes struct {
	Serial   uint64  // numbers the publishes of the process; 0 until one is given
	TypeName *string // a pointer, since every message of a type has the same
	options  *attribute
}

// MaxTopic is the most bytes of a topic or a pattern.
const MaxTopic = 255

// CheckTopic refuses a topic or a pattern, as what says, that is too long.
func CheckTopic(what, topic string) error {
	if len(topic) > MaxTopic {
		return fmt.Errorf("%w: the %s %.40q… has %d bytes; shorten it to %d, and move ids into the key or a header",
			errs.ErrBadTopic, what, topic, len(topic), MaxTopic)
	}
	return nil
}

var (
	serials  atomic.Uint64
	idPrefix = sync.OnceValue(func() string {
		var random [10]byte
		_, _ = rand.Read(random[:]) // It never fails.
		return hex.EncodeToString(random[:]) + "-"
	})
)

// ReserveSerials returns the last of n serials that are the caller's to give out.
func ReserveSerials(n uint64) uint64 { return serials.Add(n) }

// Identify gives a new message its id, for code that sees it before a block does.
func (m *Meta) Identify() {
	m.Attempt = 1
	if m.Serial == 0 {
		m.Serial = ReserveSerials(1)
	}
}

// Restore describes a message that comes from outside this bus.
func Restore(id, topic, key, typeName string, headers map[string]string) Meta {
	meta := Meta{Topic: topic, Key: key}
	meta.TypeName = &typeName
	meta.Identify()
	list := NewList(1 + len(headers))
	if id != "" {
		meta.Add(&list, Option{Kind: ID, Value: id})
	}
	for name, value := range headers {
		meta.Add(&list, Option{Kind: Header, Name: name, Value: value})
	}
	return meta
}

// ID returns the id that the publisher gave, or else one made of the serial.
func (a Attributes) ID() string {
	if id := a.options.find(ID, ""); id != nil {
		return id.Value
	}
	if a.Serial == 0 {
		return ""
	}
	return idPrefix() + strconv.FormatUint(a.Serial, 16)
}

// Type returns the name of the published type, or "".
func (a Attributes) Type() string {
	if a.TypeName == nil {
		return ""
	}
	return *a.TypeName
}

// Header returns the value of a header, or "".
func (a Attributes) Header(name string) string {
	if header := a.options.find(Header, name); header != nil {
		return header.Value
	}
	return ""
}

// Headers iterates over the headers, sorted by name.
func (a Attributes) Headers() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		headers := a.HeaderMap()
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			if !yield(name, headers[name]) {
				return
			}
		}
	}
}

// HeaderMap returns the headers, or nil if there are none.
func (a Attributes) HeaderMap() map[string]string {
	var headers map[string]string
	for o := a.options; o != nil; o = o.next {
		if _, newer := headers[o.Name]; o.Kind != Header || newer {
			continue
		}
		if headers == nil {
			headers = make(map[string]string)
		}
		headers[o.Name] = o.Value
	}
	return headers
}
