package sqldb

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/testenv"
)

// bury stores a letter of plainQueue for each id, which is also its Ref.
func (s *sandbox) bury(db *DB, ids ...string) (letters []driver.Letter) {
	s.Helper()
	for _, id := range ids {
		letters = append(letters, driver.Letter{Message: driver.Message{ID: id, Topic: "other", Queue: plainQueue.Name, Body: []byte(id)}, Ref: id})
		require.NoError(s, db.Bury(s.ctx, letters[len(letters)-1]))
	}
	return letters
}

func TestOverlappingRedrivesSendEachLetterOnce(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db, ids := s.open(), numbered(20)
		c, letters := s.consumer(db, plainQueue), s.bury(db, ids...)
		var all errgroup.Group
		var leftOut [4][]string
		for i := range leftOut {
			other := s.open()
			all.Go(func() (err error) { leftOut[i], err = other.Redrive(s.ctx, letters); return err })
		}
		require.NoError(s, all.Wait())
		assert.ElementsMatch(s, [][]string{nil, ids, ids, ids}, leftOut)
		s.publish(s.ctx, db, "end")
		s.expect(c, append(ids, "end")...)
		assert.Zero(s, s.rows(db, `{letters}`))
	})
}

func TestARedriveKeepsWhatItCannotSend(t *testing.T) {
	onBoth(t, func(s *sandbox) {
		db := s.open()
		letters := s.bury(db, "a")
		_, err := db.Redrive(s.ctx, letters)
		require.ErrorIs(s, err, driver.ErrNoQueue)

		c := s.consumer(db, plainQueue)
		leftOut, err := db.Redrive(s.ctx, append(letters, letters[0]))
		require.NoError(s, err)
		assert.Equal(s, []string{"a"}, leftOut, "the second of two")
		got, err := c.Receive(s.ctx, 2)
		require.NoError(s, err)
		assert.Equal(s, []driver.Delivery{{Message: letters[0].Message, Receipt: got[0].Receipt, Routed: true}}, got)
	})
}

func TestARedriveDoesNotWaitForACallersTransaction(t *testing.T) {
	s := newSandbox(t, testenv.Postgres(t))
	db, tx := s.open(), s.begin()
	c, letters := s.consumer(db, plainQueue), s.bury(db, "a", "b")
	_, err := db.Redrive(InTx(s.ctx, tx), letters[:1])
	require.NoError(t, err)
	leftOut, err := db.Redrive(s.ctx, letters)
	require.NoError(t, err)
	assert.Equal(t, []string{"a"}, leftOut)
	require.NoError(t, tx.Commit())
	s.expect(c, "b", "a")
}
