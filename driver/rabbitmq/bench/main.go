// Bench times the bus on RabbitMQ beside a hand-tuned loop on the bare client and Watermill's
// adapter, and prints a Markdown table. It is a module of its own, so that the peers stay out of
// users' builds.
//
//	AMQP_URL=$(scripts/rabbitmq start) go run ./driver/rabbitmq/bench -rows consume -rounds 9
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"

	"github.com/mq/mq/bench"
)

func main() {
	rounds := flag.Int("rounds", 3, "how many times to run each contender")
	chosen := regexp.MustCompile("")
	flag.TextVar(chosen, "rows", chosen, "run only the rows whose names match this `regexp`")
	flag.Parse()
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return !chosen.MatchString(r.name) })
	if err := table(os.Stdout, os.Getenv("AMQP_URL"), rows, *rounds); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// table prints median messages a second. The contenders take turns, so noise falls on them alike.
func table(out io.Writer, url string, rows []row, rounds int) error {
	if url == "" || len(rows) == 0 || rounds%2 != 1 {
		return errors.New("AMQP_URL must be set, -rows must match a row, and -rounds must be odd and positive")
	}
	fmt.Fprint(out, "| row | messages | mq | bare client | Watermill | mq / bare | mq / Watermill |\n|---|--:|--:|--:|--:|--:|--:|\n")
	for _, r := range rows {
		contenders := []bench.Contender{
			{Name: "mq", Run: r.on(url, openMQ)}, {Name: "bare", Run: r.on(url, openBare)}, {Name: "Watermill", Run: r.on(url, openWatermill)},
		}
		rates := make([][]float64, len(contenders))
		for run := range rounds * len(contenders) {
			i := (run + run/len(contenders)) % len(contenders)
			sample, err := contenders[i].Measure(fmt.Sprint(r.messages, "x"))
			if err != nil {
				return fmt.Errorf("%s, %s: %w", r.name, contenders[i].Name, err)
			}
			rates[i] = append(rates[i], 1e9/sample.Metrics[bench.Time])
		}
		median := func(i int) float64 { return slices.Sorted(slices.Values(rates[i]))[rounds/2] }
		fmt.Fprintf(out, "| %s | %d | %.0f | %.0f | %.0f | %.2f | %.2f |\n",
			r.name, r.messages, median(0), median(1), median(2), median(0)/median(1), median(0)/median(2))
	}
	return nil
}
