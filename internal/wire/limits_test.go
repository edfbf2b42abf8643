package wire_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/mq/mq/internal/deepcopy"
)

type link struct{ Next *link }

func chain(n int) (head *link) {
	for range n {
		head = &link{head}
	}
	return head
}

func TestCyclesAreRefused(t *testing.T) {
	ring := &link{}
	ring.Next = ring
	m, s := map[string]any{}, []any{nil}
	var p any
	m["self"], s[0], p = m, s, &p
	eachCodec(t, func(t *testing.T, c codec) {
		for _, v := range []any{ring, m, s, p} {
			assertRefused(t, c, v, "levels deep, or a cycle")
		}
		assertRefused(t, c, ring, "link.Next.Next.Next.Next.Next … .Next")
		shared := chain(100)
		assertRoundTrip(t, c, []*link{shared, shared})
	})
}

func TestDepthLimit(t *testing.T) {
	const n = deepcopy.MaxDepth + 1
	tooDeep := map[string]string{
		"msgpack": strings.Repeat("\x81\xa4Next", n) + "\xc0",
		"json":    strings.Repeat(`{"Next":`, n) + "null" + strings.Repeat("}", n),
	}
	var pointers any
	for range 10 * n {
		pointers = new(pointers)
	}
	eachCodec(t, func(t *testing.T, c codec) {
		levels := 0
		for l := mustRecode[*link](t, c, chain(deepcopy.MaxDepth)); l != nil; l = l.Next {
			levels++
		}
		assert.Equal(t, deepcopy.MaxDepth, levels)
		for _, v := range []any{chain(n), pointers} {
			_, err := c.marshal(v)
			require.ErrorIs(t, err, deepcopy.ErrTooLarge)
			assert.Less(t, len(err.Error()), 200)
		}
		for _, into := range []any{new(link), new(any), new(struct{}), new(faulty)} {
			assert.ErrorIs(t, c.unmarshal([]byte(tooDeep[c.name]), into), deepcopy.ErrTooLarge, "%T", into)
		}
	})
}

func TestSizeLimit(t *testing.T) {
	var doubled any = make([]byte, 1<<20)
	for range 60 {
		doubled = []any{doubled, doubled}
	}
	eachCodec(t, func(t *testing.T, c codec) {
		for _, v := range []any{doubled, make([]struct{}, 1<<30)} {
			_, err := c.marshal(v)
			assert.ErrorIs(t, err, deepcopy.ErrTooLarge)
		}
	})
}

func TestASmallBodyCannotDecodeIntoGigabytes(t *testing.T) {
	type Padded struct {
		N   int
		Pad [1 << 26]byte
	}
	eachCodec(t, func(t *testing.T, c codec) {
		data, err := c.marshal(slices.Repeat([]map[string]int{{"N": 1}}, 1000))
		require.NoError(t, err)
		for _, into := range []any{new([]Padded), new([]*Padded), new([]struct{ *Padded })} {
			err := c.unmarshal(data, into)
			assert.ErrorIs(t, err, deepcopy.ErrTooLarge, "%T", into)
			assert.ErrorContains(t, err, "256 MiB once decoded")
		}
	})
}

func TestAnOversizeValueIsNotCopied(t *testing.T) {
	huge := make([]byte, deepcopy.MaxSize+1)
	values := []any{huge, Order{Blob: huge}, []any{string(huge)}, json.RawMessage(huge), msgpack.RawMessage(huge), make([]int64, 9<<20)}
	eachCodec(t, func(t *testing.T, c codec) {
		assert.Less(t, allocatedBy(func() {
			for _, v := range values {
				_, err := c.marshal(v)
				assert.ErrorIs(t, err, deepcopy.ErrTooLarge, "%T", v)
			}
			assert.ErrorIs(t, c.unmarshal(huge, new(any)), deepcopy.ErrTooLarge)
		}), uint64(1<<20))
	})
}

// A tally counts how often its text is written.
type tally []byte

var tallied int

func (b tally) MarshalText() ([]byte, error) { tallied++; return b, nil }

func TestAnOversizeValueOfMarshalersIsNotWrittenWhole(t *testing.T) {
	const fitting = 4
	shared := tally(bytes.Repeat([]byte("a"), deepcopy.MaxSize/fitting))
	eachCodec(t, func(t *testing.T, c codec) {
		tallied = 0
		_, err := c.marshal(slices.Repeat([]tally{shared}, 2*fitting))
		assert.ErrorIs(t, err, deepcopy.ErrTooLarge)
		assert.LessOrEqual(t, tallied, fitting+1)
	})
}

func TestAMarshalersLevelsCount(t *testing.T) {
	deepest := map[string]any{
		"msgpack": msgpack.RawMessage(strings.Repeat("\x91", deepcopy.MaxDepth) + "\x01"),
		"json":    json.RawMessage(strings.Repeat("[", deepcopy.MaxDepth) + strings.Repeat("]", deepcopy.MaxDepth)),
	}
	eachCodec(t, func(t *testing.T, c codec) {
		assertRoundTrip(t, c, deepest[c.name])
		_, err := c.marshal([]any{deepest[c.name]})
		assert.ErrorIs(t, err, deepcopy.ErrTooLarge)
	})
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestClaimedLengthsAllocateNothing(t *testing.T) {
	// Each of these headers could be true alone, but not all together.
	nested := bytes.Repeat(binary.BigEndian.AppendUint16([]byte{0xdc}, 10_000), 5000)
	inputs := [][]byte{nested}
	for _, code := range []byte{0xc6, 0xc9, 0xdb, 0xdd, 0xdf} {
		inputs = append(inputs, []byte{code, 0xff, 0xff, 0xff, 0xff})
	}
	assert.Less(t, allocatedBy(func() {
		for _, data := range inputs {
			assert.ErrorContains(t, msgpackCodec.unmarshal(data, new(any)), "ends before its value")
			for _, into := range []any{new([]byte), new(string), new([][]int), new(map[int]int), new(Order)} {
				assert.Error(t, msgpackCodec.unmarshal(data, into))
			}
		}
	}), uint64(2<<20))
}

func TestTruncatedDataIsRefused(t *testing.T) {
	eachCodec(t, func(t *testing.T, c codec) {
		data, err := c.marshal(order)
		require.NoError(t, err)
		for n := range data {
			assert.Error(t, c.unmarshal(data[:n], new(Order)), "%d bytes", n)
		}
	})
}
