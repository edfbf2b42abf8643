package natsjs_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/natsjs"
)

func works(t *testing.T, m *mq.MQ) {
	t.Helper()
	got := inbox[string](t, m, "t", mq.WithGroup("g"))
	require.NoError(t, m.Publish("t", "hello"))
	assert.Equal(t, "hello", next(t, got))
}

// refused returns the error of an Open that has not waited for its context.
func refused(t *testing.T, url string, opts ...natsjs.Option) error {
	t.Helper()
	ctx := soon(t)
	_, err := natsjs.Open(ctx, url, opts...)
	require.Error(t, err)
	require.NoError(t, ctx.Err(), "it kept trying: %v", err)
	assert.NotContains(t, err.Error(), "sesame")
	return err
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	roots, certificates := x509.NewCertPool(), []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}
	roots.AddCert(leaf)
	b := startBroker(t, server.Options{
		TLSConfig: &tls.Config{Certificates: certificates, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert}, TLSTimeout: patience.Seconds(),
	})

	works(t, bus(t, b.ClientURL(), natsjs.WithTLS(&tls.Config{RootCAs: roots, Certificates: certificates})))
	assert.ErrorContains(t, refused(t, b.ClientURL()), "certificate")
	assert.ErrorContains(t, refused(t, b.ClientURL(), natsjs.WithTLS(&tls.Config{RootCAs: roots})), "tls")
	assert.ErrorIs(t, refused(t, startBroker(t, server.Options{}).ClientURL(), natsjs.WithTLS(nil)), nats.ErrSecureConnWanted)
}

func TestPassword(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{Username: "app", Password: "open/sesame", AuthTimeout: patience.Seconds()})
	host := b.Addr().String()
	works(t, bus(t, "nats://app:open%2Fsesame@"+host))
	open(t, b.ClientURL(), natsjs.WithClientOptions(nats.UserInfo("app", "open/sesame")))
	assert.ErrorIs(t, refused(t, "nats://app:sesame@"+host), nats.ErrAuthorization)
	for _, login := range []string{"app:open/sesame", "sesame:1/x", "sesame,x", "app:sesame%", "app:1#sesame"} {
		assert.ErrorContains(t, refused(t, "nats://"+login+"@"+host), "percent-encode")
	}
}

func TestCredentialsFile(t *testing.T) {
	t.Parallel()
	identity := func(create func() (nkeys.KeyPair, error)) (nkeys.KeyPair, string) {
		pair, err := create()
		require.NoError(t, err)
		public, err := pair.PublicKey()
		require.NoError(t, err)
		return pair, public
	}
	sign := func(claims jwt.Claims, issuer nkeys.KeyPair) string {
		token, err := claims.Encode(issuer)
		require.NoError(t, err)
		return token
	}
	operator, operatorID := identity(nkeys.CreateOperator)
	_, systemID := identity(nkeys.CreateAccount)
	account, accountID := identity(nkeys.CreateAccount)
	user, userID := identity(nkeys.CreateUser)
	limits, accounts := jwt.NewAccountClaims(accountID), new(server.MemAccResolver)
	limits.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1}
	require.NoError(t, accounts.Store(accountID, sign(limits, operator)))
	require.NoError(t, accounts.Store(systemID, sign(jwt.NewAccountClaims(systemID), operator)))
	b := startBroker(t, server.Options{TrustedKeys: []string{operatorID}, SystemAccount: systemID, AccountResolver: accounts, AuthTimeout: patience.Seconds()})

	seed, err := user.Seed()
	require.NoError(t, err)
	creds, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "app.creds")
	assert.ErrorIs(t, refused(t, b.ClientURL(), natsjs.WithCredentialsFile(path)), os.ErrNotExist)
	require.NoError(t, os.WriteFile(path, creds, 0o600))
	works(t, bus(t, b.ClientURL(), natsjs.WithCredentialsFile(path)))
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	for want, opt := range map[string]natsjs.Option{
		"WithNamespace": natsjs.WithNamespace("a.b"), "WithLease": natsjs.WithLease(0), "WithReplicas": natsjs.WithReplicas(0),
		"nil": nil, "non-clustered": natsjs.WithReplicas(3),
	} {
		assert.ErrorContains(t, refused(t, b.ClientURL(), opt), want)
	}
	assert.ErrorContains(t, refused(t, strings.Replace(b.ClientURL(), "nats", "amqp", 1)), "scheme")

	_, err := b.client(t).CreateStream(soon(t), jetstream.StreamConfig{Name: "mq_messages"})
	require.NoError(t, err)
	assert.ErrorContains(t, refused(t, b.ClientURL()), "another retention")

	b.stop()
	b.options.JetStream = false
	require.NoError(t, b.start())
	err = refused(t, b.ClientURL())
	assert.ErrorIs(t, err, jetstream.ErrJetStreamNotEnabled)
	assert.ErrorContains(t, err, "; start nats-server with -js")
}

