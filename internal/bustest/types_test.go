package bustest

import (
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
)

// Two versions of one event.
type (
	invoiceV1 struct {
		Number int
		Payer  string `msgpack:"customer" json:"ignored"`
		Total  int    `json:"amount"`
		Extra  string
	}
	invoiceV2 struct {
		Number   int64
		Customer string `json:"customer"`
		Amount   int8   `msgpack:"amount"`
		Missing  string
	}
)

func (invoiceV1) MessageType() string  { return "invoice" }
func (*invoiceV2) MessageType() string { return "invoice" }

type celsius float64

// A meeting is a published value, a handler's type, and what should come of the two.
type meeting struct {
	published any
	name      string
	check     func(*testing.T, *testBus, any)
}

func meet[T any](published any, outcome string, check func(*testing.T, *testBus, *listener[T])) meeting {
	name := fmt.Sprintf("%T %s %T", published, outcome, func(T) {})
	return meeting{published, name, func(t *testing.T, m *testBus, v any) {
		l := listen[T](m, "a")
		m.publish("a", v)
		check(t, m, l)
	}}
}

func arrivesAs[T any](published any, want T) meeting {
	return meet(published, "reaches", func(t *testing.T, m *testBus, l *listener[T]) {
		assert.Empty(t, m.letters())
		assert.Equal(t, []T{want}, l.got())
	})
}

func skippedBy[T any](published any) meeting {
	return meet(published, "skips", func(t *testing.T, m *testBus, l *listener[T]) {
		assert.Empty(t, l.got())
		assert.Empty(t, m.letters())
		assert.EqualValues(t, 1, l.Stats().Skipped)
	})
}

func unfitFor[T any](published any, cause string) meeting {
	return meet(published, "does not fit", func(t *testing.T, m *testBus, l *listener[T]) {
		assert.Zero(t, elapsed(m.settle), "no retry")
		assert.Empty(t, l.got())
		letter := m.onlyLetter()
		assert.Equal(t, mq.ReasonUnconvertible, letter.Reason)
		assert.ErrorContains(t, letter.Err, cause)
		assert.Equal(t, published, letter.Value)
	})
}

func runMeetings(t *testing.T, meetings []meeting, opts ...mq.Option) {
	t.Helper()
	for _, c := range meetings {
		inBubble(t, c.name, func(t *testing.T) { c.check(t, newBus(t, opts...), c.published) })
	}
}

// meetingsByName turn out the same with a codec and without.
var meetingsByName = []meeting{
	arrivesAs(userCreated{"ann"}, userCreated{"ann"}),
	arrivesAs(userCreated{"ann"}, &userCreated{"ann"}),
	arrivesAs(&userCreated{"ann"}, userCreated{"ann"}),
	arrivesAs(&userCreated{"ann"}, &userCreated{"ann"}),
	arrivesAs([]userCreated{{"ann"}}, []*userCreated{{"ann"}}),

	skippedBy[userDeleted](userCreated{"ann"}),
	skippedBy[*userDeleted](&userCreated{"ann"}),
	skippedBy[[]userDeleted]([]userCreated{{"ann"}}),
	skippedBy[map[string]userDeleted](map[string]*userCreated{"a": {"ann"}}),
	skippedBy[celsius](time.Second),

	arrivesAs(map[string]any{"Name": "ann", "Age": 3}, userCreated{"ann"}),
	arrivesAs(userCreated{"ann"}, map[string]string{"Name": "ann"}),
	arrivesAs(struct{ Name string }{"ann"}, &userDeleted{"ann"}),
	arrivesAs(userCreated{"ann"}, struct{ Name, Town string }{Name: "ann"}),
	arrivesAs(7, int64(7)),
	arrivesAs(int64(math.MaxInt64), uint64(math.MaxInt64)),
	arrivesAs(celsius(1.5), 1.5),
	arrivesAs("text", []byte("text")),
	arrivesAs([]byte("text"), "text"),

	skippedBy[int]("7"),
	skippedBy[userCreated](7),
	skippedBy[userCreated]([]string{"ann"}),
	skippedBy[userCreated]([]byte("\x81\xa4Name\xa3ann")),
	skippedBy[map[string]string]([]byte(`{"Name":"ann"}`)),

	unfitFor[int8](300, "300"),
	unfitFor[uint](-1, "-1"),
	unfitFor[struct{ Age int8 }](struct{ Age int }{300}, "Age"),
	unfitFor[struct{ Name int }](userCreated{"ann"}, "Name"),
	unfitFor[struct{ Town string }](userCreated{"ann"}, "field"),
}

var meetingsByTag = []meeting{
	arrivesAs(invoiceV1{1, "ann", 99, "extra"}, invoiceV2{Number: 1, Customer: "ann", Amount: 99}),
	arrivesAs(&invoiceV2{1, "ann", 99, "extra"}, &invoiceV1{Number: 1, Payer: "ann", Total: 99}),
	unfitFor[invoiceV2](invoiceV1{Total: 300}, "mount"),
}

func TestWhichValuesAHandlerGets(t *testing.T) {
	runMeetings(t, meetingsByName)
	runMeetings(t, meetingsByTag)
	runMeetings(t, []meeting{
		arrivesAs[any](7, 7),
		arrivesAs[any](&userCreated{"ann"}, &userCreated{"ann"}),
		arrivesAs[any](fullBasket(), fullBasket()),
		arrivesAs[fmt.Stringer](time.Second, time.Second),
		skippedBy[fmt.Stringer](userCreated{"ann"}),
	})
}

