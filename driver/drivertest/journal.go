package drivertest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// An entry says that a consumer has handled a step, or rejected it.
type entry struct {
	Step     step
	Consumer int
}

// A journal follows a file to which all consumers append. One write is one entry, so the file has
// them in their true order, and a kill takes none back.
type journal struct {
	t      *testing.T
	file   *os.File
	unread []byte

	entries  []entry
	seen     map[step]bool
	furthest int // the highest N
}

func newJournal(t *testing.T, path string) *journal {
	file, err := os.Create(path)
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	return &journal{t: t, file: file, seen: make(map[step]bool)}
}

// read catches up with the file.
func (j *journal) read() *journal {
	more, err := io.ReadAll(j.file)
	require.NoError(j.t, err)
	j.unread = append(j.unread, more...)
	whole := bytes.LastIndexByte(j.unread, '\n') + 1
	for line := range bytes.Lines(j.unread[:whole]) {
		var e entry
		// A kill can tear a write, whose remains then lead the next line.
		require.NoError(j.t, json.Unmarshal(line[max(0, bytes.LastIndex(line, []byte(`{"Step"`))):], &e))
		j.entries, j.seen[e.Step], j.furthest = append(j.entries, e), true, max(j.furthest, e.Step.N)
	}
	j.unread = j.unread[whole:]
	return j
}

func (j *journal) steps() []step {
	all := make([]step, len(j.entries))
	for i, e := range j.entries {
		all[i] = e.Step
	}
	return all
}

// auditHandling returns the first breach of each promise. Each key's steps were sent from 0 upwards.
func auditHandling(sent, handled []step) error {
	return errors.Join(
		missing("confirmed and never handled", sent, handled),
		missing("handled and never sent", handled, sent),
		overtaking(handled),
	)
}

func auditLetters(sent, buried []step) error {
	return errors.Join(
		missing("rejected and no dead letter", poisonOf(sent), buried),
		missing("a dead letter and never rejected", buried, poisonOf(sent)),
	)
}

func poisonOf(all []step) (poison []step) {
	for _, s := range all {
		if isPoison(s) {
			poison = append(poison, s)
		}
	}
	return poison
}

func missing(breach string, wanted, among []step) error {
	present := make(map[step]bool, len(among))
	for _, s := range among {
		present[s] = true
	}
	for _, s := range wanted {
		if !present[s] {
			return fmt.Errorf("%v was %s", s, breach)
		}
	}
	return nil
}

func overtaking(handled []step) error {
	next := make(map[string]int)
	for _, s := range handled {
		if s.N > next[s.Key] {
			return fmt.Errorf("%v was first handled before %v", s, step{s.Key, next[s.Key]})
		}
		next[s.Key] = max(next[s.Key], s.N+1)
	}
	return nil
}
