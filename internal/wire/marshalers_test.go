package wire_test

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

// Tagged is generic, and has only the marshalers that it embeds.
type Tagged[T any] struct {
	time.Time
	Tag T
}

// Leaf has an unmarshaler that keeps the bytes that it is given.
type Leaf []byte

func (l Leaf) MarshalText() ([]byte, error)     { return l, nil }
func (l *Leaf) UnmarshalText(text []byte) error { *l = text; return nil }

type WithLeaf struct {
	Leaf
	N int
}

// Zone overrides the marshalers that it embeds.
type Zone struct {
	Leaf
	Name string
}

func (z Zone) MarshalText() ([]byte, error) { return []byte(string(z.Leaf) + "@" + z.Name), nil }

func (z *Zone) UnmarshalText(text []byte) error {
	leaf, name, _ := strings.Cut(string(text), "@")
	*z = Zone{Leaf(leaf), name}
	return nil
}

// Boxed does the same, and is generic.
type Boxed[T any] struct {
	Leaf
	Unused T
}

func (b Boxed[T]) MarshalText() ([]byte, error) { return append([]byte("#"), b.Leaf...), nil }

func (b *Boxed[T]) UnmarshalText(text []byte) error { b.Leaf = text[1:]; return nil }

func TestDeclaredMarshalersAreUsed(t *testing.T) {
	eachCodec(t, func(t *testing.T, c codec) {
		for text, v := range map[string]any{"a@b": Zone{Leaf("a"), "b"}, "#a": Boxed[int]{Leaf: Leaf("a")}, "a": Leaf("a")} {
			assert.Equal(t, text, mustRecode[any](t, c, v))
			assertRoundTrip(t, c, v)
		}
	})
}

// Seconds and Lenient declare one method each, which mostly does what time.Time's does.
type (
	Seconds struct{ time.Time }
	Lenient struct{ time.Time }
)

func (s Seconds) MarshalJSON() ([]byte, error) { return json.Marshal(s.Format(time.RFC3339)) }

func (l *Lenient) UnmarshalJSON(data []byte) error {
	if string(data) == `"noon"` {
		l.Time = noon
		return nil
	}
	return l.Time.UnmarshalJSON(data)
}

// Defaults reads itself. Derived declares an unmarshaler of its own, and Inheriting does not.
type (
	Defaults struct{ Limit int }
	Derived  struct {
		Defaults
		Extra int
	}
	Inheriting Derived
)

func (d *Defaults) UnmarshalJSON([]byte) error { d.Limit = 10; return nil }

func (d *Derived) UnmarshalJSON(data []byte) error {
	var own struct{ Extra int }
	err := json.Unmarshal(data, &own)
	*d = Derived{Defaults{10}, own.Extra}
	return err
}

// Salted is written differently each time.
type Salted string

func (s Salted) MarshalText() ([]byte, error) { return []byte(rand.Text() + ":" + string(s)), nil }

func (s *Salted) UnmarshalText(text []byte) error {
	_, plain, _ := strings.Cut(string(text), ":")
	*s = Salted(plain)
	return nil
}

// Memo declares marshalers that cannot be told from inherited ones.
type Memo struct {
	Leaf
	Cache map[string]int
}

func (m Memo) MarshalText() ([]byte, error)     { return m.Leaf.MarshalText() }
func (m *Memo) UnmarshalText(text []byte) error { return m.Leaf.UnmarshalText(text) }

func TestDeclaredAndInheritedMethodsAreToldApart(t *testing.T) {
	assert.Equal(t, "2024-02-29T12:00:00Z", mustRecode[any](t, jsonCodec, Seconds{noon}))
	assert.Equal(t, Lenient{noon}, mustRecode[Lenient](t, jsonCodec, "noon"))
	assert.Equal(t, Derived{Defaults{10}, 0}, mustRecode[Derived](t, jsonCodec, struct{}{}))
	assertRoundTrip(t, jsonCodec, Inheriting{Defaults{1}, 2})
	type Ring struct {
		*Ring
		time.Time
	}
	eachCodec(t, func(t *testing.T, c codec) {
		assertRoundTrip(t, c, Ring{Time: noon})
		assertRoundTrip(t, c, struct {
			Salted
			N int
		}{"a", 1})
		assertRoundTrip(t, c, Memo{Leaf("a"), map[string]int{"k": 1}})
		assert.Equal(t, Memo{Leaf: Leaf("a")}, mustRecode[Memo](t, c, "a"), "what its own marshaler wrote")
	})
}

// NullTime writes what its embedded time does, but only while it is valid.
type NullTime struct {
	time.Time
	Valid bool
}

func (n NullTime) MarshalJSON() ([]byte, error) {
	if !n.Valid {
		return []byte("null"), nil
	}
	return n.Time.MarshalJSON()
}

func (n *NullTime) UnmarshalJSON(data []byte) error {
	n.Valid = string(data) != "null"
	return n.Time.UnmarshalJSON(data)
}

