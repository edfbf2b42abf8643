package drivertest

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/recorder"
)

var letterCases = []testCase{
	{"DeadLettersFromAnotherProcess", lettersFromAnotherProcess},
	{"DeadLettersOfAPrivateQueue", privateLetters},
	{"OverlappingRedrives", overlappingRedrives},
	{"RedriveOfALetterThatLeftTheStore", redriveAfterDiscard},
	{"SlowBury", slowBury},
	{"UndecodableMessage", undecodable},
}

// letters waits until a subscription has exactly n dead letters, and returns them.
func (w *world) letters(m *mq.MQ, subscription string, n int) (letters []*mq.DeadLetter) {
	w.Helper()
	ctx := w.ctx()
	w.until("the dead letters are stored", func() bool {
		w.Helper()
		var err error
		letters, err = m.ListDeadLetters(ctx, subscription, 0)
		require.NoError(w, err)
		return len(letters) >= n
	})
	require.Len(w, letters, n)
	return letters
}

func lettersFromAnotherProcess(w *world) {
	var got, bystander recorder.List[int]
	var fixed atomic.Bool
	worker, admin := w.bus(), w.bus()
	w.subscribe(worker, "t", func(msg mq.Message[int]) error {
		if !fixed.Load() {
			return errors.New("out of stock")
		}
		assert.Equal(w, 1, msg.Attempt)
		got.Add(msg.Value)
		return nil
	}, mq.WithGroup("g"), mq.WithMaxAttempts(2), quickly)
	w.subscribe(worker, "t", bystander.Add, mq.WithGroup("bystander"))
	start := time.Now()
	w.publishRange(admin, 0, 4)

	letters := w.letters(admin, "g", 4)
	for i, l := range letters {
		assert.EqualValues(w, i, l.Value)
		assert.Equal(w, []any{"t", "k", "g", mq.ReasonExhausted, 2}, []any{l.Topic, l.Key, l.Subscription, l.Reason, l.Attempt})
		assert.EqualError(w, l.Err, "out of stock")
		assert.WithinRange(w, l.At, start.Add(-time.Millisecond), time.Now())
	}
	w.letters(admin, "bystander", 0)

	fixed.Store(true)
	require.NoError(w, admin.Discard(w.ctx(), letters[1]))
	require.NoError(w, admin.Redrive(w.ctx(), letters[2], letters[0]))
	assert.Equal(w, letters[3].ID(), w.letters(admin, "", 1)[0].ID())
	w.publishRange(admin, 4, 5)
	assert.Equal(w, []int{2, 0, 4}, await(w, &got, 3))
	assert.Equal(w, upTo(5), await(w, &bystander, 5), "a letter goes back to its own group alone")
}

func privateLetters(w *world) {
	name := strings.Repeat("a long name ", 30)
	var got recorder.List[int]
	m := w.bus()
	first := w.subscribe(m, "t", func(int) error { return mq.Reject(nil) }, mq.WithPrivateQueue(), mq.WithName(name))
	w.publishRange(m, 7, 8)
	w.letters(m, name, 1)
	require.NoError(w, first.Unsubscribe())
	w.ended(first)

	w.subscribe(m, "elsewhere", got.Add, mq.WithPrivateQueue(), mq.WithName(name))
	require.NoError(w, m.Redrive(w.ctx(), w.letters(m, name, 1)...))
	assert.Equal(w, []int{7}, await(w, &got, 1), "the letter outlives its queue, and finds the name's new one")
	w.letters(m, name, 0)
}

// rejectOnce has the group "g" make a letter of each number up to n, and record those that come again.
func (w *world) rejectOnce(m *mq.MQ, n int) *recorder.List[int] {
	var got recorder.List[int]
	calls := 0
	w.subscribe(m, "t", func(number int) error {
		if calls++; calls <= n {
			return mq.Reject(nil)
		}
		got.Add(number)
		return nil
	}, mq.WithGroup("g"))
	w.publishRange(m, 0, n)
	return &got
}

func overlappingRedrives(w *world) {
	if !w.inMemory() {
		if _, ok := w.driver().(driver.Redriver); !ok {
			w.Skip("the driver is no Redriver")
		}
	}
	const n = 20
	worker := w.bus()
	got := w.rejectOnce(worker, n)
	var redrives []func() error
	for ctx := w.ctx(); len(redrives) < 4; {
		admin := w.bus()
		letters := w.letters(admin, "g", n)
		redrives = append(redrives, func() error { return admin.Redrive(ctx, letters...) })
	}
	var together errgroup.Group
	for _, redrive := range redrives[1:] {
		together.Go(redrive)
	}
	require.NoError(w, together.Wait())
	require.NoError(w, redrives[0](), "a list that is out of date")

	w.publishRange(worker, n, n+1)
	w.until("the last message has come", func() bool { return slices.Contains(got.All(), n) })
	assert.ElementsMatch(w, upTo(n+1), got.All())
	w.letters(worker, "g", 0)
}

func redriveAfterDiscard(w *world) {
	m := w.bus()
	got := w.rejectOnce(m, 2)
	letters := w.letters(m, "g", 2)
	saved, err := json.Marshal(letters[1])
	require.NoError(w, err)
	require.NoError(w, m.Discard(w.ctx(), letters...))
	w.letters(m, "g", 0)

	var restored mq.DeadLetter
	require.NoError(w, json.Unmarshal(saved, &restored))
	require.NoError(w, m.Redrive(w.ctx(), letters[0], &restored))
	require.NoError(w, m.Redrive(w.ctx(), letters[0]))
	w.publishRange(m, 2, 3)
	assert.Equal(w, upTo(3), await(w, got, 3))
}

// slowStore is a driver that stores no letter until its gate is closed.
type slowStore struct {
	driver.Driver
	entered *recorder.List[string]
	gate    chan struct{}
}

func (s slowStore) Bury(ctx context.Context, letter driver.Letter) error {
	s.entered.Add(letter.Ref)
	select {
	case <-s.gate:
		return s.Driver.Bury(ctx, letter)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func slowBury(w *world) {
	store := slowStore{w.connect(w.broker.URL), new(recorder.List[string]), make(chan struct{})}
	m := w.newBus(mq.WithDriver(store))
	var got recorder.List[int]
	w.subscribe(m, "t", func(n int) error {
		if got.Add(n); n == 0 {
			return mq.Reject(nil)
		}
		return nil
	}, mq.WithGroup("g"), mq.WithConcurrency(2))
	w.publish(m, "t", 0)
	await(w, store.entered, 1)
	w.publish(m, "t", 1)
	assert.Equal(w, upTo(2), await(w, &got, 2), "the other worker goes on")
	close(store.gate)
	w.letters(m, "g", 1)
}

func undecodable(w *world) {
	var got recorder.List[payload]
	m := w.bus()
	member := w.subscribe(m, "t", got.Add, mq.WithGroup("g"))
	w.publish(m, "t", map[string]any{"Name": []int{1}}, mq.WithKey("k"))
	w.publish(m, "t", []byte{0xc1, 0xff}, mq.WithKey("k"))
	w.publish(m, "t", payload{Name: "sound"}, mq.WithKey("k"))

	assert.Equal(w, "sound", await(w, &got, 1)[0].Name)
	letters := w.letters(m, "g", 2)
	assert.Equal(w, []mq.Reason{mq.ReasonUnconvertible, mq.ReasonUnconvertible}, []mq.Reason{letters[0].Reason, letters[1].Reason})
	assert.Equal(w, []byte{0xc1, 0xff}, letters[1].Value)
	w.leave(m, member)
	w.nothingLeft("t")
}
