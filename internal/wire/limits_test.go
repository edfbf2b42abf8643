package wire_test

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
			assertRefused(t, c, v, "a cycle cannot be encoded")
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
	huge := make([]byte, deepcopy.MaxSize+1)
	var doubled any = huge[:1<<20]
	for range 60 {
		doubled = []any{doubled, doubled}
	}
	eachCodec(t, func(t *testing.T, c codec) {
		for _, v := range []any{huge, make([]struct{}, 1<<30)} {
			_, err := c.marshal(v)
			assert.ErrorIs(t, err, deepcopy.ErrTooLarge)
		}
		assert.ErrorIs(t, c.unmarshal(huge, new(any)), deepcopy.ErrTooLarge)
	})
	_, err := msgpackCodec.marshal(doubled)
	assert.ErrorIs(t, err, deepcopy.ErrTooLarge)
	_, err = recode[[]struct{ Pad [1 << 20]byte }](t, msgpackCodec, make([]struct{}, 1000))
	assert.ErrorIs(t, err, deepcopy.ErrTooLarge, "a small input that would decode into a gigabyte")
	assert.ErrorContains(t, err, "256 MiB once decoded")
}

func TestClaimedLengthsAllocateNothing(t *testing.T) {
	// Each of these headers could be true alone, but not all together.
	nested := bytes.Repeat(binary.BigEndian.AppendUint16([]byte{0xdc}, 10_000), 5000)
	inputs := [][]byte{nested}
	for _, code := range []byte{0xc6, 0xc9, 0xdb, 0xdd, 0xdf} {
		inputs = append(inputs, []byte{code, 0xff, 0xff, 0xff, 0xff})
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, data := range inputs {
		assert.ErrorContains(t, msgpackCodec.unmarshal(data, new(any)), "ends before its value")
		for _, into := range []any{new([]byte), new(string), new([][]int), new(map[int]int), new(Order)} {
			assert.Error(t, msgpackCodec.unmarshal(data, into))
		}
	}
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2<<20))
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
