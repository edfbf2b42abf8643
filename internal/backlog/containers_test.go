package backlog

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// tides fills a container and empties it again, a few times for each of many seeds. In between it
// both adds and removes, so that a ring wraps around and a heap changes in the middle.
func tides(t *testing.T, start func() (change func(r *rand.Rand, add bool) (size int))) {
	var seed uint64
	defer func() {
		if t.Failed() {
			t.Log("seed", seed)
		}
	}()
	for seed = range 50 {
		r, change, size := rand.New(rand.NewPCG(seed, 0)), start(), 0
		for range 3 {
			for high := 1 + r.IntN(2*keptSlots); size < high; {
				size = change(r, size == 0 || r.IntN(4) > 0)
			}
			for size > 0 {
				size = change(r, r.IntN(4) == 0)
			}
		}
	}
}

func TestDequeActsAsASlice(t *testing.T) {
	tides(t, func() func(*rand.Rand, bool) int {
		var d deque
		var model []Span
		return func(r *rand.Rand, add bool) int {
			switch s := (Span{seq: r.Uint64(), block: new(Block)}); {
			case !add:
				require.Equal(t, model[0], d.popFront())
				model = model[1:]
			case r.IntN(3) == 0:
				d.pushFront(s)
				model = slices.Insert(model, 0, s)
			default:
				d.pushBack(s)
				model = append(model, s)
			}
			require.Equal(t, len(model), d.n)
			for i := range d.ring {
				var want Span // a free slot pins no block
				if i < len(model) {
					want = model[i]
				}
				if got := *d.at(i); got != want {
					require.Equal(t, want, got, "slot %d", i)
				}
			}
			if d.n == 0 {
				require.LessOrEqual(t, len(d.ring), 1)
			}
			return d.n
		}
	})
}

func oldest(a, b *held) int  { return cmp.Compare(a.seq, b.seq) }
func soonest(a, b *held) int { return cmp.Or(a.due.Compare(b.due), oldest(a, b)) }

func TestPileGivesTheLeast(t *testing.T) {
	t.Run("by sequence", func(t *testing.T) { testPile(t, bySeq, oldest) })
	t.Run("by due time", func(t *testing.T) { testPile(t, byDue, soonest) })
}

// testPile keeps each message in a heap of byAge too, as a queue does: neither may upset the other.
func testPile(t *testing.T, order ordering, compare func(a, b *held) int) {
	tides(t, func() func(*rand.Rand, bool) int {
		p, byAge := &messageHeap{order: order}, &messageHeap{order: byAge}
		var model []*held
		return func(r *rand.Rand, add bool) int {
			if add {
				h := &held{Span: Span{seq: r.Uint64()}, due: time.Unix(r.Int64N(10), 0)}
				p.add(h)
				byAge.add(h)
				model = append(model, h)
			} else {
				h := []*held{p.top(), byAge.top(), model[r.IntN(len(model))]}[r.IntN(3)]
				p.remove(h)
				byAge.remove(h)
				model = slices.DeleteFunc(model, func(o *held) bool { return o == h })
			}
			require.Equal(t, len(model), p.Len())
			require.Equal(t, len(model), byAge.Len())
			if len(model) == 0 {
				require.LessOrEqual(t, cap(p.items), keptSlots)
				return 0
			}
			require.Same(t, slices.MinFunc(model, compare), p.top())
			require.Same(t, slices.MinFunc(model, oldest), byAge.top())
			return len(model)
		}
	})
}
