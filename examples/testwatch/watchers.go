package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// Each watcher is one subscription, which makes one call at a time, so none needs a lock.

// failures holds back each test's output, and prints it unless the test passes or is skipped.
type failures struct {
	out  io.Writer
	held map[string]map[string][]byte // by package and test; the test "" is the package itself
}

func newFailures(out io.Writer) *failures {
	return &failures{out, make(map[string]map[string][]byte)}
}

func (f *failures) handle(e Event) {
	switch e.Action {
	case "text", "build-output":
		fmt.Fprint(f.out, e.Output)
	case "output":
		if f.held[e.Package] == nil {
			f.held[e.Package] = make(map[string][]byte)
		}
		f.held[e.Package][e.Test] = append(f.held[e.Package][e.Test], e.Output...)
	case "fail":
		f.print(e.Package, e.Test)
		fallthrough
	case "pass", "skip", "bench":
		delete(f.held[e.Package], e.Test)
		if e.Test == "" {
			delete(f.held, e.Package)
		}
	}
}

func (f *failures) print(pkg, test string) {
	held := f.held[pkg]
	if test == "" { // a test that crashed or timed out has no event of its own
		for _, unfinished := range slices.Sorted(maps.Keys(held)) {
			if unfinished != "" {
				f.print(pkg, unfinished)
			}
		}
	}
	fmt.Fprintf(f.out, "%s", held[test])
}

func (f *failures) printUnfinished() {
	for _, pkg := range slices.Sorted(maps.Keys(f.held)) {
		f.print(pkg, "")
	}
}

// slowest is the top-level tests that took longest, longest first.
type slowest []Event

func (s *slowest) handle(e Event) {
	const keep = 5
	if e.Test == "" || strings.Contains(e.Test, "/") || e.Elapsed == 0 {
		return
	}
	*s = append(*s, e)
	slices.SortStableFunc(*s, func(a, b Event) int { return cmp.Compare(b.Elapsed, a.Elapsed) })
	*s = (*s)[:min(len(*s), keep)]
}

func (s *slowest) print(out io.Writer) {
	if len(*s) > 0 {
		fmt.Fprintln(out, "\nSlowest tests")
	}
	for _, e := range *s {
		fmt.Fprintf(out, "%7.2fs  %s  %s\n", e.Elapsed, e.Package, e.Test)
	}
}

// tally counts results.
type tally struct {
	tests, packages map[string]int // by action
	running         map[string]bool
}

func newTally() *tally {
	return &tally{make(map[string]int), make(map[string]int), make(map[string]bool)}
}

func (t *tally) handle(e Event) {
	if e.Test != "" {
		t.tests[e.Action]++
		return
	}
	t.packages[e.Action]++
	if e.Action == "start" {
		t.running[e.Package] = true
	} else {
		delete(t.running, e.Package)
	}
}

// report prints the counts, and returns an error unless the run was whole and passed.
func (t *tally) report(out io.Writer) error {
	if len(t.packages) == 0 {
		return errors.New("the input has no test run; give it the output of go test -json, as UTF-8")
	}
	fmt.Fprintf(out, "\nTests: %d passed, %d failed, %d skipped. Packages: %d passed, %d failed.\n",
		t.tests["pass"], t.tests["fail"], t.tests["skip"], t.packages["pass"], t.packages["fail"])
	switch {
	case len(t.running) > 0:
		return fmt.Errorf("the input has no result for %q", slices.Sorted(maps.Keys(t.running)))
	case t.tests["fail"]+t.packages["fail"]+t.packages["build-fail"] > 0:
		return errors.New("the run failed")
	}
	return nil
}
