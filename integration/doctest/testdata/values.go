package manual

import (
	"github.com/mq/mq"
)

type (
	Event     interface{ event() }
	Placed    struct{ Event }
	Cancelled struct{ Event }
)

var (
	m     *mq.MQ
	apply func(Event) error
)
