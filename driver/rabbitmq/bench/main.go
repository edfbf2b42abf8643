// Bench times the bus on RabbitMQ beside a hand-tuned loop on the bare client and Watermill's
// adapter, and prints a Markdown table. It is a module of its own, so that the peers stay out of
// users' builds.
//
//	AMQP_URL=$(scripts/rabbitmq start) go run ./driver/rabbitmq/bench -rows consume -rounds 9
package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/mq/mq/bench"
)

func main() {
	bench.RatesMain(3, allRows(), func(r row) string { return r.name }, func(rows []row, rounds int) error {
		return table(os.Stdout, os.Getenv("AMQP_URL"), rows, rounds)
	})
}

// table prints median messages a second. The contenders take turns, so noise falls on them alike.
func table(out io.Writer, url string, rows []row, rounds int) error {
	if url == "" || len(rows) == 0 || rounds < 1 {
		return errors.New("AMQP_URL must be set, -rows must match a row, and -rounds must be positive")
	}
	fmt.Fprint(out, "| row | messages | mq | bare client | Watermill | mq / bare | mq / Watermill |\n|---|--:|--:|--:|--:|--:|--:|\n")
	for _, r := range rows {
		contenders := []bench.Contender{
			{Name: "mq", Run: r.on(url, openMQ)}, {Name: "bare", Run: r.on(url, openBare)}, {Name: "Watermill", Run: r.on(url, openWatermill)},
		}
		rates, err := bench.MedianRates(contenders, r.messages, rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		fmt.Fprintf(out, "| %s | %d | %.0f | %.0f | %.0f | %.2f | %.2f |\n",
			r.name, r.messages, rates[0], rates[1], rates[2], rates[0]/rates[1], rates[0]/rates[2])
	}
	return nil
}
