package simulation

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var (
	seeds    = flag.Uint64("seeds", 400, "how many seeds to simulate; a tenth of them also run in real time")
	onlySeed = flag.Uint64("seed", 0, "simulate only this seed")
)

type player func(*testing.T, *scenario) *history

func TestInFakeTime(t *testing.T) { simulate(t, *seeds, inFakeTime) }
func TestInRealTime(t *testing.T) { simulate(t, *seeds/10, inRealTime) }

// In this scenario a call can begin just as a shutdown finds the bus idle, in a few runs of a hundred.
func TestACallThatBeginsLateIsWaitedFor(t *testing.T) {
	for range 200 {
		simulateSeed(t, 83786, inFakeTime)
	}
}

func simulate(t *testing.T, count uint64, play player) {
	t.Setenv("GODEBUG", "tracebacklabels=1") // so that a crash or a hang on any goroutine prints its seed
	from, to := uint64(1), count
	if *onlySeed != 0 {
		from, to = *onlySeed, *onlySeed
	}
	for seed := from; seed <= to; seed++ {
		pprof.Do(t.Context(), pprof.Labels("seed", fmt.Sprint(seed)), func(context.Context) { simulateSeed(t, seed, play) })
	}
}

func simulateSeed(t *testing.T, seed uint64, play player) {
	passed := false
	defer func() {
		if !passed { // a bubble's panic, too
			t.Logf("seed %d failed; repeat it with -run %s -seed %[1]d -count 1000", seed, t.Name())
		}
	}()
	s := draw(seed)
	if faults := check(s, play(t, s)); len(faults) > 0 {
		t.Fatalf("%d faults:\n%s", len(faults), strings.Join(faults[:min(len(faults), 10)], "\n"))
	}
	passed = true
}

// inFakeTime plays s in a bubble, which panics on a deadlock or a goroutine that is left behind.
func inFakeTime(t *testing.T, s *scenario) (h *history) {
	synctest.Test(t, func(*testing.T) { h = drive(s, true, synctest.Wait) })
	return h
}

func inRealTime(_ *testing.T, s *scenario) *history {
	goroutines := runtime.NumGoroutine()
	return drive(s, false, func() {
		for deadline := time.Now().Add(ample); runtime.NumGoroutine() > goroutines; time.Sleep(beat) {
			if time.Now().After(deadline) {
				panic("a goroutine was left behind")
			}
		}
	})
}
