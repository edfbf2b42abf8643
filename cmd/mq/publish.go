package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/urfave/cli/v3"

	"github.com/mq/mq/driver"
)

const (
	maxTopic = 255

	textContent = "text/plain"
	jsonContent = "application/json"
)

func publishCommand() *cli.Command {
	return &cli.Command{
		Name:      "publish",
		Usage:     "publish messages",
		ArgsUsage: "TOPIC [MESSAGE...]",
		Description: "With no MESSAGE, each line of standard input that is not empty is one. It prints each message's id\n" +
			"once that is stored, and says so if no queue takes it.\n\n" +
			"   mq publish orders.eu.paid 'order 7'\n" +
			"   mq publish -as-json -type shop.Order -key ana orders.eu.paid '{\"ID\":7}'",
		Flags: []cli.Flag{
			anyURLFlag(),
			&cli.StringFlag{Name: "key", Usage: "keep the messages in order with others of this `KEY`"},
			&cli.StringSliceFlag{Name: "header", Usage: "set a header, as `NAME=VALUE`"},
			&cli.DurationFlag{Name: "delay", Usage: "hold the messages back for this `DURATION`", HideDefault: true},
			&cli.BoolFlag{Name: "as-json", Usage: "send each message as a JSON value, which a Go handler can take as a struct"},
			&cli.StringFlag{Name: "type", Usage: "the `NAME` of the messages' type, such as shop.Order"},
			&cli.BoolFlag{Name: "mandatory", Usage: "fail if no queue takes the messages"},
			jsonFlag(),
		},
		DisableSliceFlagSeparator: true,
		Action:                    publish,
	}
}

// A publisher talks to the driver itself, since the bus takes a type's name only from a Go value.
type publisher struct {
	cmd      *cli.Command
	driver   driver.Driver
	template driver.Message
	sent     int  // messages
	warned   bool // that no queue takes them
}

func publish(ctx context.Context, cmd *cli.Command) (err error) {
	p := publisher{cmd: cmd}
	if p.template, err = templateOf(cmd); err != nil {
		return err
	}
	var bodies [][]byte
	for i, arg := range cmd.Args().Tail() {
		if err := p.check([]byte(arg)); err != nil {
			return misuse(cmd, "message %d: %w", i+1, err)
		}
		bodies = append(bodies, []byte(arg))
	}
	if p.driver, err = openDriver(ctx, cmd); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.driver.Close()) }()
	if bodies != nil {
		return p.send(ctx, bodies)
	}
	return p.sendLines(ctx, cmd.Root().Reader)
}

func templateOf(cmd *cli.Command) (driver.Message, error) {
	msg := driver.Message{
		Topic: cmd.Args().First(), Key: cmd.String("key"), Type: cmd.String("type"), Mandatory: cmd.Bool("mandatory"),
		ContentType: textContent, Headers: make(map[string]string),
	}
	switch {
	case !cmd.Args().Present():
		return msg, misuse(cmd, "give a topic")
	case len(msg.Topic) > maxTopic:
		return msg, misuse(cmd, "the topic has %d bytes, and the limit is %d", len(msg.Topic), maxTopic)
	case cmd.Duration("delay") < 0:
		return msg, misuse(cmd, "the delay is negative")
	case cmd.Bool("as-json"):
		msg.ContentType = jsonContent
	}
	for _, header := range cmd.StringSlice("header") {
		name, value, ok := strings.Cut(header, "=")
		if !ok || name == "" {
			return msg, misuse(cmd, "the header %q is not NAME=VALUE", header)
		}
		msg.Headers[name] = value
	}
	return msg, nil
}

func (p *publisher) asJSON() bool { return p.template.ContentType == jsonContent }

func (p *publisher) check(body []byte) error {
	switch {
	case !utf8.Valid(body):
		return errors.New(`not UTF-8; convert it first, as with "iconv -f WINDOWS-1252 -t UTF-8"`)
	case bytes.IndexByte(body, 0) >= 0:
		return errors.New(`not text, since it has a NUL byte; if it is UTF-16 without a byte-order mark, use "iconv -f UTF-16LE -t UTF-8"`)
	case p.asJSON() && !json.Valid(body):
		return fmt.Errorf("not JSON: %w", json.Unmarshal(body, new(any)))
	}
	return nil
}

type publishedLine struct {
	ID       string `json:"id"`
	Unrouted bool   `json:"unrouted,omitempty"`
}

func (l publishedLine) String() string {
	if l.Unrouted {
		return l.ID + " (no queue took it)"
	}
	return l.ID
}

func (p *publisher) send(ctx context.Context, bodies [][]byte) error {
	msgs := make([]driver.Message, len(bodies))
	for i, body := range bodies {
		msgs[i] = p.template
		msgs[i].ID, msgs[i].Body = rand.Text(), body
		if delay := p.cmd.Duration("delay"); delay > 0 {
			msgs[i].Due = time.Now().Add(delay)
		}
	}
	unrouted, err := p.store(ctx, msgs)
	if err != nil {
		return err
	}
	p.sent += len(msgs)
	if unrouted && !p.warned {
		p.warned = true
		fmt.Fprintf(p.cmd.Root().ErrWriter, "mq: no queue takes the topic %q, so its messages are dropped; -mandatory makes that a failure\n", p.template.Topic)
	}
	for i := range msgs {
		if err := show(p.cmd, publishedLine{msgs[i].ID, unrouted}); err != nil {
			return err
		}
	}
	return nil
}

// store publishes messages of one topic, and reports whether no queue took them.
func (p *publisher) store(ctx context.Context, msgs []driver.Message) (unrouted bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	msgs[0].Mandatory = true // a driver tells only by refusing
	if err = p.driver.Publish(ctx, msgs); !errors.Is(err, driver.ErrNoQueue) || p.template.Mandatory {
		return false, err
	}
	msgs[0].Mandatory = false // other clients of the broker may listen without a queue
	return true, p.driver.Publish(ctx, msgs)
}
