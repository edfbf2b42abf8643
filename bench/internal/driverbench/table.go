// Package driverbench times the bus on a driver beside its peers, and prints a Markdown table of
// messages a second. The contenders of a row take turns, round after round, so a spell of noise falls
// on them alike.
package driverbench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/mq/mq/internal/rounds"
)

// patience is how long one run may take.
const patience = 2 * time.Minute

// A Contender is a column of a table.
type Contender struct {
	Name string
	// Run sets a client up on an empty queue, returns what [Row.Time] does, and cleans up.
	Run func(context.Context, Row) (time.Duration, error)
}

// A Table compares a subject with its peers.
type Table struct {
	Subject Contender
	Peers   []Contender
	Others  []Contender // shown after the ratios, and in none
	Rows    []Row
	Rounds  int
}

// Main is a benchmark's main function. It reads the flags -rounds, -rows and -profiles, and prints t.
func (t Table) Main() {
	var chosen regexp.Regexp
	flag.IntVar(&t.Rounds, "rounds", t.Rounds, "how many times to run each contender")
	flag.TextVar(&chosen, "rows", regexp.MustCompile(""), "run only the rows whose names match this `regexp`")
	profiles := flag.String("profiles", "", "write a CPU profile of each timed run into this `directory`")
	flag.Parse()
	t.Rows = slices.DeleteFunc(t.Rows, func(r Row) bool { return !chosen.MatchString(r.Name) })
	for i := range t.Rows {
		t.Rows[i].profiles = *profiles
	}
	fmt.Fprintf(os.Stderr, "%s %s/%s, %d cores, messages a second, medians of %d rounds\n\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), t.Rounds)
	if err := t.Print(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// Print measures the rows, and writes each as soon as it is done.
func (t Table) Print(out io.Writer) error {
	if len(t.Rows) == 0 || t.Rounds < 1 {
		return errors.New("-rows must match a row, and -rounds be positive")
	}
	contenders := slices.Concat([]Contender{t.Subject}, t.Peers, t.Others)
	line := func(label string, messages any, rate, ratio func(contender int) string) {
		var cells, ratios []string
		for i := range contenders {
			cells = append(cells, rate(i))
		}
		for i := range t.Peers {
			ratios = append(ratios, ratio(1+i))
		}
		fmt.Fprintf(out, "| %s | %v | %s |\n", label, messages, strings.Join(slices.Insert(cells, 1+len(t.Peers), ratios...), " | "))
	}
	name := func(i int) string { return contenders[i].Name }
	line("row", "messages", name, func(i int) string { return name(0) + " / " + name(i) })
	fmt.Fprintf(out, "|---|%s\n", strings.Repeat("--:|", 1+len(contenders)+len(t.Peers)))
	for _, r := range t.Rows {
		rates, err := r.medianRates(contenders, t.Rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", r.Name, err)
		}
		line(r.Name, r.Messages,
			func(i int) string { return fmt.Sprintf("%.0f", rates[i]) },
			func(i int) string { return fmt.Sprintf("%.2f", rates[0]/rates[i]) })
	}
	return nil
}

func (r Row) medianRates(contenders []Contender, n int) (medians []float64, err error) {
	rates := make([][]float64, len(contenders))
	for _, i := range rounds.Interleave(rounds.Times(n), len(contenders)) {
		r.contender = contenders[i].Name
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		took, err := contenders[i].Run(ctx, r)
		cancel()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.contender, err)
		}
		rates[i] = append(rates[i], float64(r.Messages)/took.Seconds())
	}
	for _, all := range rates {
		medians = append(medians, rounds.Median(all))
	}
	return medians, nil
}
