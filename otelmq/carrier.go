package otelmq

import (
	"github.com/mq/mq"
	"github.com/mq/mq/internal/backdoor"
)

// carrier lets a propagator read a message's headers, and collects those that it writes.
type carrier struct {
	msg     mq.Meta
	written []backdoor.Header
}

func (c *carrier) Get(name string) string { return c.msg.Header(name) }

func (c *carrier) Set(name, value string) {
	c.written = append(c.written, backdoor.Header{Name: name, Value: value})
}

func (c *carrier) Keys() []string {
	var names []string
	for name := range c.msg.Headers() {
		names = append(names, name)
	}
	return names
}
