package rabbitmq

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
)

func TestBadSettingsAreRefusedBeforeDialling(t *testing.T) {
	never := WithDialer(func(context.Context, string, string) (net.Conn, error) {
		t.Fatal("dialled")
		return nil, nil
	})
	for _, bad := range []string{
		"amqp://u:hunter2%zz@127.0.0.1/", "amqp://u:1/hunter2@127.0.0.1/", "amqp://u:1?hunter2@127.0.0.1/",
		"amqp://u:hunter2#@127.0.0.1/", "http://u:hunter2@127.0.0.1/", "u:hunter2@127.0.0.1", "",
	} {
		_, err := Open(t.Context(), bad, never)
		assert.EqualError(t, err, "rabbitmq: "+errBadURL.Error(), bad)
	}
	for _, c := range []struct {
		want   string
		option Option
	}{
		{"namespace", WithNamespace("")}, {"namespace", WithNamespace("a:b")}, {"namespace", WithNamespace("amq.x")},
		{"amqps://", WithTLS(new(tls.Config))}, {"nil", WithDialer(nil)},
	} {
		_, err := Open(t.Context(), "amqp://127.0.0.1/", never, c.option)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestOldBrokersAreRefused(t *testing.T) {
	assert.ErrorIs(t, checkVersion(amqp.Table{"version": "3.13.7"}), errors.ErrUnsupported)
	assert.NoError(t, checkVersion(amqp.Table{"version": "4.0.0"}))
	assert.NoError(t, checkVersion(amqp.Table{"version": "10.0.1"}))
}