// Noted writes what its embedded time does, unless it has a note.
type Noted struct {
	time.Time
	Note *string
}

func (n Noted) MarshalJSON() ([]byte, error) {
	if n.Note == nil {
		return n.Time.MarshalJSON()
	}
	return json.Marshal([]any{n.Time, n.Note})
}

func (n *Noted) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, &[]any{&n.Time, &n.Note})
	}
	return n.Time.UnmarshalJSON(data)
}

// Deadline writes what its embedded time does, unless that is zero.
type Deadline struct {
	time.Time
	Owner string
}

func (d Deadline) MarshalJSON() ([]byte, error) {
	if d.IsZero() {
		return []byte(`"never"`), nil
	}
	return d.Time.MarshalJSON()
}

// Amount declares marshalers that only repeat those of its number.
type Amount struct {
	big.Int
	Cached string
}

func (a *Amount) MarshalJSON() ([]byte, error)    { return a.Int.MarshalJSON() }
func (a *Amount) UnmarshalJSON(data []byte) error { return a.Int.UnmarshalJSON(data) }

func TestAMarshalerThatDiffersOnlyForSomeValuesIsUsed(t *testing.T) {
	for _, v := range []any{[]NullTime{{noon, true}, {}}, []Noted{{noon, new("n")}, {noon, nil}}, Deadline{}} {
		want, err := json.Marshal(v)
		require.NoError(t, err)
		got, err := jsonCodec.marshal(v)
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got))
	}
	assertRoundTrip(t, jsonCodec, []NullTime{{noon, true}, {}})
	assertRoundTrip(t, jsonCodec, []Noted{{noon, new("n")}, {noon, nil}})
}

func TestWhatARepeatingMarshalerWroteIsRead(t *testing.T) {
	assert.Equal(t, Amount{Int: *big.NewInt(5)}, mustRecode[Amount](t, jsonCodec, 5))
}

type secret string

func (secret) MarshalText() ([]byte, error) { return []byte("hidden"), nil }

func TestAMarshalerWithoutItsUnmarshalerIsUsed(t *testing.T) {
	eachCodec(t, func(t *testing.T, c codec) {
		assert.Equal(t, []secret{"hidden"}, mustRecode[[]secret](t, c, []secret{"swordfish"}))
	})
}

// A faulty value does what its text says.
type faulty string

func (f faulty) act() ([]byte, error) {
	switch f {
	case "panic":
		panic("boom")
	case "fail":
		return nil, io.ErrClosedPipe
	}
	return []byte(f), nil
}

func (f faulty) MarshalJSON() ([]byte, error)    { return f.act() }
func (f faulty) MarshalMsgpack() ([]byte, error) { return f.act() }
func (*faulty) UnmarshalJSON([]byte) error       { panic("bang") }
func (*faulty) UnmarshalMsgpack([]byte) error    { panic("bang") }

type unsure struct{ N int }

func (unsure) IsZero() bool { panic(errors.New("unsure")) }

func TestFaultyMarshalersGiveErrors(t *testing.T) {
	type Holder struct{ F faulty }
	eachCodec(t, func(t *testing.T, c codec) {
		assertRefused(t, c, Holder{"panic"}, "Holder.F: the marshaler of wire_test.faulty panicked: boom")
		assertRefused(t, c, Holder{""}, "Holder.F: the marshaler of wire_test.faulty wrote a bad value")
		assertRefused(t, c, Holder{"1,2"}, "wrote a bad value")
		assertRefused(t, c, Holder{"\"\xff\""}, "wrote a bad value")
		assertRefused(t, c, Leaf("\xff"), "not valid UTF-8")
		assertRefused(t, c, struct {
			U unsure `json:",omitzero"`
		}{unsure{1}}, "struct.U: the IsZero method of wire_test.unsure panicked")
		_, err := c.marshal(Holder{"fail"})
		assert.ErrorIs(t, err, io.ErrClosedPipe)
		_, err = recode[Holder](t, c, map[string]int{"F": 1})
		assert.ErrorContains(t, err, "Holder.F: the unmarshaler of wire_test.faulty panicked: bang")
		_, err = recode[[]netip.Addr](t, c, []string{"nowhere"})
		assert.ErrorContains(t, err, "[0]: the unmarshaler of netip.Addr failed")
	})
}

type extension struct{ payload string }

func (e *extension) MarshalMsgpack() ([]byte, error)    { return []byte(e.payload), nil }
func (e *extension) UnmarshalMsgpack(data []byte) error { e.payload = string(data); return nil }

func TestRegisteredExtensions(t *testing.T) {
	msgpack.RegisterExt(9, (*extension)(nil))
	defer msgpack.UnregisterExt(9)
	assertRoundTrip(t, msgpackCodec, []extension{{"abc"}})
	assertRoundTrip(t, msgpackCodec, []msgpack.RawMessage{{0x91, 1}})
	_, err := recode[any](t, msgpackCodec, extension{"abc"})
	assert.ErrorContains(t, err, "cannot put a msgpack extension into")
}
