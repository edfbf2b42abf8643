package mq

import (
	"crypto/rand"
	"encoding/hex"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
)

// Message is a published value and what the bus knows about it.
type Message[T any] struct {
	Meta
	Value T
}

// Meta describes a message.
type Meta struct {
	Topic   string
	Key     string // "" if it has none
	Attempt int    // 1 on the first delivery

	serial   uint64
	typeName *string
	notes    *note
}

// ID returns the id given by [WithID], or else a unique one. It is the same for all subscriptions
// and attempts.
func (m Meta) ID() string {
	if n := m.notes.find(idOption, ""); n != nil {
		return n.value
	}
	if m.serial == 0 {
		return ""
	}
	return idPrefix() + strconv.FormatUint(m.serial, 16)
}

// Type returns the name of the published type: its MessageType() string, or else package.Name.
// Predeclared and anonymous types have none.
func (m Meta) Type() string {
	if m.typeName == nil {
		return ""
	}
	return *m.typeName
}

// Header returns the value of a header, or "" if the message does not have it.
func (m Meta) Header(name string) string {
	if n := m.notes.find(headerOption, name); n != nil {
		return n.value
	}
	return ""
}

// Headers iterates over the headers, sorted by name.
func (m Meta) Headers() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		headers := m.headerMap()
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			if !yield(name, headers[name]) {
				return
			}
		}
	}
}

// WithHeader returns a copy of m that has the header set.
func (m Meta) WithHeader(name, value string) Meta {
	m.notes = &note{WithHeader(name, value), m.notes}
	return m
}

// headerMap returns the headers, or nil if there are none.
func (m Meta) headerMap() map[string]string {
	var headers map[string]string
	for n := m.notes; n != nil; n = n.next {
		if _, newer := headers[n.name]; n.kind != headerOption || newer {
			continue
		}
		if headers == nil {
			headers = make(map[string]string)
		}
		headers[n.name] = n.value
	}
	return headers
}

// restoreMeta describes a message that comes from outside this bus.
func restoreMeta(id, topic, key, typeName string, headers map[string]string) Meta {
	meta := Meta{Topic: topic, Key: key, Attempt: 1, serial: serials.Add(1), typeName: &typeName}
	room := make([]note, 0, 1+len(headers))
	if id != "" {
		meta.addNote(&room, WithID(id))
	}
	for name, value := range headers {
		meta.addNote(&room, WithHeader(name, value))
	}
	return meta
}

// identify gives a new message its id, for code that sees it before a block does.
func (m *Meta) identify() {
	m.Attempt = 1
	if m.serial == 0 {
		m.serial = serials.Add(1)
	}
}

// size returns the bytes that the description adds to its value in a backlog.
func (m *Meta) size() int {
	size, notes, delayed := len(m.Key), 0, false
	for n := m.notes; n != nil; n = n.next {
		size, notes, delayed = size+len(n.name)+len(n.value), notes+1, delayed || n.delay > 0
	}
	if delayed { // no count bounds these, so all that they keep has to be charged
		size += len(m.Topic) + notes*noteSize
	}
	return size
}

var noteSize = int(reflect.TypeFor[note]().Size())

var (
	serials  atomic.Uint64
	idPrefix = sync.OnceValue(func() string {
		var random [10]byte
		_, _ = rand.Read(random[:]) // it never fails
		return hex.EncodeToString(random[:]) + "-"
	})
)

// A note is a publish option that a message carries, in an immutable list with the newest first.
type note struct {
	PublishOption
	next *note
}

func (n *note) find(kind optionKind, name string) *note {
	for n != nil && (n.kind != kind || n.name != name) {
		n = n.next
	}
	return n
}

// addNote adds a note, which it stores in the spare capacity of room.
func (m *Meta) addNote(room *[]note, opt PublishOption) {
	*room = append(*room, note{opt, m.notes})
	m.notes = &(*room)[len(*room)-1]
}