func TestWithAnyTypeConvertsOrDeadLetters(t *testing.T) {
	meetings := []meeting{
		arrivesAs(userCreated{"ann"}, userDeleted{"ann"}),
		arrivesAs([]userCreated{{"ann"}}, []userDeleted{{"ann"}}),
		unfitFor[userDeleted](7, "userDeleted"),
		unfitFor[userDeleted]([]byte("\x81\xa4Name\xa3ann"), "userDeleted"),
		unfitFor[userDeleted](fullBasket(), "field"),
		unfitFor[fmt.Stringer](userCreated{"ann"}, "Stringer"),
	}
	runMeetings(t, meetings, mq.WithAnyType())
	runMeetings(t, meetings, mq.WithAnyType(), mq.WithCodec(mq.Msgpack))
}

func TestTypeNames(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		l := listen[mq.Message[any]](m, "a")
		for _, v := range []any{userCreated{}, &userCreated{}, invoiceV1{}, invoiceV2{}, time.Second, 1, "", struct{}{}} {
			m.publish("a", v)
		}
		assert.Equal(t,
			[]string{"bustest.userCreated", "bustest.userCreated", "invoice", "invoice", "time.Duration", "", "", ""},
			pluck(l.got(), mq.Message[any].Type))
	})
}

func TestARenamedTypeIsWarnedOfOnce(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		listen[any](m, "#")
		listen[userDeleted](m, "user.*")
		listen[userDeleted](m, "user.#")
		for i := range 3 {
			m.publish(fmt.Sprint("user.", i), userCreated{})
			m.publish(fmt.Sprint("user.", i), &userCreated{})
		}
		warnings := m.logged("level=WARN")
		require.Len(t, warnings, 2, "one for each subscription")
		for _, part := range []string{"bustest.userCreated", "bustest.userDeleted", "MessageType", "WithAnyType"} {
			assert.Contains(t, warnings[0], part)
		}
		assert.EqualValues(t, 12, m.Stats().Skipped)

		m.publish("user.0", fullBasket())
		assert.Len(t, m.logged("level=WARN"), 3, "another pair")
	})
}

func TestASkipIsWarnedOfWithTheHintThatFits(t *testing.T) {
	for hint, c := range map[string]struct{ handler, value any }{
		"never parsed":            {func(userCreated) {}, []byte(`{"Name":"ann"}`)},
		"the Value of a Message":  {func(userCreated) {}, mq.Message[userCreated]{}},
		"the interface's methods": {func(fmt.Stringer) {}, userCreated{}},
	} {
		inBubble(t, hint, func(t *testing.T) {
			m := newBus(t)
			m.subscribe("a", c.handler)
			m.publish("a", c.value)
			assert.Len(t, m.logged(hint), 1)
		})
	}
}

func TestOnlyASkipBeforeAnyTakeIsWarnedOf(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		created, deleted := listen[userCreated](m, "user.*"), listen[userDeleted](m, "user.*", mq.WithName("erasure"))
		m.publish("user.a", userCreated{"ann"})
		m.publish("user.a", userCreated{"cy"})
		m.publish("user.a", userDeleted{"bob"})
		assert.Equal(t, []userCreated{{"ann"}, {"cy"}}, created.got())
		assert.Equal(t, userDeleted{"bob"}, deleted.only())
		require.Len(t, m.log.All(), 1)
		assert.Contains(t, m.log.All()[0], "subscription=erasure")
	})
}

func TestAnUnconvertibleValueHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		small, large := listen[int8](m, "n"), listen[int](m, "n")
		for _, n := range []int{1, 300, 2} {
			m.publish("n", n, mq.WithKey("k"))
		}
		assert.Equal(t, []int8{1, 2}, small.got())
		assert.Equal(t, []int{1, 300, 2}, large.got())
		assert.Equal(t, small.Name(), m.onlyLetter().Subscription)
	})
}

func TestASignalIsNotTakenForAZeroValue(t *testing.T) {
	m := newBus(t)
	strict, lenient := listen[basket](m, "t"), listen[basket](m, "t", mq.WithAnyType())
	m.publish("t", struct{}{})
	m.settle()
	assert.Empty(t, strict.got())
	assert.Empty(t, lenient.got())
	assert.ErrorContains(t, m.onlyLetter().Err, "no field in common")
}

func TestAPublishedSentinelErrorIsStillItself(t *testing.T) {
	m := newBus(t)
	errs := listen[error](m, "t")
	m.publish("t", errBoom)
	m.settle()
	assert.ErrorIs(t, errs.only(), errBoom)
}

// checkArrival publishes v to each kind of consumer of a T.
func checkArrival[T any](t *testing.T, v any, want T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		plain, typed := listen[T](m, "n"), listen[mq.Message[T]](m, "n")
		wrapped := listen[T](m, "n", mq.WithMiddleware(func(next mq.Handler) mq.Handler { return next }))
		puller, err := mq.Topic[T]("n").Pull(m.MQ)
		require.NoError(t, err)
		m.publish("n", v)
		pulled, err := puller.Receive(t.Context(), 1)
		require.NoError(t, err)
		require.NoError(t, pulled[0].Ack())
		assert.Equal(t, []T{want, want, want, want}, []T{pulled[0].Value, plain.only(), typed.only().Value, wrapped.only()})
	})
}

func TestADeclaredTypeGetsWhatIsAssignableToIt(t *testing.T) {
	type (
		body      []byte
		text      string
		counts    map[string]int
		anonymous = struct{ N int }
		pointer   *anonymous
	)
	checkArrival(t, []byte("tea"), body("tea"))
	checkArrival(t, "tea", text("tea"))
	checkArrival(t, map[string]int{"tea": 1}, counts{"tea": 1})
	checkArrival(t, anonymous{1}, pointer(&anonymous{1}))
	checkArrival(t, &anonymous{1}, pointer(&anonymous{1}))
}
