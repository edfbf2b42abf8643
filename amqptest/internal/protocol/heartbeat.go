package protocol

import (
	"time"

	"github.com/mq/mq/amqptest/internal/broker"
	"github.com/mq/mq/amqptest/internal/wire"
)

// There are two beats to a heartbeat timeout, and a client may be silent for two timeouts.
const (
	beatsPerTimeout = 2
	maxSilentBeats  = 2 * beatsPerTimeout
)

type heartbeat struct {
	alarm       *broker.Alarm
	silentBeats int // since the client's last frame
}

func (c *connection) scheduleBeat() {
	if c.limits.Heartbeat > 0 {
		c.heartbeat.alarm.RingWithin(time.Duration(c.limits.Heartbeat) * time.Second / beatsPerTimeout)
	}
}

func (c *connection) beat() {
	if c.blocked { // we are not reading, so the silence is ours
		c.heartbeat.silentBeats = 0
	}
	if c.heartbeat.silentBeats++; c.heartbeat.silentBeats > maxSilentBeats {
		c.drop()
		return
	}
	c.outbox.raw(wire.AppendFrame(nil, wire.Frame{Type: wire.FrameHeartbeat}))
	c.scheduleBeat()
}
