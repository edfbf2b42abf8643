package bustest

import (
	"bytes"
	"context"
	"math/big"
	"net/netip"
	"os"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unique"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

const baskets mq.Topic[basket] = "basket"

// relayed returns v as a handler gets it.
func relayed[T any](t *testing.T, v T, opts ...mq.Option) T {
	t.Helper()
	m := newBus(t, opts...)
	l := listen[T](m, "a")
	m.publish("a", v)
	return l.only()
}

func TestNobodySeesWhatAnotherDoesToItsValue(t *testing.T) {
	apis := map[string]func(*testBus, basket) error{
		"value":   func(m *testBus, b basket) error { return m.Publish("basket", b) },
		"pointer": func(m *testBus, b basket) error { return m.Publish("basket", &b) },
		"typed":   func(m *testBus, b basket) error { return baskets.Publish(context.Background(), m.MQ, b) },
		"batch":   func(m *testBus, b basket) error { return baskets.PublishBatch(context.Background(), m.MQ, []basket{b}) },
	}
	for api, publish := range apis {
		for _, kind := range []string{"plain", "observed", "middleware", "codec"} {
			inBubble(t, api+" "+kind, func(t *testing.T) {
				m := newBus(t, append([]mq.Option{mq.WithMaxAttempts(2), mq.WithTypes(basket{})}, busKinds[kind]...)...)
				spoil := func(b basket) error {
					assert.Equal(t, fullBasket(), b)
					b.spoil()
					return errBoom
				}
				m.subscribe("basket", spoil)
				m.subscribe("basket", func(b *basket) error { return spoil(*b) })
				m.subscribe("basket", func(msg mq.Message[basket]) error { return spoil(msg.Value) })
				m.subscribe("basket", func(v any) error { return spoil(asBasket(v)) })
				_, err := baskets.SubscribeBatch(m.MQ, func(_ context.Context, msgs []mq.Message[basket]) error {
					return spoil(msgs[0].Value)
				})
				require.NoError(t, err)

				mine := fullBasket()
				require.NoError(t, publish(m, mine))
				mine.spoil()
				for range 2 {
					letters := m.letters()
					require.Len(t, letters, 5)
					for _, l := range letters {
						assert.Equal(t, 2, l.Attempt)
						_ = spoil(asBasket(l.Value))
					}
				}
			})
		}
	}
}

func asBasket(v any) basket { return reflect.Indirect(reflect.ValueOf(v)).Interface().(basket) }

func TestAValueThatAHandlerKeepsNeverChanges(t *testing.T) {
	type point struct{ X, Y int }
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		pointers, boxes := listen[*point](m, "p"), listen[any](m, "p")
		m.subscribe("p", func(p *point) { p.X = -1 })
		for i := range 1000 {
			require.NoError(t, mq.Topic[point]("p").Publish(t.Context(), m.MQ, point{i, i}))
			if i%100 == 0 {
				m.settle()
			}
		}
		assert.Equal(t, upTo(1000), pluck(pointers.got(), func(p *point) int { return p.X }))
		assert.Equal(t, upTo(1000), pluck(boxes.got(), func(p any) int { return p.(point).X }))
	})
}

func TestUnexportedFieldsAreCopiedToo(t *testing.T) {
	type sealed struct{ inner basket }
	synctest.Test(t, func(t *testing.T) {
		mine := sealed{fullBasket()}
		got := relayed(t, mine)
		mine.inner.spoil()
		assert.Equal(t, sealed{fullBasket()}, got)
	})
}

type treeNode struct{ Left, Right *treeNode }

func TestCyclesAndAliasesSurviveTheCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := new(treeNode)
		child := &treeNode{Left: root}
		root.Left, root.Right = child, child
		got := relayed(t, root)
		assert.NotSame(t, root, got)
		assert.NotSame(t, child, got.Left)
		assert.Same(t, got.Left, got.Right)
		assert.Same(t, got, got.Left.Left)
	})
}

type lockedCounter struct {
	mu sync.Mutex
	n  int
}

func TestLocksInACopyAreUnlocked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mine := []lockedCounter{{n: 7}}
		mine[0].mu.Lock()
		defer mine[0].mu.Unlock()
		got := relayed(t, mine)
		assert.Equal(t, 7, got[0].n)
		assert.True(t, got[0].mu.TryLock())
	})
}

