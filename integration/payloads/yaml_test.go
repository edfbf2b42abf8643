package payloads_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/mq/mq"
)

func TestMessagesEventsAndLettersCanBeWrittenAsYAML(t *testing.T) {
	meta := mq.Meta{Topic: "orders.paid"}
	for _, v := range []any{mq.Message[int]{Meta: meta}, mq.Event{Meta: meta}, mq.DeadLetter{Message: mq.Message[any]{Meta: meta}}} {
		text, err := yaml.Marshal(v)
		require.NoError(t, err)
		assert.Contains(t, string(text), "topic: orders.paid")
	}
}
