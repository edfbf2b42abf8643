package broker

import (
	"slices"
	"strings"

	"github.com/mq/mq/amqptest/internal/wire"
)

const argMatch = "x-match"

// headersRouter is a fanout to the bindings whose arguments match the message's headers.
type headersRouter struct{ fanoutRouter }

func (headersRouter) check(b *binding) error {
	if mode, present := b.arguments[argMatch]; present {
		if err := isOneOf("all", "any", "all-with-x", "any-with-x")(mode); err != nil {
			return wire.PreconditionFailed.Errorf("Invalid x-match field value: %v", err)
		}
	}
	return nil
}

func (r headersRouter) match(m *Message) []*binding {
	return slices.DeleteFunc(r.fanoutRouter.match(m), func(b *binding) bool {
		return !headersMatch(b.arguments, m.Headers)
	})
}

func headersMatch(arguments, headers wire.Table) bool {
	mode, _ := arguments[argMatch].(string)
	mode, withX := strings.CutSuffix(mode, "-with-x")
	var hits, misses int
	for name, want := range arguments {
		if name == argMatch || !withX && strings.HasPrefix(name, "x-") {
			continue
		}
		// An argument without a value asks only that the header be there.
		if got, present := headers[name]; present && (want == nil || wire.Equal(want, got)) {
			hits++
		} else {
			misses++
		}
	}
	if mode == "any" {
		return hits > 0
	}
	return misses == 0
}
