// Ratios runs the benchmarks and prints a Markdown table of medians, ratios and targets.
//
// The contenders of a row take turns, round after round, so a spell of noise falls on them alike.
// Each row has a process of its own.
//
//	go run ./bench/cmd/ratios -rows 'typed|keys' -cpu 1 -rounds 9
//	go run ./bench/cmd/ratios -table wide -cpu 1 -worst -chart ratios.svg
package main

import (
	"encoding/json"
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
	if err := run(os.Args[1:], allTables, measureApart, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "ratios:", err)
		os.Exit(1)
	}
}

// tables returns each table's rows, for a seed.
type tables func(seed uint64) (application, first, wide []bench.Row)

func allTables(seed uint64) (application, first, wide []bench.Row) {
	return bench.ApplicationRows(seed), bench.Rows(), bench.WideRows()
}

type settings struct {
	seed      uint64
	rounds    int
	benchtime time.Duration
	cpus      []int
	rows      regexp.Regexp
	others    bool
	table     string
	worst     bool
	chart     string
	samples   bool
}

func parse(args []string) (*settings, error) {
	s := new(settings)
	flags := flag.NewFlagSet("ratios", flag.ExitOnError)
	flags.IntVar(&s.rounds, "rounds", 5, "how many times to run each contender")
	flags.DurationVar(&s.benchtime, "benchtime", 100*time.Millisecond, "how long each run lasts")
	flags.TextVar(&s.rows, "rows", regexp.MustCompile(""), "run only the rows whose names match this `regexp`")
	flags.BoolVar(&s.others, "others", true, "also run the contenders that no target depends on")
	flags.StringVar(&s.table, "table", "all", "which table to run: application, first, wide or all")
	flags.Uint64Var(&s.seed, "seed", bench.DefaultSeed, "the first seed of the application table")
	flags.BoolVar(&s.worst, "worst", false, "print the lines at the end, the furthest from its target first")
	flags.StringVar(&s.chart, "chart", "", "also draw the ratios into this SVG `file`")
	flags.BoolVar(&s.samples, "samples", false, "print only the samples of the first row at the first -cpu, as JSON")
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

// choose returns the rows that the flags ask for.
func (s *settings) choose(application, first, wide []bench.Row) ([]bench.Row, error) {
	table, ok := map[string][]bench.Row{"application": application, "first": first, "wide": wide, "all": slices.Concat(application, first, wide)}[s.table]
	if !ok {
		return nil, fmt.Errorf("-table: %q is not application, first, wide or all", s.table)
	}
	var rows []bench.Row
	for _, row := range table {
		if !s.others {
			row.Others = nil
		}
		if s.rows.MatchString(row.Name) {
			rows = append(rows, row)
		}
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("no row matches %q with -table %s", &s.rows, s.table)
	}
	return rows, nil
}

func run(args []string, tables tables, measure measurer, out io.Writer) error {
	s, err := parse(args)
	if err != nil {
		return err
	}
	rows, err := s.choose(tables(s.seed))
	if err != nil {
		return err
	}
	if s.samples {
		results, err := measureHere(s, rows[0], s.cpus[0])
		if err != nil {
			return err
		}
		return json.NewEncoder(out).Encode(results)
	}

	caption := fmt.Sprintf("%s %s/%s, medians of %d rounds of %v",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, s.rounds, s.benchtime)
	fmt.Fprintf(out, "%s\n\n%s", caption, tableHeader)
	var (
		lines    []line
		failures error
	)
	for _, row := range rows {
		for _, cpu := range s.cpus {
			results, err := measure(s, row, cpu)
			if err != nil {
				failures = errors.Join(failures, err)
				continue
			}
			measured := linesOf(row, cpu, results)
			lines = append(lines, measured...)
			if !s.worst {
				printLines(out, measured)
			}
		}
	}
	if s.worst {
		slices.SortStableFunc(lines, worstFirst)
		printLines(out, lines)
	}
	if s.chart != "" {
		failures = errors.Join(failures, saveChart(s.chart, caption, lines))
	}
	return failures
}
