package bustest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

// A subscriber has some mix of the options that have a publish prepared for each, and what it should get.
type subscriber struct {
	*listener[[]int]
	shares        bool
	skips, panics int // its filter does for the multiples of these, unless they are 0
	want, refused []int
}

func multiple(n, of int) bool { return of > 0 && n%of == 0 }

func newSubscriber(m *testBus, random *rand.Rand) *subscriber {
	k := &subscriber{shares: random.IntN(3) == 0, skips: random.IntN(4), panics: 5 * random.IntN(2)}
	var opts []mq.SubscribeOption
	if k.shares {
		opts = append(opts, mq.WithSharedValues())
	}
	if k.skips+k.panics > 0 {
		opts = append(opts, mq.WithFilter(func(meta mq.Meta) bool {
			n, _ := strconv.Atoi(meta.Header("n"))
			if multiple(n, k.panics) {
				panic("boom")
			}
			return !multiple(n, k.skips)
		}))
	}
	k.listener = listen[[]int](m, "n", opts...)
	return k
}

// expect notes a value with the header n, and reports whether the subscription takes it.
func (k *subscriber) expect(n, value int) bool {
	switch {
	case multiple(n, k.panics):
		k.refused = append(k.refused, value)
	case multiple(n, k.skips):
		return false
	default:
		k.want = append(k.want, value)
	}
	return true
}

func TestAnyMixOfFiltersSharingAndCodecGivesEachItsOwn(t *testing.T) {
	const lists mq.Topic[[]int] = "n"
	ctx := context.Background()
	for seed := range uint64(200) {
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			var opts []mq.Option
			var announced recorder.List[mq.Event]
			encodes, observed := random.IntN(4) == 0, random.IntN(2) == 0
			if encodes {
				opts = append(opts, mq.WithCodec(mq.JSON))
			}
			if observed {
				opts = append(opts, mq.WithObserver(func(e mq.Event) {
					if e.Subscription == "" {
						announced.Add(e)
					}
				}))
			}
			if random.IntN(4) == 0 {
				opts = append(opts, mq.WithPublishMiddleware(func(next mq.Handler) mq.Handler { return next }))
			}
			m := newBus(t, opts...)
			subscribers := make([]*subscriber, 1+random.IntN(4))
			for i := range subscribers {
				subscribers[i] = newSubscriber(m, random)
			}

			var sent [][]int
			var routed []bool
			for n := range 20 {
				first, api := len(sent), random.IntN(3)
				for range 1 + api/2*random.IntN(3) {
					taken := false
					for _, k := range subscribers {
						taken = k.expect(n, len(sent)) || taken
					}
					sent, routed = append(sent, []int{len(sent)}), append(routed, taken)
				}
				switch header := mq.WithHeader("n", strconv.Itoa(n)); api {
				case 0:
					m.publish("n", sent[first], header)
				case 1:
					require.NoError(t, lists.Publish(ctx, m.MQ, sent[first], header))
				default:
					require.NoError(t, lists.PublishBatch(ctx, m.MQ, sent[first:], header))
				}
			}

			for _, k := range subscribers {
				var got, refused []int
				for _, v := range k.got() {
					got = append(got, v[0])
					assert.Equal(t, k.shares && !encodes, &v[0] == &sent[v[0]][0], "it has the publisher's own")
				}
				for _, l := range m.letters() {
					if v := l.Value.([]int); l.Subscription == k.Name() {
						refused = append(refused, v[0])
						assert.Equal(t, mq.ReasonFilterPanic, l.Reason)
						assert.Equal(t, k.shares && !encodes, &v[0] == &sent[v[0]][0], "its letter has the publisher's own")
					}
				}
				assert.Equal(t, k.want, got)
				assert.Equal(t, k.refused, refused)
			}
			stats := m.Stats()
			assert.EqualValues(t, len(sent), stats.Published+stats.Unrouted)
			assert.Len(t, slices.DeleteFunc(slices.Clone(routed), func(taken bool) bool { return taken }), int(stats.Unrouted))
			if observed {
				require.Len(t, announced.All(), len(sent))
			}
			for i, e := range announced.All() {
				assert.Equal(t, routed[i], e.Kind == mq.EventPublished)
				assert.Equal(t, sent[i], e.Value())
			}
		})
	}
}

func TestASharerIsNotChargedForAnothersCopy(t *testing.T) {
	type frame struct{ Pixels []byte }
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		sharer := listen[*frame](m, "n", mq.WithSharedValues(), mq.WithCapacity(100, 64<<10), mq.WithOverflow(mq.DropNewest))
		sharer.Pause()
		m.subscribe("n", func(*frame) {})
		for range 10 {
			m.publish("n", &frame{make([]byte, 1<<20)})
		}
		assert.Zero(t, sharer.Stats().Dropped, "%+v", sharer.Stats())
	})
}
