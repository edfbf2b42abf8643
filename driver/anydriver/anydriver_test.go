package anydriver_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/anydriver"
)

func ExampleOpen() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	d, err := anydriver.Open(context.Background(), "sqlite:"+filepath.Join(dir, "mq.db"))
	if err != nil {
		fmt.Println(err)
		return
	}
	m := mq.NewMQ(mq.WithDriver(d))
	defer m.Close()

	if _, err = m.Subscribe("greetings", func(text string) { fmt.Println(text) }, mq.WithPrivateQueue()); err == nil {
		err = m.Publish("greetings", "hello")
	}
	if err != nil {
		fmt.Println(err)
	}
	// Output: hello
}

// Each URL is malformed, so the driver that gets it says so without connecting to anything.
func TestSchemeSelectsTheDriver(t *testing.T) {
	for name, schemes := range map[string][]string{
		"sqldb":    {"sqlite", "postgres", "postgresql"},
		"rabbitmq": {"amqp", "amqps"},
		"natsjs":   {"nats", "tls", "ws", "wss"},
	} {
		for _, scheme := range schemes {
			d, err := anydriver.Open(t.Context(), scheme+"://user:secret@127.0.0.1:port/?")
			require.ErrorContains(t, err, name+":", scheme)
			assert.NotContains(t, err.Error(), "secret")
			assert.True(t, d == nil, "the interface holds a nil pointer")
		}
	}
}

func TestUnknownScheme(t *testing.T) {
	for _, url := range []string{"", "mq.db", "redis://user:secret@127.0.0.1"} {
		_, err := anydriver.Open(t.Context(), url)
		assert.Equal(t, anydriver.ErrUnknownScheme, err, url)
	}
}
