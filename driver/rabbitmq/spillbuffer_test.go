package rabbitmq

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
)

func TestASpillBufferKeepsItsLimitAndEveryBody(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	const limit = 1000
	s, random := newSpillBuffer(limit, newSocket(nil)), rand.New(rand.NewPCG(1, 2))
	var held []driver.Delivery
	bodies, files := map[driver.Receipt][]byte{}, map[*spillFile]bool{}
	for r := range driver.Receipt(2000) {
		bodies[r] = bytes.Repeat([]byte{byte(r)}, random.IntN(limit/2))
		d := driver.Delivery{Message: driver.Message{Body: bodies[r]}, Receipt: r}
		s.put(&d)
		held = append(held, d)
		if s.spilled[r].file != nil {
			files[s.spilled[r].file] = true
		}
		inMemory := 0
		for _, d := range held {
			inMemory += len(d.Body)
		}
		require.Equal(t, inMemory, s.inMemory)
		require.LessOrEqual(t, inMemory, limit)
		for len(held) > 0 && random.IntN(30) < len(held) {
			i := random.IntN(len(held))
			if random.IntN(4) == 0 {
				s.drop(held[i])
			} else {
				require.NoError(t, s.take(&held[i]))
				require.Equal(t, bodies[held[i].Receipt], held[i].Body)
			}
			held = slices.Delete(held, i, i+1)
		}
	}
	s.close()
	require.Greater(t, len(files), 10)
	for f := range files {
		assert.ErrorIs(t, f.file.Close(), os.ErrClosed)
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestASpilledBodyIsEncryptedAndChecked(t *testing.T) {
	s, d := newSpillBuffer(0, newSocket(nil)), driver.Delivery{Message: driver.Message{Body: []byte("a secret")}}
	s.put(&d)
	file := s.spilled[0].file.file
	stored, err := io.ReadAll(file)
	require.NoError(t, err)
	assert.NotContains(t, string(stored), "secret")
	_, err = file.WriteAt([]byte{^stored[0]}, 0)
	require.NoError(t, err)
	assert.ErrorContains(t, s.take(&d), "reading a message back")
}

func TestASpillBufferSpillsAllOfAMessage(t *testing.T) {
	m := driver.Message{
		ID: "\xff", Topic: "t", Key: "k", Type: "y", ContentType: "c", Queue: "q", Due: time.Unix(1, 2).UTC(),
		Headers: map[string]string{"h": strings.Repeat("x", 100), "": "\x00"}, Body: []byte("body"),
	}
	s, d := newSpillBuffer(100, newSocket(nil)), driver.Delivery{Message: m, Receipt: 7}
	s.put(&d)
	require.Equal(t, driver.Delivery{Receipt: 7}, d)
	require.NoError(t, s.take(&d))
	assert.Equal(t, driver.Delivery{Message: m, Receipt: 7}, d)
	assert.Zero(t, s.inMemory)
}

func TestASpillBufferWithoutADiskLosesNothing(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	s, d := newSpillBuffer(0, newSocket(nil)), driver.Delivery{Message: driver.Message{Body: []byte("body")}}
	s.put(&d)
	require.NoError(t, s.take(&d))
	assert.Equal(t, "body", string(d.Body))
}
