package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	handshakeTimeout = 15 * time.Second
	goodbyeTimeout   = time.Second
)

// A connection is one AMQP connection, with what has been learnt about the broker through it. That
// ends with it, since the next may reach another node. Each field guards itself.
type connection struct {
	*amqp.Connection
	socket     *socket
	sizes      sizes
	txChannels txChannels
	exchanges  *exchangeChecker
}

// connect dials until it gets a connection or a refusal.
func (c *client) connect(ctx context.Context) (conn *connection, err error) {
	err = c.retry(ctx, func() (err error) {
		conn, err = c.handshake(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", net.JoinHostPort(c.uri.Host, strconv.Itoa(c.uri.Port)), err)
	}
	return conn, nil
}

func (c *client) handshake(ctx context.Context) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(time.Duration(c.uri.ConnectionTimeout)*time.Millisecond, handshakeTimeout))
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()

	conn := &connection{sizes: sizes{probing: make(chan struct{}, 1)}, txChannels: newTxChannels(), exchanges: newExchangeChecker()}
	keepOpen := func() bool { return true }
	config := amqp.Config{TLSClientConfig: c.tls.Clone(), Properties: amqp.NewConnectionProperties()}
	config.Properties.SetClientConnectionName("mq " + string(c.namespace))
	config.Dial = func(network, address string) (net.Conn, error) {
		raw, err := c.dial(ctx, network, address)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errInterrupted, err)
		}
		conn.socket = newSocket(raw)
		c.spawn(conn.socket.flush)
		keepOpen = context.AfterFunc(ctx, func() { conn.socket.Close() })
		return conn.socket, nil
	}
	var err error
	if config.SASL, err = logins(&c.uri, config.Properties); err != nil {
		return nil, err
	}
	conn.Connection, err = amqp.DialConfig(c.url, config)
	if !keepOpen() {
		return nil, fmt.Errorf("%w: the broker does not answer: %w", errInterrupted, ctx.Err())
	}
	if err != nil {
		return nil, err
	}
	if err := checkVersion(conn.Properties); err != nil {
		conn.hangUp()
		return nil, err
	}
	return conn, nil
}

// checkVersion refuses the brokers whose quorum queues know no consumer priorities, and so would
// break key order.
func checkVersion(server amqp.Table) error {
	if isOlder(server, 4, 0) {
		return fmt.Errorf("the broker is RabbitMQ %s, and the driver needs version 4: %w", server["version"], errors.ErrUnsupported)
	}
	return nil
}

// timesOutClassicQueues reports whether the consumer timeout applies to classic queues. It does not
// from 4.3 on, and from 4.3.2 on they refuse the argument that raises it.
func (conn *connection) timesOutClassicQueues() bool { return isOlder(conn.Properties, 4, 3) }

// isOlder takes a broker that states no version for a new one.
func isOlder(server amqp.Table, major, minor int) bool {
	version, _ := server["version"].(string)
	var hasMajor, hasMinor int
	_, err := fmt.Sscanf(version, "%d.%d", &hasMajor, &hasMinor)
	return err == nil && cmp.Or(hasMajor-major, hasMinor-minor) < 0
}

// hangUp says goodbye, but does not wait long for a broker that has stopped reading.
func (conn *connection) hangUp() {
	defer time.AfterFunc(goodbyeTimeout, func() { conn.socket.Close() }).Stop()
	_ = conn.Close() // all that mattered has been confirmed
}

// withChannel runs requests on a channel of their own, since any refusal closes it.
func (conn *connection) withChannel(requests func(*amqp.Channel) error) error {
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	defer ch.Close()
	return requests(ch)
}

// A login asks the broker to say when it refuses. Unasked, the broker waits three seconds and hangs
// up, which cannot be told from a network fault. The client has no setting for this, and overwrites
// the capabilities that it is given just before it asks for the response.
type login struct {
	amqp.Authentication
	properties amqp.Table
}

func (l login) Response() string {
	if capabilities, ok := l.properties["capabilities"].(amqp.Table); ok {
		capabilities["authentication_failure_close"] = true
	}
	return l.Authentication.Response()
}

func logins(uri *amqp.URI, properties amqp.Table) ([]amqp.Authentication, error) {
	known := map[string]amqp.Authentication{"PLAIN": uri.PlainAuth(), "AMQPLAIN": uri.AMQPlainAuth(), "EXTERNAL": &amqp.ExternalAuth{}}
	names := uri.AuthMechanism
	if names == nil {
		names = []string{"PLAIN"}
	}
	var chosen []amqp.Authentication
	for _, name := range names {
		mechanism := known[strings.ToUpper(name)]
		if mechanism == nil {
			return nil, fmt.Errorf("auth_mechanism %q is not PLAIN, AMQPLAIN or EXTERNAL", name)
		}
		chosen = append(chosen, login{mechanism, properties})
	}
	return chosen, nil
}
