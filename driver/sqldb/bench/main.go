// Bench times the bus on PostgreSQL beside River and watermill-sql, and on SQLite, and prints a
// Markdown table of medians. It is a module of its own, so that the peers stay out of users' builds.
//
// The contenders of a row take turns, round after round, so a spell of noise falls on them alike.
//
//	POSTGRES_URL=… go run ./driver/sqldb/bench -rows 'end to end' -rounds 9
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/mq/mq/bench"
)

func main() {
	bench.RatesMain(5, rows(), func(r row) string { return r.name }, func(rows []row, rounds int) error {
		return report(os.Stdout, os.Getenv("POSTGRES_URL"), rows, rounds)
	})
}

func report(out io.Writer, url string, rows []row, rounds int) error {
	if url == "" || len(rows) == 0 || rounds < 1 {
		return errors.New("POSTGRES_URL must be set, -rows match a row, and -rounds be positive")
	}
	fmt.Fprintf(out, "%s %s/%s, %d cores, messages a second, medians of %d rounds\n\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), rounds)
	fmt.Fprint(out, "| row | mq | River | Watermill | mq / River | mq / Watermill | mq on SQLite |\n|---|--:|--:|--:|--:|--:|--:|\n")
	for _, r := range rows {
		rates, err := bench.MedianRates(r.contenders(url), r.messages, rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		fmt.Fprintf(out, "| %s | %.0f | %.0f | %.0f | %.2f | %.2f | %.0f |\n",
			r.name, rates[0], rates[1], rates[2], rates[0]/rates[1], rates[0]/rates[2], rates[3])
	}
	return nil
}
