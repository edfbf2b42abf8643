package bustest

import (
	"encoding/xml"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

func withEachCodec(t *testing.T, test func(*testing.T, *testBus)) {
	t.Helper()
	for name, codec := range map[string]mq.Codec{"msgpack": mq.Msgpack, "json": mq.JSON} {
		inBubble(t, name, func(t *testing.T) { test(t, newBus(t, mq.WithCodec(codec))) })
	}
}

func TestWhichValuesAHandlerGetsThroughACodec(t *testing.T) {
	t.Run("msgpack", func(t *testing.T) {
		runMeetings(t, meetingsByName, mq.WithCodec(mq.Msgpack))
		runMeetings(t, meetingsByTag, mq.WithCodec(mq.Msgpack))
	})
	t.Run("json", func(t *testing.T) { runMeetings(t, meetingsByName, mq.WithCodec(mq.JSON)) })
}

func TestAValueThatWouldNotSurviveIsRefusedAtPublish(t *testing.T) {
	loop := new(treeNode)
	loop.Right = loop
	withEachCodec(t, func(t *testing.T, m *testBus) {
		l := listen[any](m, "a")
		for field, v := range map[string]any{
			"secret": struct {
				Name   string
				secret int
			}{secret: 1},
			"Reply": struct{ Reply chan int }{make(chan int)},
			"Call":  []struct{ Call func() }{{func() {}}},
			"Right": loop,
		} {
			for _, topic := range []string{"a", "unrouted"} {
				err := m.Publish(topic, v)
				assert.ErrorIs(t, err, mq.ErrBadValue)
				assert.ErrorContains(t, err, field)
			}
		}
		assert.Empty(t, l.got())

		m.publish("a", struct {
			Name  string
			unset int
		}{"ann", 0})
		assert.Equal(t, map[string]any{"Name": "ann"}, l.only())
	})
}

type (
	orderEvent interface{ orderID() int }
	placed     struct{ ID int }
	cancelled  struct{ ID int }
)

func (e placed) orderID() int     { return e.ID }
func (e *cancelled) orderID() int { return e.ID }

func TestWithTypesTellsAnInterfaceWhatToDecodeInto(t *testing.T) {
	withEachCodec(t, func(t *testing.T, m *testBus) {
		events := listen[orderEvent](m, "a", mq.WithTypes(placed{}, &cancelled{}))
		anything := listen[any](m, "a", mq.WithTypes(placed{}))
		m.publish("a", &placed{1})
		m.publish("a", &cancelled{2})
		m.publish("a", userCreated{"ann"})
		assert.Equal(t, []orderEvent{placed{1}, &cancelled{2}}, events.got())
		assert.Equal(t, []any{placed{1}, map[string]any{"ID": int64(2)}, map[string]any{"Name": "ann"}}, anything.got())
		assert.Empty(t, m.letters())
	})
}

// The type is listed as a value, although only a pointer to it has the method.
func TestWithTypesLosesNothingToAPointerReceiver(t *testing.T) {
	withEachCodec(t, func(t *testing.T, m *testBus) {
		events := listen[orderEvent](m, "a", mq.WithTypes(placed{}, cancelled{}))
		m.publish("a", &cancelled{2})
		assert.Equal(t, []orderEvent{&cancelled{2}}, events.got())
	})
}

func TestAnInterfaceWithoutTypesSaysWhatIsMissing(t *testing.T) {
	withEachCodec(t, func(t *testing.T, m *testBus) {
		listen[orderEvent](m, "a")
		m.publish("a", placed{1})
		assert.ErrorContains(t, m.onlyLetter().Err, "WithTypes")
		assert.Equal(t, placed{1}, m.onlyLetter().Value)
	})
}

// xmlCodec is a user's codec, which notes the bodies that it makes and wipes those that it reads.
type xmlCodec struct{ bodies recorder.List[string] }

func (*xmlCodec) ContentType() string { return "application/xml" }

func (c *xmlCodec) Marshal(v any) ([]byte, error) {
	body, err := xml.Marshal(v)
	c.bodies.Add(string(body))
	return body, err
}

func (*xmlCodec) Unmarshal(data []byte, v any) error {
	defer clear(data)
	return xml.Unmarshal(data, v)
}

func TestAUsersCodecGetsTheBareValueAndNoBytesOrStrings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		codec := new(xmlCodec)
		m := newBus(t, mq.WithCodec(codec))
		byValue, byPointer, raw := listen[userCreated](m, "user"), listen[*userCreated](m, "user"), listen[any](m, "raw")
		m.publish("user", userCreated{"ann"}, mq.WithKey("k"), mq.WithHeader("h", "v"))
		mine := []byte("<bytes")
		m.publish("raw", mine)
		clear(mine)
		m.publish("raw", "<text")
		assert.ErrorIs(t, m.Publish("user", map[string]int{}), mq.ErrBadValue)

		assert.Equal(t, userCreated{"ann"}, byValue.only())
		assert.Equal(t, &userCreated{"ann"}, byPointer.only())
		assert.Equal(t, []any{[]byte("<bytes"), "<text"}, raw.got())
		assert.Equal(t, []string{"<userCreated><Name>ann</Name></userCreated>", ""}, codec.bodies.All())
	})
}

func TestALetterOfAUsersCodecSurvivesJSON(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		saved := throughJSON(t, rejected(newBus(t, mq.WithCodec(new(xmlCodec))), "a", userCreated{"ann"}))
		m := newBus(t, mq.WithCodec(new(xmlCodec)))
		l := listen[userCreated](m, "a", mq.WithName("mailer"))
		require.NoError(t, m.Redrive(t.Context(), saved))
		assert.Equal(t, userCreated{"ann"}, l.only())
	})
}

// touchy panics on its way into a body, or on its way out.
type touchy struct{ direction string }

func (v touchy) MarshalText() ([]byte, error) {
	if v.direction == "in" {
		panic("kaput")
	}
	return []byte(v.direction), nil
}

func (*touchy) UnmarshalText([]byte) error { panic("kaput") }

func TestAMarshalerThatPanicsCrashesNothing(t *testing.T) {
	withEachCodec(t, func(t *testing.T, m *testBus) {
		l := listen[touchy](m, "a")
		assert.ErrorContains(t, m.Publish("a", touchy{"in"}), "kaput")
		m.publish("a", touchy{"out"})
		assert.Empty(t, l.got())
		assert.ErrorContains(t, m.onlyLetter().Err, "kaput")
	})
}

func TestTheBuiltInCodecsWriteTheBareValue(t *testing.T) {
	for codec, want := range map[mq.Codec]string{
		mq.Msgpack: "application/msgpack \x81\xa4Name\xa3ann",
		mq.JSON:    `application/json {"Name":"ann"}`,
	} {
		body, err := codec.Marshal(userCreated{"ann"})
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprintf("%s %s", codec.ContentType(), body))
		var back userCreated
		require.NoError(t, codec.Unmarshal(body, &back))
		assert.Equal(t, userCreated{"ann"}, back)
	}
}
