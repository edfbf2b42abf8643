package bustest

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/recorder"
)

var inGroup = mq.WithGroup("g")

func TestEachMessageGoesToOneMemberOfEachGroup(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		a, b := listen[int](m, "n", inGroup), listen[int](m, "n", inGroup)
		other, alone := listen[int](m, "n", mq.WithGroup("other")), listen[int](m, "n")
		for i := range 20 {
			m.publish("n", i)
			m.settle()
		}
		assert.ElementsMatch(t, upTo(20), append(a.got(), b.got()...))
		assert.NotEmpty(t, a.got())
		assert.NotEmpty(t, b.got())
		assert.Equal(t, upTo(20), other.got())
		assert.Equal(t, upTo(20), alone.got())
	})
}

func TestWorkersGrowToTheMembersConcurrencyAndFallBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		a, b := newTurnstile(m, "n", inGroup, mq.WithConcurrency(2)), newTurnstile(m, "n", inGroup, mq.WithConcurrency(3))
		workers := func() int { synctest.Wait(); return a.Stats().Workers }
		assert.Equal(t, 0, workers())
		m.count("n", 2)
		assert.Equal(t, 2, workers())
		m.count("n", 20)
		assert.Equal(t, 5, workers())
		assert.Len(t, a.started(), 2)
		assert.Len(t, b.started(), 3)
		a.open()
		b.open()
		assert.Equal(t, 0, workers())
	})
}

func TestKeyOrderHoldsWhileMembersComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t, mq.WithConcurrency(2), retryEvery(3*ms))
		var done [5]recorder.List[int]
		var calls [5]gauge
		member := func() *mq.Subscription {
			return m.subscribe("n", func(msg mq.Message[int]) error {
				key := msg.Key[0] - '0'
				calls[key].hold(2 * ms)
				if msg.Value%7 == 0 && msg.Attempt == 1 {
					return errBoom
				}
				done[key].Add(msg.Value)
				return nil
			}, inGroup)
		}
		members := []*mq.Subscription{member(), member()}
		for key := range done {
			m.count("n", 60, mq.WithKey(strconv.Itoa(key)))
		}
		for range 40 {
			time.Sleep(5 * ms)
			require.NoError(t, members[0].Unsubscribe())
			members = append(members[1:], member())
		}
		m.settle()
		for key := range done {
			assert.Equal(t, upTo(60), done[key].All())
			assert.Equal(t, 1, calls[key].peak)
		}
	})
}

func TestAGroupOutlivesItsMembers(t *testing.T) {
	for name, leave := range map[string]func(*turnstile, context.CancelFunc){
		"Unsubscribe": func(s *turnstile, _ context.CancelFunc) { _ = s.Unsubscribe() },
		"WithContext": func(_ *turnstile, cancel context.CancelFunc) { cancel() },
	} {
		inBubble(t, name, func(t *testing.T) {
			m := newBus(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			pass := make(chan struct{})
			first := &turnstile{pass: pass}
			first.Subscription = m.subscribe("n", func(n int) { first.Add(n); <-pass }, inGroup, mq.WithContext(ctx))
			require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(3)))
			synctest.Wait()
			leave(first, cancel)
			assert.False(t, hasEnded(first.Subscription))
			first.open()
			assert.True(t, hasEnded(first.Subscription))

			m.publish("n", 3, mq.WithMandatory())
			assert.Zero(t, elapsed(m.settle), "Wait ignores a group without members")
			assert.Equal(t, []int{0}, first.started())
			assert.Equal(t, []int{1, 2, 3}, listen[int](m, "n", inGroup).got())
		})
	}
}

func TestADeclaredGroupFillsBeforeItsFirstMember(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		for range 2 {
			require.NoError(t, m.DeclareGroup(t.Context(), "g", "n", roomFor(3)))
		}
		m.count("n", 3)
		waiting := m.publishAside("n", 3)
		assert.Empty(t, waiting)
		l := listen[int](m, "n", inGroup)
		require.NoError(t, <-waiting)
		assert.Equal(t, upTo(4), l.got())
	})
}

func TestDeleteGroupDropsItsBacklogAndEndsItsMembers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		s := newTurnstile(m, "n", inGroup)
		m.count("n", 3)
		synctest.Wait()
		require.NoError(t, m.DeleteGroup(t.Context(), "g"))
		assert.True(t, hasEnded(s.Subscription))
		assert.ErrorContains(t, s.Err(), "deleted")
		assert.EqualValues(t, 3, m.Stats().Dropped)
		assert.ErrorIs(t, m.Publish("n", 9, mq.WithMandatory()), mq.ErrNoRoute)
		assert.ErrorIs(t, m.DeleteGroup(t.Context(), "g"), mq.ErrNoRoute)

		anew := listen[string](m, "other", inGroup)
		m.publish("other", "fresh")
		assert.Equal(t, "fresh", anew.only())
	})
}

