package rabbitmq_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/amqptest"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/rabbitmq"
)

func changeURL(t *testing.T, address string, change func(*url.URL)) string {
	u, err := url.Parse(address)
	require.NoError(t, err)
	change(u)
	return u.String()
}

func TestARefusedLoginFailsAtOnce(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, address string) {
		s := newSandbox(t, address)
		wrong := changeURL(t, address, func(u *url.URL) { u.User = url.UserPassword("guest", "hunter2") })
		_, err := rabbitmq.Open(s.ctx, wrong)
		var refusal *amqp.Error
		require.ErrorAs(t, err, &refusal)
		require.True(t, refusal.Server && refusal.Code == amqp.AccessRefused, "got %v", err)
		assert.NoError(t, s.ctx.Err())
		assert.NotContains(t, err.Error(), "hunter2")

		s.driver() // so that the namespace is removed
		right, err := amqp.ParseURI(address)
		require.NoError(t, err)
		d, err := rabbitmq.Open(s.ctx, wrong, rabbitmq.WithCredentials(right.Username, right.Password), rabbitmq.WithNamespace(s.name))
		require.NoError(t, err)
		assert.NoError(t, d.Close())
	})
}

func TestOpenWaitsForTheBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, up, errDown := amqptest.NewServer(t), time.Now().Add(time.Minute), errors.New("down")
		late := rabbitmq.WithDialer(func(_ context.Context, network, address string) (net.Conn, error) {
			if time.Now().Before(up) {
				return nil, errDown
			}
			return server.Dial(network, address)
		})
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		_, err := rabbitmq.Open(ctx, server.URL, late, rabbitmq.WithCredentials("guest", "hunter2"))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, err, errDown)
		assert.NotContains(t, err.Error(), "hunter2")

		d, err := rabbitmq.Open(t.Context(), server.URL, late)
		require.NoError(t, err)
		assert.NoError(t, d.Close())
		assert.ErrorContains(t, d.Publish(t.Context(), make([]driver.Message, 1)), "the driver is closed")
	})
}

// terminateTLS puts a TLS listener before the broker, and returns its URL and whom to trust.
func terminateTLS(t *testing.T, address string) (string, *x509.CertPool) {
	issuer := httptest.NewTLSServer(nil) // for its certificate, which is for 127.0.0.1
	issuer.Close()
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: issuer.TLS.Certificates})
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })

	var broker string
	secure := changeURL(t, address, func(u *url.URL) { broker, u.Scheme, u.Host = u.Host, "amqps", listener.Addr().String() })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for outer, err := listener.Accept(); err == nil; outer, err = listener.Accept() {
			if inner, err := net.Dial("tcp", broker); err == nil {
				go relay(inner, outer)
				go relay(outer, inner)
			}
		}
	}()
	return secure, roots
}

func TestTLS(t *testing.T) {
	onBothBrokers(t, func(t *testing.T, address string) {
		s := newSandbox(t, address)
		secure, roots := terminateTLS(t, address)
		_, err := rabbitmq.Open(s.ctx, secure)
		require.ErrorAs(t, err, new(*tls.CertificateVerificationError))
		require.NoError(t, s.ctx.Err(), "an untrusted certificate is not tried again")

		d, err := rabbitmq.Open(s.ctx, secure, rabbitmq.WithNamespace(s.name), rabbitmq.WithTLS(&tls.Config{RootCAs: roots}))
		require.NoError(t, err)
		defer d.Close()
		s.consumer(s.driver(), 1, 1) // so that the group is removed
		c := s.consumer(d, 1, 1)
		require.NoError(t, d.Publish(s.ctx, []driver.Message{{ID: "sealed"}}))
		assert.Equal(t, "sealed", s.receive(c, 1)[0].ID)
	})
}
