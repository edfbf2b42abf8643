package broker

import (
	"cmp"
	"slices"

	"github.com/mq/mq/amqptest/internal/wire"
)

// BindingSpec is what a client says when it binds or unbinds.
type BindingSpec struct {
	Source, Destination string
	ToExchange          bool // or else the destination is a queue
	Key                 string
	Arguments           wire.Table
}

// destination is the receiving end of bindings: a queue or else an exchange.
type destination struct {
	queue    *Queue
	exchange *Exchange
	inbound  bindingSet
}

// bindingID tells apart the bindings of one exchange.
type bindingID struct {
	to               *destination
	key, encodedArgs string
}

type binding struct {
	bindingID
	source    *Exchange
	arguments wire.Table
}

type bindingSet map[*binding]struct{}

// Bind adds a binding, unless it exists.
func (b *Broker) Bind(spec BindingSpec, by *Owner) error {
	bound, err := b.resolve(spec)
	if err != nil {
		return err
	}
	if err := cmp.Or(bound.to.checkAccess(by), bound.source.router.check(bound), b.Release.checkBinding(bound)); err != nil {
		return err
	}
	if bound.source.outbound[bound.bindingID] == nil {
		bound.attach()
	}
	return nil
}

// Unbind removes a binding. As in RabbitMQ, it is no error if the binding or either end is missing.
func (b *Broker) Unbind(spec BindingSpec, by *Owner) error {
	wanted, err := b.resolve(spec)
	if err != nil {
		return spec.checkEnds()
	}
	bound := wanted.source.outbound[wanted.bindingID]
	if bound == nil {
		return nil
	}
	if err := bound.to.checkAccess(by); err != nil {
		return err
	}
	b.unbind(bound)
	return nil
}

// Bindings lists the bindings that lead to q, by source and key.
func (q *Queue) Bindings() []BindingSpec {
	var specs []BindingSpec
	for bound := range q.inbound {
		specs = append(specs, BindingSpec{
			Source: bound.source.Name, Destination: q.Name, Key: bound.key, Arguments: bound.arguments,
		})
	}
	slices.SortFunc(specs, func(a, b BindingSpec) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Key, b.Key),
			cmp.Compare(a.encodedArgs(), b.encodedArgs()))
	})
	return specs
}

func (s *BindingSpec) encodedArgs() string { return string(wire.AppendTable(nil, s.Arguments)) }

func (s *BindingSpec) checkEnds() error {
	if s.ToExchange {
		return cmp.Or(CheckNotDefault(s.Source), CheckNotDefault(s.Destination))
	}
	return CheckNotDefault(s.Source)
}

// resolve looks up the ends of a binding.
func (b *Broker) resolve(spec BindingSpec) (*binding, error) {
	source, sourceErr := b.Exchange(spec.Source)
	to, destinationErr := b.destination(spec)
	if err := cmp.Or(spec.checkEnds(), sourceErr, destinationErr); err != nil {
		return nil, err
	}
	return &binding{bindingID{to, spec.Key, spec.encodedArgs()}, source, spec.Arguments}, nil
}

func (b *Broker) destination(spec BindingSpec) (*destination, error) {
	if spec.ToExchange {
		x, err := b.Exchange(spec.Destination)
		if err != nil {
			return nil, err
		}
		return &x.destination, nil
	}
	if q := b.queues[spec.Destination]; q != nil {
		return &q.destination, nil
	}
	return nil, resource{"queue", spec.Destination}.notFound()
}

func (d *destination) checkAccess(by *Owner) error {
	if d.queue == nil {
		return nil
	}
	return d.queue.checkOwner(by)
}

func (bound *binding) attach() {
	bound.source.outbound[bound.bindingID] = bound
	bound.source.router.add(bound)
	bound.to.inbound[bound] = struct{}{}
}

func (bound *binding) detach() {
	delete(bound.source.outbound, bound.bindingID)
	bound.source.router.remove(bound)
	delete(bound.to.inbound, bound)
}

// unbind detaches a binding, and deletes an auto-delete source that has no other.
func (b *Broker) unbind(bound *binding) {
	bound.detach()
	if x := bound.source; x.AutoDelete && len(x.outbound) == 0 {
		b.removeExchange(x)
	}
}

func (b *Broker) unbindAll(d *destination) {
	for bound := range d.inbound {
		b.unbind(bound)
	}
}
