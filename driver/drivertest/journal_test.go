package drivertest

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAudit(t *testing.T) {
	sent := stepsOf(20, 0, 5)
	poison := poisonOf(sent)
	require.NotEmpty(t, poison)
	swapped := slices.Clone(sent)
	swapped[0], swapped[20] = swapped[20], swapped[0]

	assert.NoError(t, auditHandling(sent, slices.Concat(sent[:50], sent)), "duplicates are allowed")
	assert.NoError(t, auditLetters(sent, slices.Repeat(poison, 2)))
	assert.ErrorContains(t, auditHandling(sent, sent[:99]), "{key-19 4} was confirmed and never handled")
	assert.ErrorContains(t, auditHandling(sent[:99], sent), "{key-19 4} was handled and never sent")
	assert.ErrorContains(t, auditLetters(sent, nil), "{key-13 3} was rejected and no dead letter")
	assert.ErrorContains(t, auditLetters(sent, append(poison, sent[0])), "{key-0 0} was a dead letter and never rejected")
	assert.EqualError(t, auditHandling(sent, swapped), "{key-0 1} was first handled before {key-0 0}")
}

func TestJournalReadsWholeEntries(t *testing.T) {
	j := newJournal(t, filepath.Join(t.TempDir(), "journal"))
	writer, err := os.OpenFile(j.file.Name(), os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	defer writer.Close()
	after := func(text string) []step {
		_, err := writer.WriteString(text)
		require.NoError(t, err)
		return j.read().steps()
	}
	assert.Empty(t, after(`{"Step":{"Key":"a",`))
	assert.Equal(t, []step{{"a", 1}}, after(`"N":1}}`+"\n"+`{"Step":{"Key":"torn`))
	assert.Equal(t, []step{{"a", 1}, {"b", 2}}, after(`{"Step":{"Key":"b","N":2}}`+"\n"))
}