func TestDeleteGroupLeavesASubscriptionOfThatNameAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		l := listen[int](m, "n", mq.WithName("g"))
		assert.ErrorIs(t, m.DeleteGroup(t.Context(), "g"), mq.ErrNoRoute)
		assert.False(t, hasEnded(l.Subscription))
	})
}

func TestAMemberThatDisagreesIsRefused(t *testing.T) {
	for cause, opt := range map[string]mq.SubscribeOption{
		"patterns":               mq.WithPatterns("more"),
		"WithCapacity":           roomFor(6),
		"WithOverflow":           mq.WithOverflow(mq.DropNewest),
		"WithStrictOrder":        mq.WithStrictOrder(),
		"WithFailKey":            mq.WithFailKey(),
		"WithDiscardDeadLetters": mq.WithDiscardDeadLetters(),
		"WithSharedValues":       mq.WithSharedValues(),
		"WithFilter":             mq.WithFilter(func(mq.Meta) bool { return true }),
	} {
		inBubble(t, cause, func(t *testing.T) {
			m := newBus(t)
			creator := listen[int](m, "n", inGroup, roomFor(5))
			for _, err := range []error{errorOf(m.Subscribe("n", func(int) {}, inGroup, opt)), m.DeclareGroup(t.Context(), "g", "n", opt)} {
				assert.ErrorIs(t, err, mq.ErrBadSubscription)
				assert.ErrorContains(t, err, cause)
			}
			assert.Equal(t, 1, creator.Stats().Members)

			for range 2 {
				listen[int](m, "n", mq.WithGroup("of one mind"), opt)
			}
		})
	}
}

func TestMembersTakeOnePatternAndOneType(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		first := listen[userCreated](m, "user", inGroup)
		assert.ErrorIs(t, errorOf(m.Subscribe("other", func(userCreated) {}, inGroup)), mq.ErrBadSubscription)
		_, err := m.Subscribe("user", func(userDeleted) {}, inGroup)
		assert.ErrorIs(t, err, mq.ErrBadSubscription)
		assert.ErrorContains(t, err, "userCreated")

		require.NoError(t, first.Unsubscribe())
		next := listen[userDeleted](m, "user", inGroup)
		m.publish("user", userDeleted{"ann"})
		assert.Equal(t, userDeleted{"ann"}, next.only())
	})
}

func TestAGroupLosesNothingToARenamedType(t *testing.T) {
	onEachBus(t, func(t *testing.T, m *testBus) {
		old := listen[userDeleted](m, "user", inGroup)
		m.publish("user", userCreated{"ann"})
		letter := m.onlyLetter()
		assert.Empty(t, old.got())
		assert.Equal(t, "g", letter.Subscription)
		assert.ErrorContains(t, letter.Err, "userCreated")
		assert.ErrorContains(t, letter.Err, "userDeleted")

		require.NoError(t, old.Unsubscribe())
		require.NoError(t, m.Redrive(t.Context(), letter))
		assert.Equal(t, userCreated{"ann"}, listen[userCreated](m, "user", inGroup).only())
	})
}

func TestAPausedMemberLeavesTheWorkToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		paused, active := listen[int](m, "n", inGroup), listen[int](m, "n", inGroup)
		paused.Pause()
		m.count("n", 10)
		assert.Equal(t, upTo(10), active.got())
	})
}

func TestAHandlerABatchAndAPullerShareAGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		single := newTurnstile(m, "n", inGroup)
		require.NoError(t, numbers.PublishBatch(t.Context(), m.MQ, upTo(5)))
		assert.Equal(t, []int{0}, single.started())
		pulled := receive(t, pull(m, inGroup), 2)
		assert.Equal(t, []int{1, 2}, numbersOf(pulled))
		batched := listenToBatches(m, nil, inGroup)
		synctest.Wait()
		assert.Equal(t, [][]int{{3, 4}}, batched.All())
	})
}

func TestAMemberCannotSlipInAFilterMadeByTheSameCode(t *testing.T) {
	m := newBus(t)
	var errs []error
	for _, region := range []string{"eu", "us"} {
		filter := mq.WithFilter(func(m mq.Meta) bool { return m.Header("region") == region })
		errs = append(errs, errorOf(m.Subscribe("n", func(int) {}, inGroup, filter)))
	}
	assert.NoError(t, errs[0])
	assert.ErrorContains(t, errs[1], "WithFilter")
}

func TestMembersInheritTheCreatorsAttemptsAndBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newBus(t)
		require.NoError(t, m.DeclareGroup(t.Context(), "g", "n", mq.WithMaxAttempts(2), retryEvery(time.Hour)))
		m.subscribe("n", func(int) error { return errBoom }, inGroup)
		m.publish("n", 0)
		assert.Equal(t, time.Hour, elapsed(m.settle))
		require.NoError(t, m.DeleteGroup(t.Context(), "g"))
		assert.Equal(t, 2, m.onlyLetter().Attempt, "letters outlive the group")
	})
}
