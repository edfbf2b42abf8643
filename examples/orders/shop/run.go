package shop

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/mq/mq"
)

// Config says how the shop runs.
type Config struct {
	Live bool // keep taking orders and serve the debug page, rather than show one morning
	Port int  // of the page
}

// Run runs the shop on a new bus with the given options, until it is done or interrupted.
func Run(ctx context.Context, c Config, out io.Writer, opts ...mq.Option) (err error) {
	// The bus logs nothing, since the shop shows its own dead letters.
	m := mq.NewMQ(append(opts, mq.WithLogger(slog.New(slog.DiscardHandler)))...)
	defer func() { err = errors.Join(err, m.Close()) }()
	if c.Live {
		return runLive(ctx, m, c.Port, out)
	}
	return runMorning(ctx, m, out)
}

// Main parses the flags, and calls run with a context that ends at the first interrupt.
func Main(run func(ctx context.Context, c Config) error) {
	var c Config
	flag.BoolVar(&c.Live, "live", false, "keep taking orders until interrupted, and serve the debug page on loopback")
	flag.IntVar(&c.Port, "port", 6060, "of the page; 0 picks a free one")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second interrupt ends the program at once
	if err := run(ctx, c); err != nil {
		log.Fatal(err)
	}
}
