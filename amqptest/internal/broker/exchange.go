package broker

import (
	"cmp"

	"github.com/mq/mq/amqptest/internal/wire"
)

const argAlternateExchange = "alternate-exchange"

// ExchangeSpec is what a client says when it declares an exchange.
type ExchangeSpec struct {
	Name, Type                    string
	Durable, AutoDelete, Internal bool
	Arguments                     wire.Table
}

func (s *ExchangeSpec) resource() resource { return resource{"exchange", s.Name} }

// Exchange routes messages along its bindings.
type Exchange struct {
	ExchangeSpec
	destination
	router   router
	outbound map[bindingID]*binding
}

func newExchange(spec ExchangeSpec) *Exchange {
	x := &Exchange{ExchangeSpec: spec, router: routers[spec.Type](), outbound: map[bindingID]*binding{}}
	x.destination = destination{exchange: x, inbound: bindingSet{}}
	return x
}

func builtInExchanges() map[string]*Exchange {
	exchanges := map[string]*Exchange{}
	for _, spec := range []ExchangeSpec{
		{Name: "", Type: "direct"},
		{Name: "amq.direct", Type: "direct"},
		{Name: "amq.fanout", Type: "fanout"},
		{Name: "amq.topic", Type: "topic"},
		{Name: "amq.headers", Type: "headers"},
		{Name: "amq.match", Type: "headers"},
		{Name: "amq.rabbitmq.trace", Type: "topic", Internal: true},
	} {
		spec.Durable = true
		exchanges[spec.Name] = newExchange(spec)
	}
	return exchanges
}

// Exchange finds an exchange.
func (b *Broker) Exchange(name string) (*Exchange, error) {
	if x := b.exchanges[name]; x != nil {
		return x, nil
	}
	return nil, resource{"exchange", name}.notFound()
}

// CheckPublishable refuses a publish to an exchange that is missing or internal.
func (b *Broker) CheckPublishable(name string) error {
	x, err := b.Exchange(name)
	if err == nil && x.Internal {
		return wire.AccessRefused.Errorf("cannot publish to internal %s", x.resource())
	}
	return err
}

// CheckNotDefault refuses the default exchange, which can only be published to.
func CheckNotDefault(exchange string) error {
	if exchange == "" {
		return wire.AccessRefused.Errorf("operation not permitted on the default exchange")
	}
	return nil
}

// DeclareExchange creates an exchange, or checks that the existing one is the same.
func (b *Broker) DeclareExchange(spec ExchangeSpec) error {
	if routers[spec.Type] == nil {
		return wire.PreconditionFailed.Errorf("unknown exchange type '%s'", spec.Type)
	}
	r, alternate := spec.resource(), spec.Arguments[argAlternateExchange]
	if x := b.exchanges[spec.Name]; x != nil {
		return cmp.Or(
			CheckNotDefault(spec.Name),
			r.checkSame("type", spec.Type, x.Type),
			r.checkSame("durable", spec.Durable, x.Durable),
			r.checkSame("auto_delete", spec.AutoDelete, x.AutoDelete),
			r.checkSame("internal", spec.Internal, x.Internal),
			r.checkSame(argAlternateExchange, alternate, x.Arguments[argAlternateExchange]),
		)
	}
	if err := cmp.Or(r.checkNotReserved(), r.checkArgument(spec.Arguments, argAlternateExchange, isName)); err != nil {
		return err
	}
	b.exchanges[spec.Name] = newExchange(spec)
	return nil
}

// DeleteExchange deletes an exchange, if there is one.
func (b *Broker) DeleteExchange(name string, ifUnused bool) error {
	r, x := resource{"exchange", name}, b.exchanges[name]
	switch {
	case name == "":
		return CheckNotDefault(name)
	case r.reserved():
		return wire.AccessRefused.Errorf("deletion of system %s not allowed", r)
	case x == nil:
		return nil
	case ifUnused && len(x.outbound) > 0:
		return wire.PreconditionFailed.Errorf("%s in use", r)
	}
	b.removeExchange(x)
	return nil
}

func (b *Broker) removeExchange(x *Exchange) {
	delete(b.exchanges, x.Name)
	for _, bound := range x.outbound {
		bound.detach()
	}
	b.unbindAll(&x.destination)
}
