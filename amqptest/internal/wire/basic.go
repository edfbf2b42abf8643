package wire

const classBasic = 60

// Envelope is what basic.deliver and basic.get-ok say of a message.
type Envelope struct {
	DeliveryTag          uint64
	Redelivered          bool
	Exchange, RoutingKey string
}

// BasicQos is basic.qos.
type BasicQos struct {
	PrefetchSize  uint32
	PrefetchCount uint16
	Global        bool
}

// BasicQosOk is basic.qos-ok.
type BasicQosOk struct{}

// BasicConsume is basic.consume.
type BasicConsume struct {
	Reserved                          uint16
	Queue, ConsumerTag                string
	NoLocal, NoAck, Exclusive, NoWait bool
	Arguments                         Table
}

// BasicConsumeOk is basic.consume-ok.
type BasicConsumeOk struct{ ConsumerTag string }

// BasicCancel is basic.cancel.
type BasicCancel struct {
	ConsumerTag string
	NoWait      bool
}

// BasicCancelOk is basic.cancel-ok.
type BasicCancelOk struct{ ConsumerTag string }

// BasicPublish is basic.publish.
type BasicPublish struct {
	Reserved             uint16
	Exchange, RoutingKey string
	Mandatory, Immediate bool
}

// BasicReturn is basic.return.
type BasicReturn struct {
	Code                 Code
	Text                 string
	Exchange, RoutingKey string
}

// BasicDeliver is basic.deliver.
type BasicDeliver struct {
	ConsumerTag string
	Envelope
}

// BasicGet is basic.get.
type BasicGet struct {
	Reserved uint16
	Queue    string
	NoAck    bool
}

// BasicGetOk is basic.get-ok.
type BasicGetOk struct {
	Envelope
	Messages uint32
}

// BasicGetEmpty is basic.get-empty.
type BasicGetEmpty struct{ Reserved string }

// BasicAck is basic.ack.
type BasicAck struct {
	DeliveryTag uint64
	Multiple    bool
}

// BasicReject is basic.reject.
type BasicReject struct {
	DeliveryTag uint64
	Requeue     bool
}

// BasicRecoverAsync is basic.recover-async.
type BasicRecoverAsync struct{ Requeue bool }

// BasicRecover is basic.recover.
type BasicRecover struct{ Requeue bool }

// BasicRecoverOk is basic.recover-ok.
type BasicRecoverOk struct{}

// BasicNack is basic.nack.
type BasicNack struct {
	DeliveryTag       uint64
	Multiple, Requeue bool
}

var basicMethods = class{classBasic, map[uint16]Method{
	10:  BasicQos{},
	11:  BasicQosOk{},
	20:  BasicConsume{},
	21:  BasicConsumeOk{},
	30:  BasicCancel{},
	31:  BasicCancelOk{},
	40:  BasicPublish{},
	50:  BasicReturn{},
	60:  BasicDeliver{},
	70:  BasicGet{},
	71:  BasicGetOk{},
	72:  BasicGetEmpty{},
	80:  BasicAck{},
	90:  BasicReject{},
	100: BasicRecoverAsync{},
	110: BasicRecover{},
	111: BasicRecoverOk{},
	120: BasicNack{},
}}
