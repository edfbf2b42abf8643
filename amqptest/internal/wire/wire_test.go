package wire

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const frameMax = 8192

var everyType = Table{
	"V": nil, "t": true, "b": int8(-1), "B": uint8(200), "s": int16(-2), "u": uint16(60000), "I": int32(-3),
	"i": uint32(4e9), "l": int64(-4), "f": float32(1.5), "d": 2.5, "D": Decimal{Scale: 2, Value: 314},
	"S": "text", "x": []byte{0, 255}, "T": time.Unix(1e9, 0), "A": []any{false, []any{}}, "F": Table{"n": Table{}},
}

func payloadOf(t *testing.T, encoded []byte) []byte {
	frame, err := NewReader(bytes.NewReader(encoded)).Next(frameMax)
	require.NoError(t, err)
	return frame.Payload
}

func TestAMethodsBytes(t *testing.T) {
	method := QueueDeclare{Queue: "q", Durable: true, NoWait: true, Arguments: Table{"k": int16(-2)}}
	encoded := []byte{
		1, 0, 7, 0, 0, 0, 18, // a method frame on channel 7
		0, 50, 0, 10, 0, 0, 1, 'q', 0b10010,
		0, 0, 0, 5, 1, 'k', 's', 0xFF, 0xFE,
		0xCE,
	}
	assert.Equal(t, encoded, AppendMethod(nil, 7, method))
	decoded, err := DecodeMethod(payloadOf(t, encoded))
	require.NoError(t, err)
	assert.Equal(t, method, decoded)
}

func TestEveryMethodNeedsExactlyItsBytes(t *testing.T) {
	for id, typ := range typeByID {
		payload := payloadOf(t, AppendMethod(nil, 0, reflect.Zero(typ).Interface()))
		decoded, err := DecodeMethod(payload)
		require.NoError(t, err, typ)
		assert.Equal(t, id, IDOf(decoded))
		for size := range payload {
			_, err = DecodeMethod(payload[:size])
			assert.ErrorContains(t, err, "FRAME_ERROR", typ)
		}
		_, err = DecodeMethod(append(payload, 0))
		assert.ErrorContains(t, err, "follow the last field", typ)
	}
}

func TestPropertiesSurvive(t *testing.T) {
	for _, want := range []Properties{
		{},
		{ContentType: new(""), Headers: Table{}, Priority: new(uint8(0))},
		{Headers: everyType, Timestamp: new(uint64(1 << 63)), ClusterID: new("last")},
	} {
		got, size, err := DecodeHeader(payloadOf(t, AppendHeader(nil, 1, &want, 42)))
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.EqualValues(t, 42, size)
	}
}

func TestTableOddities(t *testing.T) {
	table, err := DecodeTable([]byte("\x01kL\x00\x00\x00\x00\x00\x00\x00\x07\x01kV"))
	require.NoError(t, err)
	assert.Equal(t, Table{"k": int64(7)}, table, "L is a long, and the first of a name counts")
	_, err = DecodeTable([]byte("\x01k?"))
	assert.ErrorContains(t, err, "unknown field type '?'")
}

func TestALongReplyTextIsCutBetweenCharacters(t *testing.T) {
	long := ChannelClose{Reason{Text: strings.Repeat("é", 200)}}
	decoded, err := DecodeMethod(payloadOf(t, AppendMethod(nil, 1, long)))
	require.NoError(t, err)
	assert.Equal(t, strings.Repeat("é", 127), decoded.(ChannelClose).Text)
}

// reencode decodes a frame and encodes it again.
func reencode(frame Frame) ([]byte, error) {
	switch frame.Type {
	case FrameMethod:
		m, err := DecodeMethod(frame.Payload)
		if err != nil {
			return nil, err
		}
		return AppendMethod(nil, frame.Channel, m), nil
	case FrameHeader:
		p, size, err := DecodeHeader(frame.Payload)
		if err != nil {
			return nil, err
		}
		return AppendHeader(nil, frame.Channel, &p, size), nil
	default:
		return AppendFrame(nil, frame), nil
	}
}

// FuzzFrames demands that any input is refused with a reply code, or else has a canonical
// encoding: one that is no longer, and that survives another round unchanged.
func FuzzFrames(f *testing.F) {
	for _, typ := range typeByID {
		f.Add(AppendMethod(nil, 1, reflect.Zero(typ).Interface()))
	}
	f.Add(AppendMethod(nil, 1, QueueDeclare{Queue: "q", Arguments: everyType}))
	f.Add(AppendContent(nil, 1, &Content{Properties{Headers: everyType, AppID: new("a")}, []byte("body")}, frameMax))

	f.Fuzz(func(t *testing.T, input []byte) {
		for frames := NewReader(bytes.NewReader(input)); ; {
			frame, err := frames.Next(frameMax)
			var once []byte
			if err == nil {
				once, err = reencode(frame)
			}
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return
			} else if err != nil {
				require.IsType(t, &Error{}, err)
				return
			}
			require.LessOrEqual(t, len(once), len(frame.Payload)+frameOverhead)
			frame.Payload = payloadOf(t, once)
			twice, err := reencode(frame)
			require.NoError(t, err)
			require.Equal(t, once, twice)
		}
	})
}
