package protocol

import (
	"cmp"
	"regexp"

	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

// Permissions match the names of the exchanges and queues that the user may configure, write to
// and read from.
type Permissions struct{ Configure, Write, Read *regexp.Regexp }

// SetPermissions replaces the user's permissions, for open channels too.
func (h *Host) SetPermissions(p Permissions) { h.broker.Do(func() { h.permissions = &p }) }

// authorize refuses a method for which the user lacks a permission.
func (ch *channel) authorize(method wire.Method) error {
	p := ch.conn.permissions
	if p == nil {
		return nil
	}
	queue := func(name string) resource { return resource{"queue", cmp.Or(name, ch.lastQueue)} }
	switch m := method.(type) {
	case wire.ExchangeDeclare:
		return ch.authorizeDeclare(exchange(m.Exchange), m.Passive, m.Arguments["alternate-exchange"])
	case wire.QueueDeclare:
		if broker.IsReplyAddress(m.Queue) {
			return nil
		}
		return ch.authorizeDeclare(resource{"queue", cmp.Or(m.Queue, "amq.gen-")}, m.Passive, m.Arguments["x-dead-letter-exchange"])
	case wire.ExchangeDelete:
		return p.configure(exchange(m.Exchange))
	case wire.QueueDelete:
		return p.configure(queue(m.Queue))
	case wire.ExchangeBind:
		return cmp.Or(p.write(exchange(m.Destination)), p.read(exchange(m.Source)))
	case wire.ExchangeUnbind:
		return cmp.Or(p.write(exchange(m.Destination)), p.read(exchange(m.Source)))
	case wire.QueueBind:
		return cmp.Or(p.write(queue(m.Destination)), p.read(exchange(m.Source)))
	case wire.QueueUnbind:
		return cmp.Or(p.write(queue(m.Queue)), p.read(exchange(m.Exchange)))
	case wire.BasicPublish:
		return p.write(exchange(m.Exchange))
	case wire.QueuePurge:
		return p.read(queue(m.Queue))
	case wire.BasicGet:
		return p.read(queue(m.Queue))
	case wire.BasicConsume:
		if m.Queue != broker.ReplyTo {
			return p.read(queue(m.Queue))
		}
	}
	return nil
}

// authorizeDeclare also checks the alternate or dead-letter exchange, if forwardsTo names one.
func (ch *channel) authorizeDeclare(r resource, passive bool, forwardsTo any) error {
	p := ch.conn.permissions
	if passive && (ch.broker.Release < broker.V43 || p.read(r) == nil || p.write(r) == nil) {
		return nil
	}
	if name, ok := forwardsTo.(string); ok && !passive {
		return cmp.Or(p.configure(r), p.read(r), p.write(exchange(name)))
	}
	return p.configure(r)
}

type resource struct{ kind, name string }

func exchange(name string) resource { return resource{"exchange", cmp.Or(name, "amq.default")} }

func (p *Permissions) configure(r resource) error { return r.check("configure", p.Configure) }
func (p *Permissions) write(r resource) error     { return r.check("write", p.Write) }
func (p *Permissions) read(r resource) error      { return r.check("read", p.Read) }

func (r resource) check(access string, allowed *regexp.Regexp) error {
	if allowed.MatchString(r.name) {
		return nil
	}
	return wire.AccessRefused.Errorf("%s access to %s '%s' in vhost '%s' refused for user '%s'", access, r.kind, r.name, broker.VirtualHost, User)
}
