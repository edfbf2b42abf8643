package protocol

import (
	"cmp"
	"io"
	"strings"
	"time"

	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

// The only account.
const (
	User     = "guest"
	Password = "guest"
)

const (
	handshakeTimeout = 10 * time.Second
	minFrameMax      = 8192
)

// offeredLimits are RabbitMQ's defaults.
var offeredLimits = wire.Limits{ChannelMax: 2047, FrameMax: 128 << 10, Heartbeat: 60}

// greeting gives RabbitMQ's product and version, because clients choose features by them.
func greeting(release broker.Release) wire.ConnectionStart {
	return wire.ConnectionStart{
		VersionMinor: 9,
		Mechanisms:   []byte("PLAIN AMQPLAIN ANONYMOUS"),
		Locales:      []byte("en_US"),
		ServerProperties: wire.Table{
			"product":      "RabbitMQ",
			"version":      release.Version(),
			"platform":     "Go",
			"cluster_name": "amqptest",
			"information":  "This is amqptest, a stand-in for tests",
			"capabilities": wire.Table{
				"authentication_failure_close": true,
				"basic.nack":                   true,
				"connection.blocked":           true,
				"consumer_cancel_notify":       true,
				"consumer_priorities":          true,
				"direct_reply_to":              true,
				"exchange_exchange_bindings":   true,
				"per_consumer_qos":             true,
				"publisher_confirms":           true,
			},
		},
	}
}

// greet answers the protocol header. A client of another protocol is shown ours, and no more.
func (c *connection) greet(input io.Reader) (err error) {
	header := make([]byte, len(wire.ProtocolHeader))
	if _, err := io.ReadFull(input, header); err != nil {
		return err
	}
	c.broker.Do(func() {
		if string(header) == wire.ProtocolHeader {
			c.outbox.method(0, greeting(c.broker.Release))
			return
		}
		c.release()
		c.outbox.raw([]byte(wire.ProtocolHeader))
		err = wire.FrameError.Errorf("unknown protocol header %q", header)
	})
	return err
}

func (c *connection) handshake(method wire.Method) error {
	switch m := method.(type) {
	case wire.ConnectionStartOk:
		if c.phase == starting {
			return c.start(m)
		}
	case wire.ConnectionTuneOk:
		if c.phase == tuning {
			return c.tune(m.Limits)
		}
	case wire.ConnectionOpen:
		if c.phase == opening {
			return c.open(m)
		}
	}
	return wire.CommandInvalid.Errorf("a method is out of place in the handshake")
}

func (c *connection) start(m wire.ConnectionStartOk) error {
	if err := authenticate(m.Mechanism, m.Response); err != nil {
		c.fail(err, nil) // RabbitMQ blames no method for it
		return nil
	}
	c.capabilities, _ = m.ClientProperties["capabilities"].(wire.Table)
	c.phase = tuning
	c.outbox.method(0, wire.ConnectionTune{Limits: offeredLimits})
	return nil
}

func authenticate(mechanism string, response []byte) error {
	var valid bool
	switch mechanism {
	case "PLAIN":
		_, credentials, _ := strings.Cut(string(response), "\x00")
		valid = credentials == User+"\x00"+Password
	case "AMQPLAIN":
		login, err := wire.DecodeTable(response)
		valid = err == nil && login["LOGIN"] == User && login["PASSWORD"] == Password
	case "ANONYMOUS":
		valid = true
	default:
		return wire.CommandInvalid.Errorf("unknown authentication mechanism '%s'", mechanism)
	}
	if !valid {
		return wire.AccessRefused.Errorf("Login was refused using authentication mechanism %s. "+
			"The only account is %s:%s", mechanism, User, Password)
	}
	return nil
}

func (c *connection) tune(chosen wire.Limits) error {
	within := func(name string, n, least, most uint32) error {
		if n < least || n > most {
			return wire.NotAllowed.Errorf("negotiated %s = %d is outside %d to %d", name, n, least, most)
		}
		return nil
	}
	if err := cmp.Or(
		within("frame_max", chosen.FrameMax, minFrameMax, offeredLimits.FrameMax),
		within("channel_max", uint32(chosen.ChannelMax), 1, uint32(offeredLimits.ChannelMax)),
	); err != nil {
		return err
	}
	c.limits, c.phase = chosen, opening
	c.scheduleBeat()
	return nil
}

func (c *connection) open(m wire.ConnectionOpen) error {
	if m.VirtualHost != broker.VirtualHost {
		return wire.NotAllowed.Errorf("vhost %s not found", m.VirtualHost)
	}
	c.phase = running
	c.setTimeout(0)
	c.outbox.method(0, wire.ConnectionOpenOk{})
	return nil
}
