package wire

// Binding is the body of exchange.bind, exchange.unbind and queue.bind.
type Binding struct {
	Reserved                        uint16
	Destination, Source, RoutingKey string
	NoWait                          bool
	Arguments                       Table
}

// ExchangeDeclare is exchange.declare.
type ExchangeDeclare struct {
	Reserved                                       uint16
	Exchange, Type                                 string
	Passive, Durable, AutoDelete, Internal, NoWait bool
	Arguments                                      Table
}

// ExchangeDeclareOk is exchange.declare-ok.
type ExchangeDeclareOk struct{}

// ExchangeDelete is exchange.delete.
type ExchangeDelete struct {
	Reserved         uint16
	Exchange         string
	IfUnused, NoWait bool
}

// ExchangeDeleteOk is exchange.delete-ok.
type ExchangeDeleteOk struct{}

// ExchangeBind is exchange.bind.
type ExchangeBind struct{ Binding }

// ExchangeBindOk is exchange.bind-ok.
type ExchangeBindOk struct{}

// ExchangeUnbind is exchange.unbind.
type ExchangeUnbind struct{ Binding }

// ExchangeUnbindOk is exchange.unbind-ok.
type ExchangeUnbindOk struct{}

var exchangeMethods = class{40, map[uint16]Method{
	10: ExchangeDeclare{},
	11: ExchangeDeclareOk{},
	20: ExchangeDelete{},
	21: ExchangeDeleteOk{},
	30: ExchangeBind{},
	31: ExchangeBindOk{},
	40: ExchangeUnbind{},
	51: ExchangeUnbindOk{},
}}
