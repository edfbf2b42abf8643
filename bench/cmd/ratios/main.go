// Ratios runs the benchmarks and prints a Markdown table of medians, ratios and targets.
//
// The contenders of a row take turns, round after round, so a spell of noise falls on them alike.
//
//	go run ./bench/cmd/ratios -rows 'typed|keys' -cpu 1 -rounds 9
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mq/mq/bench"
)

func main() {
	if err := run(os.Args[1:], slices.Concat(bench.Rows(), bench.WideRows()), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "ratios:", err)
		os.Exit(1)
	}
}

type settings struct {
	rounds    int
	benchtime time.Duration
	cpus      []int
	rows      regexp.Regexp
	others    bool
}

func parse(args []string) (*settings, error) {
	s := new(settings)
	flags := flag.NewFlagSet("ratios", flag.ExitOnError)
	flags.IntVar(&s.rounds, "rounds", 5, "how many times to run each contender")
	flags.DurationVar(&s.benchtime, "benchtime", 200*time.Millisecond, "how long each run lasts")
	flags.TextVar(&s.rows, "rows", regexp.MustCompile(""), "run only the rows whose names match this `regexp`")
	flags.BoolVar(&s.others, "others", true, "also run the contenders that no target depends on")
	cpus := flags.String("cpu", "1,2", "comma-separated `list` of GOMAXPROCS values")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q; choose rows with -rows", flags.Arg(0))
	}
	if s.rounds < 1 || s.benchtime <= 0 {
		return nil, errors.New("-rounds and -benchtime must be positive")
	}
	for text := range strings.SplitSeq(*cpus, ",") {
		cpu, err := strconv.Atoi(text)
		if err != nil || cpu < 1 {
			return nil, fmt.Errorf("-cpu: %q is not a positive number", text)
		}
		s.cpus = append(s.cpus, cpu)
	}
	return s, nil
}

func run(args []string, rows []bench.Row, out io.Writer) error {
	s, err := parse(args)
	if err != nil {
		return err
	}
	rows = slices.DeleteFunc(rows, func(row bench.Row) bool { return !s.rows.MatchString(row.Name) })
	if len(rows) == 0 {
		return fmt.Errorf("no row matches %q", &s.rows)
	}

	fmt.Fprintf(out, "%s %s/%s, medians of %d rounds of %v\n\n%s",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, s.rounds, s.benchtime, tableHeader)
	var failures error
	for _, row := range rows {
		if !s.others {
			row.Others = nil
		}
		for _, cpu := range s.cpus {
			results, err := s.measure(row, cpu)
			if err != nil {
				failures = errors.Join(failures, err)
				continue
			}
			fmt.Fprint(out, tableLines(row, cpu, results))
		}
	}
	return failures
}

// measure returns a result for each of the row's contenders, in their order.
func (s *settings) measure(row bench.Row, cpu int) ([]result, error) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cpu))
	contenders := row.Contenders()
	results := make([]result, len(contenders))
	for round := range s.rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders) // nobody always goes first
			r := &results[i]
			benchtime := s.benchtime.String()
			if round > 0 { // the first round found out how many iterations fill the time
				benchtime = fmt.Sprintf("%dx", r.samples[0].Iterations)
			}
			sample, err := contenders[i].Measure(benchtime)
			if err != nil {
				return nil, fmt.Errorf("%s/%s at -cpu %d: %w", row.Name, contenders[i].Name, cpu, err)
			}
			r.name, r.samples = contenders[i].Name, append(r.samples, sample)
		}
	}
	return results, nil
}
