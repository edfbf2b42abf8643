package protocol

import (
	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

// transaction is what a channel has done since it last committed or rolled back.
type transaction struct {
	publishes   []routed
	settlements []settlement
}

type settlement struct {
	deliveries []*broker.Delivery
	outcome    broker.Outcome
}

var errNotTransactional = wire.PreconditionFailed.Errorf("channel is not transactional")

func (ch *channel) selectTx() error {
	if ch.confirming {
		return wire.PreconditionFailed.Errorf("cannot switch from confirm to tx mode")
	}
	if ch.tx == nil {
		ch.tx = &transaction{}
	}
	return ch.reply(wire.TxSelectOk{})
}

func (ch *channel) commit() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	tx := ch.tx
	ch.tx = &transaction{}
	complete := true
	for _, p := range tx.publishes {
		complete = ch.enqueue(p) && complete
	}
	for _, s := range tx.settlements {
		ch.apply(s)
	}
	if !complete {
		return wire.PreconditionFailed.Errorf("partial tx completion")
	}
	return ch.reply(wire.TxCommitOk{})
}

func (ch *channel) rollback() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	ch.abandonTx()
	return ch.reply(wire.TxRollbackOk{})
}

// abandonTx forgets the open transaction, if any. What it settled is unacknowledged again.
func (ch *channel) abandonTx() {
	if ch.tx == nil {
		return
	}
	for _, s := range ch.tx.settlements {
		for _, d := range s.deliveries {
			ch.await(d)
		}
	}
	ch.tx = &transaction{}
}
