package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/urfave/cli/v3"

	"github.com/mq/mq"
)

func tailCommand() *cli.Command {
	return &cli.Command{
		Name:      "tail",
		Usage:     "print messages as they are published",
		ArgsUsage: "PATTERN",
		Description: "It gets its own copy of each message, and takes none from other subscribers. In a pattern, * stands\n" +
			"for one word and # for any number; quote them for the shell.\n\n" +
			"   mq tail 'orders.#' | jq .value",
		Flags: []cli.Flag{
			anyURLFlag(),
			&cli.UintFlag{Name: "count", Aliases: []string{"n"}, Usage: "stop after `N` messages", HideDefault: true},
			jsonFlag(),
		},
		Action: tail,
	}
}

func tail(ctx context.Context, cmd *cli.Command) error {
	if cmd.NArg() != 1 {
		return misuse(cmd, "give one pattern, in quotes if it has * or #")
	}
	pattern := cmd.Args().First()
	return withBus(ctx, cmd, func(bus *mq.MQ) error {
		// Ending the subscription by its context drops what is left, which a shutdown would deliver.
		watching, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		opts := []mq.SubscribeOption{mq.WithPrivateQueue(), mq.WithDiscardDeadLetters(), mq.WithContext(watching)}
		if n := cmd.Uint("count"); n > 0 {
			opts = append(opts, mq.WithLimit(int(min(n, math.MaxInt))))
		}
		sub, err := bus.Subscribe(pattern, func(msg mq.Message[any]) {
			if err := show(cmd, lineOf(msg)); err != nil {
				stop(err)
			}
		}, opts...)
		if errors.Is(err, mq.ErrBadTopic) {
			return misuse(cmd, "%w", err)
		} else if err != nil {
			return err
		}
		fmt.Fprintf(cmd.Root().ErrWriter, "mq: watching %q\n", pattern)
		<-sub.Done()
		if err := sub.Err(); ctx.Err() == nil && !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	})
}
