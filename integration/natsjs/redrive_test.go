package natsjs_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver"
)

func TestOverlappingRedrivesOnACluster(t *testing.T) {
	t.Parallel()
	brokers, url := startCluster(t, 3, "")
	d := open(t, url)
	c := openConsumer(t, d, queue("q"))
	var letters []driver.Letter
	var refs []string
	for i := range 100 {
		letters, refs = append(letters, letter(fmt.Sprint(i), 1, time.Now())), append(refs, fmt.Sprint(i))
		require.NoError(t, d.Bury(soon(t), letters[i]))
	}
	leftOut := make([][]string, len(brokers))
	var redrivers []driver.Redriver
	for _, b := range brokers {
		redrivers = append(redrivers, open(t, b.ClientURL()).(driver.Redriver))
	}
	var redriving sync.WaitGroup
	for i, r := range redrivers {
		redriving.Go(func() {
			var err error
			leftOut[i], err = r.Redrive(soon(t), letters)
			assert.NoError(t, err)
		})
	}
	redriving.Wait()
	assert.ElementsMatch(t, slices.Concat(refs, refs), slices.Concat(leftOut...), "one of the three sends each")
	assert.Len(t, refs, int(state(t, brokers[0].client(t)).LastSeq))
	assert.Equal(t, refs, ids(receive(t, c, len(refs))))
}

func TestARedriveThatIsCutShort(t *testing.T) {
	t.Parallel()
	b := startConfigured(t, `authorization { users [{user: all, password: p}, {user: u, password: p, permissions { publish { deny: "$JS.API.STREAM.PURGE.>" } } }] }
		no_auth_user: all`)
	d, js := open(t, b.ClientURL()), b.client(t)
	openConsumer(t, d, queue("q"))
	letters := []driver.Letter{letter("A", 1, time.Now()), letter("B", 1, time.Now())}
	for _, l := range letters {
		require.NoError(t, d.Bury(soon(t), l))
	}

	ctx, crash := context.WithCancel(t.Context())
	ended, unable := make(chan error), open(t, "nats://u:p@"+b.Addr().String()).(driver.Redriver)
	go func() { _, err := unable.Redrive(ctx, letters[:1]); ended <- err }()
	require.Eventually(t, func() bool { return state(t, js).Msgs == 1 }, patience, poll)
	crash()
	require.Error(t, next(t, ended))

	editStream(t, js, "mq_messages", func(c *jetstream.StreamConfig) { c.MaxMsgs = 1 })
	_, err := d.(driver.Redriver).Redrive(soon(t), letters)
	require.ErrorContains(t, err, "maximum messages")
	stored, err := d.Letters(soon(t), "", 0)
	require.NoError(t, err)
	assert.Equal(t, letters[1:], stored, "the one that was sent is removed, and the refused one stays")

	editStream(t, js, "mq_messages", func(c *jetstream.StreamConfig) { c.MaxMsgs = -1 })
	leftOut, err := d.(driver.Redriver).Redrive(soon(t), letters)
	require.NoError(t, err)
	assert.Equal(t, []string{"A"}, leftOut)
	assert.EqualValues(t, 2, state(t, js).Msgs)
}

func TestARedriveWithoutItsQueueKeepsTheLetter(t *testing.T) {
	t.Parallel()
	d, letters := open(t, startBroker(t, server.Options{}).ClientURL()), []driver.Letter{letter("A", 1, time.Now())}
	require.NoError(t, d.Bury(soon(t), letters[0]))
	_, err := d.(driver.Redriver).Redrive(soon(t), letters)
	require.ErrorIs(t, err, driver.ErrNoQueue)
	stored, err := d.Letters(soon(t), "", 0)
	require.NoError(t, err)
	assert.Equal(t, letters, stored)
}
