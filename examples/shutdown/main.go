// Shutdown works through the jobs that its arguments name. On SIGTERM or Ctrl-C it saves those that
// are left, and its next start does them first.
//
//	go run ./examples/shutdown $(seq 100)    # press Ctrl-C
//	go run ./examples/shutdown
//
// A job may run twice, if it was cut short or if the process was killed during a replay. A process
// that is killed outright cannot save the jobs that it was newly given.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/mq/mq"
)

// Job is a piece of work.
type Job struct{ Name string }

const (
	jobTime = 100 * time.Millisecond
	grace   = 250 * time.Millisecond // for the backlog, once the signal has come
)

func main() {
	path := flag.String("file", "leftovers.json", "where leftovers are kept, by one process at a time")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := run(ctx, os.Stdout, *path, flag.Args())
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run does the saved jobs and then the named ones, until they are done or ctx ends.
func run(ctx context.Context, out io.Writer, path string, names []string) error {
	saved, err := load(path)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "replaying %d jobs\n", len(saved))

	m := mq.NewMQ()
	// The name is how a saved message finds its subscription again.
	worker, err := m.Subscribe("jobs", func(ctx context.Context, job Job) error {
		select {
		case <-time.After(jobTime):
			fmt.Fprintln(out, "done", job.Name)
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}, mq.WithName("worker"))
	if err != nil {
		return err
	}

	// The file stays as it is until save replaces it, so a crash from here on loses none of it.
	if err := m.Redrive(ctx, saved...); err != nil {
		_, stopErr := shutDown(m)
		return errors.Join(fmt.Errorf("replaying %s: %w", path, err), stopErr)
	}
	workErr := work(ctx, m, names)
	left, err := shutDown(m)
	if err == nil {
		err = save(path, left)
	}
	if err == nil {
		<-worker.Done()
		fmt.Fprintf(out, "saved %d jobs\n", len(left))
	}
	return errors.Join(workErr, err)
}

// work publishes the jobs, and waits for them or for the signal.
func work(ctx context.Context, m *mq.MQ, names []string) error {
	for _, name := range names {
		if err := m.PublishContext(ctx, "jobs", Job{name}); err != nil {
			return fmt.Errorf("job %q and those after it were not accepted: %w", name, err)
		}
	}
	if err := m.Wait(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// shutDown stops the bus and returns all that it has not done: dead letters, then the undelivered.
func shutDown(m *mq.MQ) ([]*mq.DeadLetter, error) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	err := m.Shutdown(ctx)
	dead, listErr := m.ListDeadLetters(context.Background(), "", 0)
	if undelivered, ok := errors.AsType[*mq.UndeliveredError](err); ok {
		return append(dead, undelivered.Messages...), listErr
	}
	return dead, errors.Join(err, listErr)
}
