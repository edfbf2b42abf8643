package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/mq/mq"
	"github.com/mq/mq/cmd/mq/internal/config"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/anydriver"
)

// brokerTimeout bounds a wait for the broker, since drivers try again for as long as they may.
const brokerTimeout = 10 * time.Second

func urlFlag(usage string) cli.Flag {
	return &cli.StringFlag{Name: "url", Usage: usage, Value: config.Default().URL, Sources: cli.EnvVars("MQ_URL")}
}

func anyURLFlag() cli.Flag {
	return urlFlag("`URL` of the database or broker: sqlite:FILE, postgres://, amqp:// or nats://")
}

func openDriver(ctx context.Context, cmd *cli.Command) (driver.Driver, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	d, err := anydriver.Open(ctx, cmd.String("url"))
	if errors.Is(err, anydriver.ErrUnknownScheme) {
		return nil, misuse(cmd, "%w", err)
	}
	return d, err
}

// withBus calls use with a bus on the command's URL, and closes it.
func withBus(ctx context.Context, cmd *cli.Command, use func(*mq.MQ) error) error {
	d, err := openDriver(ctx, cmd)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(cmd.Root().ErrWriter, nil))
	bus := mq.NewMQ(mq.WithDriver(d), mq.WithLogger(log), mq.WithCodec(unlabelled{mq.Msgpack}))
	err = use(bus)
	return errors.Join(err, bus.Close())
}

// unlabelled reads a body that has no content type, as other languages' clients often send, as bytes.
// The bus gives such bodies to its own codec, and still reads msgpack and JSON that say what they are.
type unlabelled struct{ mq.Codec }

func (unlabelled) ContentType() string { return "application/octet-stream" }

func (unlabelled) Unmarshal(data []byte, v any) error {
	value, ok := v.(*any)
	if !ok {
		return errors.ErrUnsupported
	}
	*value = data
	return nil
}