func TestOpenWaitsForTheServer(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	url := strings.Replace(b.ClientURL(), "//", "//app:sesame@", 1)
	b.stop()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := natsjs.Open(ctx, url)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.NotContains(t, err.Error(), "sesame")

	started := make(chan error)
	time.AfterFunc(100*time.Millisecond, func() { started <- b.start() })
	m := bus(t, url)
	require.NoError(t, next(t, started))
	works(t, m)
}

func TestTopologyIsRestored(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	m := bus(t, b.ClientURL())
	got := inbox[string](t, m, "t", mq.WithGroup("g"), mq.WithPartitions(2))
	recovers := func(word string) {
		t.Helper()
		require.Eventually(t, func() bool { return m.Publish("t", word, mq.WithMandatory()) == nil }, patience, poll)
		for next(t, got) != word { //nolint:revive // an earlier word may come again
		}
	}
	recovers("at first")
	require.NoError(t, m.DeclareGroup(soon(t), "idle", "kept"))
	require.NoError(t, m.DeclareGroup(soon(t), "deleted", "gone"))
	require.NoError(t, bus(t, b.ClientURL()).DeleteGroup(soon(t), "deleted"))
	require.NoError(t, b.restart())
	recovers("after a restart")
	assert.ErrorIs(t, m.Publish("gone", 0, mq.WithMandatory()), mq.ErrNoRoute)

	b.stop()
	b.options.StoreDir = t.TempDir()
	require.NoError(t, b.start())
	assert.NoError(t, m.Publish("kept", 0, mq.WithMandatory()), "a group without members is back before the next publish")
	recovers("on an empty server")

	require.NoError(t, b.client(t).DeleteStream(soon(t), "mq_messages"))
	recovers("after the stream is deleted")
	require.NoError(t, m.Shutdown(soon(t)))
}

func TestADeletedStreamIsBackWithItsGroupsBeforeAPublishIsConfirmed(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	d, js := open(t, b.ClientURL()), b.client(t)
	openConsumer(t, d, queue("q"))
	require.NoError(t, js.DeleteStream(soon(t), "mq_messages"))
	require.NoError(t, d.Publish(soon(t), numbered(1, 0)))
	assert.EqualValues(t, 1, state(t, js).Msgs)
}

func TestAGroupOutlastsAStreamThatAnotherProcessReplaces(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	c := openConsumer(t, open(t, b.ClientURL()), queue("q"))
	require.NoError(t, b.client(t).DeleteStream(soon(t), "mq_messages"))
	open(t, b.ClientURL())
	assert.NotErrorIs(t, failure(t, c), driver.ErrNoQueue, "nobody has deleted the group")
}

func TestDeletedLettersAndRostersAreCreatedAgain(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	m := bus(t, b.ClientURL())
	for _, name := range streamNames[1:] {
		require.NoError(t, b.client(t).DeleteStream(soon(t), name))
	}
	letters, err := m.ListDeadLetters(soon(t), "", 0)
	require.NoError(t, err)
	assert.Empty(t, letters)
	works(t, m)
}
