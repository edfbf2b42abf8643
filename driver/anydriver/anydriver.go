// Package anydriver picks a driver by its URL, for programs whose users choose the broker. It links
// every driver and its client, so a program that needs only one should import that one instead.
package anydriver

import (
	"context"
	"errors"
	"strings"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/natsjs"
	"github.com/mq/mq/driver/rabbitmq"
	"github.com/mq/mq/driver/sqldb"
)

// ErrUnknownScheme says that a URL is no driver's. It does not repeat the URL, which may hold a password.
var ErrUnknownScheme = errors.New(`the URL must begin with "sqlite:", "postgres://", "amqp://", "amqps://" or "nats://"`)

// Open connects with the default options of the driver that the URL's scheme selects:
//
//	sqlite, postgres, postgresql   sqldb
//	amqp, amqps                    rabbitmq
//	nats, tls, ws, wss             natsjs
//
// A driver may try to connect until ctx ends, which bounds only this call.
func Open(ctx context.Context, url string) (driver.Driver, error) {
	switch scheme, _, _ := strings.Cut(url, ":"); scheme {
	case "sqlite", "postgres", "postgresql":
		return opened(sqldb.Open(ctx, url))
	case "amqp", "amqps":
		return rabbitmq.Open(ctx, url)
	case "nats", "tls", "ws", "wss":
		return opened(natsjs.Open(ctx, url))
	}
	return nil, ErrUnknownScheme
}

// opened keeps a nil pointer out of the interface.
func opened(d driver.Driver, err error) (driver.Driver, error) {
	if err != nil {
		return nil, err
	}
	return d, nil
}
