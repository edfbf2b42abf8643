package wire

// QueueDeclare is queue.declare.
type QueueDeclare struct {
	Reserved                                        uint16
	Queue                                           string
	Passive, Durable, Exclusive, AutoDelete, NoWait bool
	Arguments                                       Table
}

// QueueDeclareOk is queue.declare-ok.
type QueueDeclareOk struct {
	Queue               string
	Messages, Consumers uint32
}

// QueueBind is queue.bind.
type QueueBind struct{ Binding }

// QueueBindOk is queue.bind-ok.
type QueueBindOk struct{}

// QueuePurge is queue.purge.
type QueuePurge struct {
	Reserved uint16
	Queue    string
	NoWait   bool
}

// QueuePurgeOk is queue.purge-ok.
type QueuePurgeOk struct{ Messages uint32 }

// QueueDelete is queue.delete.
type QueueDelete struct {
	Reserved                  uint16
	Queue                     string
	IfUnused, IfEmpty, NoWait bool
}

// QueueDeleteOk is queue.delete-ok.
type QueueDeleteOk struct{ Messages uint32 }

// QueueUnbind is queue.unbind.
type QueueUnbind struct {
	Reserved                    uint16
	Queue, Exchange, RoutingKey string
	Arguments                   Table
}

// QueueUnbindOk is queue.unbind-ok.
type QueueUnbindOk struct{}

var queueMethods = class{50, map[uint16]Method{
	10: QueueDeclare{},
	11: QueueDeclareOk{},
	20: QueueBind{},
	21: QueueBindOk{},
	30: QueuePurge{},
	31: QueuePurgeOk{},
	40: QueueDelete{},
	41: QueueDeleteOk{},
	50: QueueUnbind{},
	51: QueueUnbindOk{},
}}
