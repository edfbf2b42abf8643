package simulation

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// threeInARow is three messages of one key, for one handler.
func threeInARow() *scenario {
	b := &backlog{name: "only", patterns: []string{"#"}, capacity: 10, bytes: plenty, maxAttempts: 1}
	b.consumers = []*consumer{{backlog: b, concurrency: 1, batchSize: 1}}
	s := &scenario{backlogs: []*backlog{b}, setup: []step{subscribe{b.consumers[0]}}}
	for id := range 3 {
		p := &publish{topic: "t"}
		p.messages = []*message{{id: id, key: "k", publish: p}}
		s.messages, s.setup = append(s.messages, p.messages...), append(s.setup, p)
	}
	return s
}

func TestCheckerNoticesAForgedHistory(t *testing.T) {
	forgeries := map[string]func(*history, *backlogHistory){
		"message 1 overtook message 0": func(_ *history, b *backlogHistory) {
			b.calls[0][0].message, b.calls[1][0].message = b.calls[1][0].message, b.calls[0][0].message
		},
		"message 1 was lost": func(_ *history, b *backlogHistory) {
			b.calls = slices.Delete(b.calls, 1, 2)
		},
		"message 1 came again after it was acknowledged": func(_ *history, b *backlogHistory) {
			b.calls[2][0].message = b.calls[1][0].message
		},
		"message 2 was settled, and handed back too": func(_ *history, b *backlogHistory) {
			b.handedBack = append(b.handedBack, b.calls[2][0].message)
		},
		"message 2 arrived, but was refused": func(h *history, b *backlogHistory) {
			h.publishes[b.calls[2][0].message.publish] = published{err: errScripted}
		},
		`messages 0 and 1 of lane "k" were out at once`: func(_ *history, b *backlogHistory) {
			b.calls[0][0].end = b.calls[1][0].end
		},
		"Stats has {Accepted:3 Acknowledged:2": func(_ *history, b *backlogHistory) {
			b.figures.Acknowledged--
		},
	}
	for fault, forge := range forgeries {
		t.Run(fault, func(t *testing.T) {
			s := threeInARow()
			h := inFakeTime(t, s)
			require.Empty(t, check(s, h))
			forge(h, h.lives[s.backlogs[0]])
			assert.Contains(t, strings.Join(check(s, h), "\n"), fault)
		})
	}
}