func TestNestedHandlesArePassedAsTheyAre(t *testing.T) {
	type generated struct {
		_ [0]sync.Mutex
		N int
	}
	type handles struct {
		Reply   chan int
		Err     error
		Ctx     context.Context
		Counter *lockedCounter
		Type    reflect.Type
		Zone    *time.Location
		Unique  unique.Handle[string]
		File    *os.File
	}
	type request struct {
		Handles handles
		Call    func() int
		Data    *generated
	}
	synctest.Test(t, func(t *testing.T) {
		mine := request{
			handles{make(chan int), errBoom, t.Context(), new(lockedCounter), reflect.TypeFor[int](), time.Local, unique.Make("a"), os.Stdin},
			func() int { return 7 },
			&generated{N: 1},
		}
		got := relayed(t, mine)
		assert.True(t, mine.Handles == got.Handles, "the very same")
		assert.Equal(t, 7, got.Call())
		assert.NotSame(t, mine.Data, got.Data, "an array of no locks is no lock")
		assert.Equal(t, 1, got.Data.N)
	})
}

func TestEverydayPayloadsArriveIntact(t *testing.T) {
	type payment struct {
		At     time.Time
		Amount *big.Int
		From   netip.Addr
		ID     [16]byte
	}
	for name, opts := range map[string][]mq.Option{"copy": nil, "msgpack": {mq.WithCodec(mq.Msgpack)}, "json": {mq.WithCodec(mq.JSON)}} {
		inBubble(t, name, func(t *testing.T) {
			at := time.Date(2030, 1, 2, 3, 4, 5, 6, time.FixedZone("east", 3600))
			mine := payment{at, new(big.Int).Lsh(big.NewInt(3), 100), netip.MustParseAddr("2001:db8::1"), [16]byte{1, 15: 255}}
			got := relayed(t, mine, opts...)
			assert.True(t, at.Equal(got.At))
			assert.Zero(t, mine.Amount.Cmp(got.Amount))
			assert.NotSame(t, mine.Amount, got.Amount)
			assert.True(t, mine.From == got.From)
			assert.Equal(t, mine.ID, got.ID)
		})
	}
}

func TestSharedValuesSkipTheCopyForOneSubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		sharing, copying := listen[*userCreated](m, "a", mq.WithSharedValues()), listen[*userCreated](m, "a")
		mine := &userCreated{"ann"}
		m.publish("a", mine)
		require.NoError(t, mq.Topic[*userCreated]("a").Publish(t.Context(), m.MQ, mine))
		require.Equal(t, []*userCreated{mine, mine}, sharing.got())
		require.Equal(t, []*userCreated{mine, mine}, copying.got())
		for i := range 2 {
			assert.Same(t, mine, sharing.All()[i])
			assert.NotSame(t, mine, copying.All()[i])
		}
	})
}

func TestValuesPastTheLimitsAreRefused(t *testing.T) {
	chain := func(levels int) (n *treeNode) {
		for range levels {
			n = &treeNode{Left: n}
		}
		return n
	}
	huge := make([]byte, 64<<20+1)
	for _, kind := range []string{"plain", "codec"} {
		inBubble(t, kind, func(t *testing.T) {
			m := newBus(t, busKinds[kind]...)
			l := listen[any](m, "a")
			assert.ErrorIs(t, m.Publish("a", huge), mq.ErrTooLarge)
			assert.ErrorIs(t, m.Publish("a", struct{ Inner []byte }{huge}), mq.ErrTooLarge)
			assert.ErrorIs(t, mq.Topic[[]byte]("a").PublishBatch(t.Context(), m.MQ, [][]byte{{1}, huge}), mq.ErrTooLarge)
			assert.ErrorIs(t, m.Publish("a", chain(10_001)), mq.ErrTooLarge)
			assert.Empty(t, l.got())

			m.publish("a", chain(10_000))
			m.publish("a", huge[:1<<20])
			require.Len(t, l.got(), 2)
			assert.True(t, bytes.Equal(huge[:1<<20], l.All()[1].([]byte)))
		})
	}
}
