package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/mq/mq"
	"github.com/mq/mq/cmd/mq/internal/letters"
)

func deadCommand() *cli.Command {
	return &cli.Command{
		Name:   "dead",
		Usage:  "list, redrive or discard dead letters",
		Action: needsSubcommand,
		Commands: []*cli.Command{
			{
				Name:         "list",
				Usage:        "print dead letters, oldest first",
				Flags:        deadFlags(&cli.Uint32Flag{Name: "limit", Usage: "print at most `N`, or all with 0", Value: 1000}),
				ArgValidator: noArguments,
				Action:       listDead,
			},
			takeLettersCommand("redrive", "put dead letters back into their own queues, unless those are gone, with their attempts reset",
				func(bus *mq.MQ) letters.Action { return bus.Redrive }),
			takeLettersCommand("discard", "remove dead letters for good",
				func(bus *mq.MQ) letters.Action { return bus.Discard }),
		},
	}
}

func deadFlags(own cli.Flag) []cli.Flag {
	return []cli.Flag{
		anyURLFlag(),
		&cli.StringFlag{Name: "subscription", Usage: "only the letters of this `NAME`, which for mq serve is serve:TOPIC/SUBSCRIBER"},
		own,
		jsonFlag(),
	}
}

// withLetters is withBus, but creates no SQLite file: a mistyped path would seem to have no letters.
func withLetters(ctx context.Context, cmd *cli.Command, use func(*mq.MQ) error) error {
	if address, ok := strings.CutPrefix(cmd.String("url"), "sqlite:"); ok {
		path, _ := url.PathUnescape(strings.TrimPrefix(address, "//")) // the driver refuses a malformed one
		if _, err := os.Stat(path); path != "" && errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("there is no database %q; name one with -url or $MQ_URL", path)
		}
	}
	return withBus(ctx, cmd, use)
}

type letterLine struct {
	messageLine
	Subscription string    `json:"subscription"`
	Reason       mq.Reason `json:"reason"`
	Error        string    `json:"error"`
	Attempts     int       `json:"attempts"`
	At           time.Time `json:"at"`
}

func (l letterLine) String() string {
	return fmt.Sprintf("%s id=%q subscription=%q attempts=%d error=%q %v",
		l.At.Format(time.RFC3339), l.ID, l.Subscription, l.Attempts, l.Error, l.messageLine)
}

func listDead(ctx context.Context, cmd *cli.Command) error {
	return withLetters(ctx, cmd, func(bus *mq.MQ) error {
		limit := int(cmd.Uint32("limit"))
		found, err := bus.ListDeadLetters(ctx, cmd.String("subscription"), limit)
		if err != nil {
			return err
		}
		for _, l := range found {
			if err := show(cmd, letterLine{lineOf(l.Message), l.Subscription, l.Reason, l.Err.Error(), l.Attempt, l.At.UTC()}); err != nil {
				return err
			}
		}
		if limit > 0 && len(found) == limit {
			fmt.Fprintf(cmd.Root().ErrWriter, "mq: stopped at %d letters; -limit 0 prints all\n", limit)
		}
		return nil
	})
}

type countLine struct {
	Count   int `json:"count"`
	Skipped int `json:"skipped,omitempty"`
}

func (l countLine) String() string { return fmt.Sprintf("dead letters: %d", l.Count) }

// takeLettersCommand returns a command that takes dead letters out of the store.
func takeLettersCommand(name, usage string, actionOf func(*mq.MQ) letters.Action) *cli.Command {
	return &cli.Command{
		Name:        name,
		Usage:       usage,
		ArgsUsage:   "ID... | -all",
		Description: "It prints their number. If an ID has no letter, it changes nothing and fails.",
		Flags:       deadFlags(&cli.BoolFlag{Name: "all", Usage: name + " every letter, or every one of -subscription"}),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			subscription := cmd.String("subscription")
			switch {
			case cmd.Bool("all") == cmd.Args().Present():
				return misuse(cmd, "give either the letters' ids or -all")
			case cmd.IsSet("subscription") && subscription == "": // such as an unset variable of a script
				return misuse(cmd, "the name given to -subscription is empty")
			}
			return withLetters(ctx, cmd, func(bus *mq.MQ) (err error) {
				var result letters.Result
				if cmd.Bool("all") {
					result, err = letters.All(ctx, bus, subscription, actionOf(bus))
				} else {
					result, err = letters.ByID(ctx, bus, subscription, cmd.Args().Slice(), actionOf(bus))
				}
				if result.Done == 0 && err != nil {
					return err
				}
				return errors.Join(showResult(cmd, result), err)
			})
		},
	}
}

// showResult prints the count and names what was skipped, which is a failure if it was asked for by id.
func showResult(cmd *cli.Command, result letters.Result) error {
	line := countLine{Count: result.Done}
	for _, name := range slices.Sorted(maps.Keys(result.Skipped)) {
		line.Skipped += result.Skipped[name]
		fmt.Fprintf(cmd.Root().ErrWriter, "mq: skipped %d of the letters of %q, whose subscription has ended; they stay stored\n", result.Skipped[name], name)
	}
	if err := show(cmd, line); err != nil || line.Skipped == 0 || cmd.Bool("all") {
		return err
	}
	return errors.New("not every letter that was named has gone back")
}
