// Bench times the bus on JetStream beside a hand-tuned loop on the bare client and Watermill's
// adapter, and prints a Markdown table of medians. It is a module of its own, so that the peers stay
// out of users' builds.
//
// The contenders of a row take turns, round after round, so a spell of noise falls on them alike.
//
//	go run ./driver/natsjs/bench -rows 'publish|consume' -rounds 9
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
		return report(os.Stdout, rows, rounds)
	})
}

func report(out io.Writer, rows []row, rounds int) error {
	if len(rows) == 0 || rounds < 1 {
		return errors.New("-rows must match a row, and -rounds be positive")
	}
	fmt.Fprintf(out, "%s %s/%s, %d cores, messages a second, medians of %d rounds\n\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), rounds)
	fmt.Fprint(out, "| row | messages | mq | bare client | Watermill | mq / bare | mq / Watermill |\n|---|--:|--:|--:|--:|--:|--:|\n")
	for _, r := range rows {
		rates, err := bench.MedianRates(r.contenders(), r.messages, rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		fmt.Fprintf(out, "| %s | %d | %.0f | %.0f | %.0f | %.2f | %.2f |\n",
			r.name, r.messages, rates[0], rates[1], rates[2], rates[0]/rates[1], rates[0]/rates[2])
	}
	return nil
}
