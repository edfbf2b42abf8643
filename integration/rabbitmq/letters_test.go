package rabbitmq_test

import (
	"bytes"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/driver"
)

// bury stores n letters of the group g, whose Refs are their ids.
func (s sandbox) bury(d driver.Driver, n int) (letters []driver.Letter) {
	for _, m := range numbered(0, n) {
		m.Queue = "g"
		letters = append(letters, driver.Letter{Message: m, Ref: m.ID, Subscription: "g"})
		require.NoError(s, d.Bury(s.ctx, letters[len(letters)-1]))
	}
	return letters
}

func (s sandbox) countLetters(d driver.Driver) int {
	letters, err := d.Letters(s.ctx, "", 0)
	require.NoError(s, err)
	return len(letters)
}

func TestOverlappingRedrivesSendEachLetterOnce(t *testing.T) {
	const n, processes = 100, 4
	onAllBrokers(t, func(t *testing.T, url string) {
		s := newSandbox(t, url)
		d := s.driver()
		c, letters := s.consumer(d, 1, 64), s.bury(d, n)
		s.bury(d, 3) // the same Refs again
		var together errgroup.Group
		var leftOut [processes][]string
		for i := range processes {
			redriver := s.driver().(driver.Redriver)
			together.Go(func() (err error) {
				leftOut[i], err = redriver.Redrive(s.ctx, letters[10*i:70+10*i])
				return err
			})
		}
		require.NoError(t, together.Wait())
		sent := 0
		for _, refs := range leftOut {
			sent += 70 - len(refs)
		}
		assert.Equal(t, n, sent)
		require.NoError(t, d.Publish(s.ctx, numbered(n, n+1)))
		assert.ElementsMatch(t, counting(0, n+1), ids(s.receive(c, n+1)))
		assert.Zero(t, s.countLetters(d))
	})
}

func TestALetterThatCannotBeSentStays(t *testing.T) {
	inBubble(t, func(s sandbox, _ *amqptest.Server, d driver.Driver) {
		_, err := d.(driver.Redriver).Redrive(s.ctx, s.bury(d, 2))
		assert.ErrorIs(s, err, driver.ErrNoQueue)
		assert.Equal(s, 2, s.countLetters(d))
	})
}

func TestARedriveThatIsInterruptedAfterSendingOnlyRemoves(t *testing.T) {
	inBubble(t, func(s sandbox, server *amqptest.Server, d driver.Driver) {
		s.consumer(d, 1, 1)
		letters := s.bury(d, 2)
		// Just before the batch is committed, the connection that has the turn is cut.
		const txCommit = "\x00\x00\x00\x04\x00\x5a\x00\x14\xce" // a frame's size, class, method and end
		s.network.onWrite.Store(new(func(p []byte) {
			if bytes.Contains(p, []byte(txCommit)) {
				s.network.onWrite.Store(nil)
				s.network.consuming().Close()
				synctest.Wait()
			}
		}))
		leftOut, err := d.(driver.Redriver).Redrive(s.ctx, letters)
		require.NoError(s, err)
		require.Nil(s, s.network.onWrite.Load(), "the connection was not cut")
		assert.Empty(s, leftOut)
		q, _ := server.Queue("mq:queue:g:0")
		assert.Len(s, q.Ready, 2)
		assert.Zero(s, s.countLetters(d))
	})
}
