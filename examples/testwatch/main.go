// Testwatch prints the failures and the slowest tests of a test run, and fails if the run did.
//
//	go test -json ./... | go run ./examples/testwatch
package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"

	"github.com/mq/mq"
)

const (
	maxLine  = 16 << 20
	maxTopic = 255
)

// Event is a line of go test -json. A line that is anything else has the action "text".
type Event struct {
	Action     string
	Package    string
	ImportPath string // in place of Package, in the events of a build
	Test       string
	Elapsed    float64 // seconds
	Output     string
}

// MessageKey keeps each package's events in order.
func (e Event) MessageKey() string { return cmp.Or(e.Package, e.ImportPath) }

// topic is, for example, fail.example.com/shop/cart. The action comes first, since a package path
// is any number of words, and may have to be cut short.
func (e Event) topic() string {
	topic := e.Action + "." + e.MessageKey()
	return topic[:min(len(topic), maxTopic)]
}

func main() {
	log.SetFlags(0)
	if err := watch(os.Stdin, os.Stdout); err != nil {
		log.Fatal("testwatch: ", err)
	}
}

func watch(in io.Reader, out io.Writer) error {
	var (
		m        = mq.NewMQ(mq.WithPublishTimeout(math.MaxInt64)) // a pager may hold up the output for long
		failures = newFailures(out)
		slowest  slowest
		tally    = newTally()
	)
	_, err1 := m.Subscribe("#", failures.handle)
	_, err2 := m.Subscribe("pass.#", slowest.handle, mq.WithPatterns("fail.#"))
	_, err3 := m.Subscribe("pass.#", tally.handle, mq.WithPatterns("fail.#", "skip.#", "start.#", "build-fail.#"))
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	// Without a deadline, Shutdown returns only when the handlers have seen every event.
	if err := errors.Join(publish(m, in), m.Shutdown(context.Background())); err != nil {
		return err
	}
	failures.printUnfinished()
	slowest.print(out)
	return tally.report(out)
}

func publish(m *mq.MQ, in io.Reader) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxLine)
	number := 1
	for ; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		e := parse(lines.Bytes())
		if err := m.Publish(e.topic(), e); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("reading line %d, of at most %d MiB: %w", number, maxLine>>20, err)
	}
	return nil
}

func parse(line []byte) Event {
	line = bytes.TrimPrefix(line, []byte("\uFEFF"))
	var e Event
	if err := json.Unmarshal(line, &e); err != nil || e.Action == "" {
		return Event{Action: "text", Output: string(line) + "\n"}
	}
	return e
}
