package drivertest

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mq/mq"
)

var long = flag.Bool("drivertest.long", false, "run the fault test with 50,000 messages and five times the faults")

const (
	faultKeys  = 125
	faultGroup = "faults"
)

var faultOptions = []mq.SubscribeOption{mq.WithGroup(faultGroup), mq.WithPartitions(6), mq.WithConcurrency(4), quickly}

// RunFaults has three consumer processes work through keyed messages while it kills them, cuts
// their connections and the publisher's, and restarts the broker. Every confirmed message must be
// handled or become a dead letter, and none be first handled before an earlier one of its key.
//
// The consumers are the test binary, running the calling test again, so that test should do nothing
// else. The flag -drivertest.long raises the messages from 5,000 to 50,000.
func RunFaults(t *testing.T, h Harness) {
	require.NotNil(t, h.Open, "processes can share only a driver")
	if role := os.Getenv(roleVariable); role != "" {
		consume(t, h, role)
		return
	}
	w := newWorld(t, h, h.start(t))
	url, cut := w.fragileURL()
	publisher := w.newBus(mq.WithDriver(w.connect(url)))
	require.NoError(t, publisher.DeclareGroup(w.ctx(), faultGroup, string(steps), faultOptions...))
	s := &faultRun{world: w, publisher: publisher, journal: newJournal(t, filepath.Join(t.TempDir(), "journal"))}
	for i := range s.consumers {
		s.consumers[i] = startConsumer(t, role{url, w.namespace, s.journal.file.Name(), i})
	}

	faults, rounds := s.faults(cut), 4
	if *long {
		faults, rounds = slices.Repeat(faults, 5), 8
	}
	for _, f := range faults {
		s.runThrough(f, rounds)
	}
	s.check()
}

// A faultRun is one run of the fault test.
type faultRun struct {
	*world
	publisher *mq.MQ
	consumers [3]*process
	journal   *journal
	rounds    int // published so far, each with one step of every key
}

type fault struct {
	name   string
	inject func()
}

// faults returns five faults. A kill stands in for any that the broker does not allow.
func (s *faultRun) faults(cut func()) []fault {
	kill := fault{"killing a consumer", func() {
		busy := s.journal.entries[len(s.journal.entries)-1].Consumer
		s.consumers[busy].kill()
		s.consumers[busy] = startConsumer(s.T, s.consumers[busy].role)
	}}
	cutting, restart := kill, kill
	if cut != nil {
		cutting = fault{"cutting the connections", cut}
	}
	if s.broker.Restart != nil {
		restart = fault{"restarting the broker", func() { require.NoError(s, s.broker.Restart()) }}
	}
	return []fault{kill, cutting, restart, kill, cutting}
}

// runThrough publishes so many rounds before a fault and as many during it, and checks that the
// consumers recover.
func (s *faultRun) runThrough(f fault, rounds int) {
	from := s.rounds
	s.rounds += 2 * rounds
	require.NoError(s, s.publishRounds(from, from+rounds))
	s.until("consumers are at work before "+f.name, func() bool { return s.journal.read().furthest > from })

	var publishing errgroup.Group
	publishing.Go(func() error { return s.publishRounds(from+rounds, s.rounds) })
	s.Logf("%s, with %d of %d messages handled", f.name, len(s.journal.seen), s.rounds*faultKeys)
	f.inject()
	require.NoError(s, publishing.Wait())

	sent := stepsOf(faultKeys, 0, s.rounds)
	s.whileProgressing(func() (int, bool) {
		handled := len(s.journal.read().seen)
		return handled, handled >= len(sent)
	})
	require.NoError(s, auditHandling(sent, s.journal.steps()), "after %s", f.name)
}

// publishRounds repeats each round until it is confirmed, so that the keys' order is known.
func (s *faultRun) publishRounds(from, to int) error {
	for round := from; round < to; round++ {
		deadline := time.Now().Add(2 * patience)
		for {
			err := steps.PublishBatch(context.Background(), s.publisher, stepsOf(faultKeys, round, round+1))
			if err == nil {
				break
			}
			if time.Now().After(deadline) {
				return err
			}
			time.Sleep(10 * poll)
		}
	}
	return nil
}

func (s *faultRun) check() {
	sent := stepsOf(faultKeys, 0, s.rounds)
	var buried []step
	s.whileProgressing(func() (int, bool) {
		buried = s.buried()
		return len(buried), auditLetters(sent, buried) == nil
	})
	for _, p := range s.consumers {
		require.NoError(s, p.stop(), "consumer %d", p.role.Number)
	}
	handled := s.journal.read().steps()
	s.Logf("%d messages, %d handled again, %d dead letters", len(sent), len(handled)-len(s.journal.seen), len(buried))
	require.NoError(s, errors.Join(auditHandling(sent, handled), auditLetters(sent, buried)))
}

// whileProgressing waits until look is done, or its count has long stood still.
func (s *faultRun) whileProgressing(look func() (count int, done bool)) {
	last, since := 0, time.Now()
	for ; time.Since(since) < patience; time.Sleep(20 * poll) {
		count, done := look()
		if done {
			return
		}
		if count != last {
			last, since = count, time.Now()
		}
	}
}

// buried returns the steps that are dead letters, or none while the broker cannot say.
func (s *faultRun) buried() (all []step) {
	letters, err := s.publisher.ListDeadLetters(s.ctx(), faultGroup, 0)
	if err != nil {
		s.Log("listing dead letters:", err)
	}
	for _, l := range letters {
		st, err := stepOfLetter(l)
		require.NoError(s, err)
		all = append(all, st)
	}
	return all
}

// stepOfLetter reads a value that a process without its type shows as a map.
func stepOfLetter(l *mq.DeadLetter) (st step, err error) {
	data, err := mq.JSON.Marshal(l.Value)
	return st, cmp.Or(err, mq.JSON.Unmarshal(data, &st))
}
