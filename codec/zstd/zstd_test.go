package zstd_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	reference "github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/codec/zstd"
)

const threshold, maxSize = 1 << 10, 64 << 20

// raw is a codec whose bodies are its values.
type raw struct{}

var errNotBytes = errors.New("not bytes")

func (raw) ContentType() string { return "application/x-raw; v=1" }

func (raw) Marshal(v any) ([]byte, error) {
	if b, ok := v.([]byte); ok {
		return b, nil
	}
	return nil, errNotBytes
}

func (raw) Unmarshal(data []byte, v any) error {
	*v.(*[]byte) = data
	return nil
}

const magic = "\x28\xb5\x2f\xfd"

func roundTrip(t *testing.T, c mq.Codec, plain []byte) (body []byte) {
	body, err := c.Marshal(plain)
	assert.NoError(t, err)
	var back []byte
	assert.NoError(t, c.Unmarshal(body, &back))
	assert.True(t, bytes.Equal(plain, back), "sent %d bytes and got %d", len(plain), len(back))
	return body
}

func TestOnlyLargeBodiesThatShrinkAreCompressed(t *testing.T) {
	c := zstd.Wrap(raw{})
	noise := make([]byte, 1<<14)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, plain := range [][]byte{{}, make([]byte, threshold), noise} {
		assert.Equal(t, plain, roundTrip(t, c, plain))
	}
	assert.Less(t, len(roundTrip(t, c, make([]byte, threshold+1))), 100)
	assert.Less(t, len(roundTrip(t, zstd.WrapAbove(raw{}, 0), make([]byte, 200))), 100)
}

func TestContentTypeKeepsItsParameters(t *testing.T) {
	assert.Equal(t, "application/x-raw+zstd; v=1", zstd.Wrap(raw{}).ContentType())
	assert.Equal(t, "application/msgpack+zstd", zstd.Wrap(mq.Msgpack).ContentType())
}

func TestErrors(t *testing.T) {
	c := zstd.Wrap(raw{})
	_, err := c.Marshal(1)
	assert.ErrorIs(t, err, errNotBytes)
	body := roundTrip(t, c, bytes.Repeat([]byte("abc"), 1000))
	body[len(body)-1] ^= 1
	assert.ErrorContains(t, c.Unmarshal(body, new([]byte)), "inflating the body")
}

func TestTheLimitIsTheSameBothWays(t *testing.T) {
	c, zeros := zstd.Wrap(raw{}), make([]byte, maxSize+1)
	roundTrip(t, c, zeros[:maxSize])
	_, err := c.Marshal(zeros)
	assert.ErrorIs(t, err, mq.ErrTooLarge)
}

// runs returns a frame that does not state its size, of so many blocks of 128 KiB.
func runs(blocks int) []byte {
	frame := append([]byte(magic+"\x00\x50"), bytes.Repeat([]byte{0x02, 0x00, 0x10, 'a'}, blocks)...)
	frame[len(frame)-4] |= 1 // the last block
	return frame
}

func TestABodyThatInflatesTooFarIsRefusedEarly(t *testing.T) {
	c := zstd.Wrap(raw{})
	var plain []byte
	require.NoError(t, c.Unmarshal(runs(2), &plain))
	require.Len(t, plain, 256<<10)

	stated, err := (&reference.Header{SingleSegment: true, HasFCS: true, FrameContentSize: 1 << 40}).AppendTo(nil)
	require.NoError(t, err)
	for name, test := range map[string]struct {
		body     []byte
		allocate uint64
	}{
		"stating 1 TiB":        {stated, 1 << 20},
		"hiding 8 GiB":         {runs(1 << 16), 8 * maxSize},
		"in frames of 128 KiB": {bytes.Repeat(runs(1), 1<<16), 8 * maxSize},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		assert.ErrorIs(t, c.Unmarshal(test.body, &plain), mq.ErrTooLarge, name)
		runtime.ReadMemStats(&after)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, test.allocate, name)
	}
}

// A bubble fails if a goroutine outlives it, or if it touches another bubble's channel.
func TestConcurrentUseLeavesNoGoroutine(t *testing.T) {
	for range 2 {
		synctest.Test(t, func(t *testing.T) {
			c := zstd.Wrap(raw{})
			var users sync.WaitGroup
			for i := range 8 {
				users.Go(func() { roundTrip(t, c, bytes.Repeat([]byte{byte(i), 1}, 1<<17)) })
			}
			users.Wait()
		})
	}
}

func FuzzRoundTrip(f *testing.F) {
	for _, seed := range []string{"", magic, magic + "x", string(runs(1)), "plain"} {
		f.Add([]byte(seed))
	}
	c := zstd.WrapAbove(raw{}, 32)
	f.Fuzz(func(t *testing.T, plain []byte) { roundTrip(t, c, plain) })
}

func TestANilCodecIsNamed(t *testing.T) {
	assert.PanicsWithValue(t, "zstd: the inner codec is nil; give one such as mq.Msgpack", func() { zstd.Wrap(nil) })
}
