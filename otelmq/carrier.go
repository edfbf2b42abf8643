package otelmq

import (
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/message"
)

// carrier lets a propagator read a message's headers, and collects those that it writes.
type carrier struct {
	msg     message.Meta
	written []bus.Header
}

func (c *carrier) Get(name string) string { return c.msg.Header(name) }

func (c *carrier) Set(name, value string) {
	c.written = append(c.written, bus.Header{Name: name, Value: value})
}

func (c *carrier) Keys() []string {
	var names []string
	for name := range c.msg.Headers() {
		names = append(names, name)
	}
	return names
}
