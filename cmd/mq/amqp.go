package main

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/mq/mq/amqptest"
)

func amqpCommand() *cli.Command {
	return &cli.Command{
		Name:  "amqp",
		Usage: "run an in-memory stand-in for RabbitMQ, for tests in any language",
		Description: "It prints its URL once it listens, and runs until SIGTERM or Ctrl-C. It keeps nothing on disk, and\n" +
			"listens only on loopback. Port 0 picks a free one.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "listen", Usage: "loopback `HOST:PORT` to listen on", Value: "127.0.0.1:5672"},
			jsonFlag(),
		},
		ArgValidator: noArguments,
		Action:       serveAMQP,
	}
}

type urlLine struct {
	URL string `json:"url"`
}

func (l urlLine) String() string { return l.URL }

func serveAMQP(ctx context.Context, cmd *cli.Command) error {
	server, err := amqptest.Listen(cmd.String("listen"))
	if err != nil {
		return err
	}
	defer server.Close()
	if err := show(cmd, urlLine{server.URL}); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
