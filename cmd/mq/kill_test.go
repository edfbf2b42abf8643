package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	kills       = flag.Int("kills", 4, "how often TestKilledUnderLoad kills the service")
	databaseURL = flag.String("database", "sqlite:mq.db", "an empty database for TestKilledUnderLoad")
)

// outcomes records what clients have been told, by the text of each message.
type outcomes struct {
	mu           sync.Mutex
	stored       map[string]bool // its publish got a 200
	released     map[string]bool // a reader has asked to acknowledge it
	acknowledged map[string]bool // and got a 200
	undead       []string        // read after that
	progress     chan struct{}   // takes a token at each acknowledgement
}

func (f *outcomes) mark(set map[string]bool, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	set[text] = true
}

func (f *outcomes) sawRead(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.acknowledged[text] {
		f.undead = append(f.undead, text)
	}
}

func (f *outcomes) produce(c *client, name string) error {
	for i := 0; ; i++ {
		text := fmt.Sprint(name, "-", i)
		if err := c.publish(text); err != nil {
			return err
		}
		f.mark(f.stored, text)
	}
}

func (f *outcomes) consume(c *client) error {
	for {
		msgs, err := c.read("timeout=10s")
		if err != nil {
			return err
		}
		for _, m := range msgs {
			f.sawRead(m.Message)
			f.mark(f.released, m.Message)
			if err := c.ack(m); err != nil {
				return err
			}
			f.mark(f.acknowledged, m.Message)
			select {
			case f.progress <- struct{}{}:
			default:
			}
		}
	}
}

func TestKilledUnderLoad(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	f := &outcomes{stored: map[string]bool{}, released: map[string]bool{}, acknowledged: map[string]bool{}, progress: make(chan struct{})}
	p := startService(t, dir, "-url", *databaseURL)
	p.dial(t).createTopic(t)

	for round := range *kills {
		var load sync.WaitGroup
		for i := range 24 {
			c, work := p.dial(t), f.consume
			if i%2 == 0 {
				work = func(c *client) error { return f.produce(c, fmt.Sprint(round, "-", i)) }
			}
			load.Go(func() {
				defer c.conn.Close()
				refusal, refused := errors.AsType[statusError](work(c))
				assert.False(t, refused, "%v", refusal)
			})
		}
		select {
		case <-f.progress:
			time.Sleep(rand.N(200 * time.Millisecond))
		case <-time.After(30 * time.Second):
			t.Error("nothing was acknowledged in round", round)
		}
		p.kill()
		load.Wait()
		p = startService(t, dir, "-url", *databaseURL)
	}

	kept := make(map[string]bool)
	for _, text := range p.dial(t).waiting(t) {
		f.sawRead(text)
		require.False(t, kept[text], "%s is stored twice", text)
		kept[text] = true
	}
	for text := range f.stored {
		require.True(t, kept[text] || f.released[text], "%s got a 200, and is lost", text)
	}
	assert.Empty(t, f.undead, "these came again after their acknowledgement")
	t.Logf("%d kills: %d messages got a 200, %d were acknowledged, and %d remained", *kills, len(f.stored), len(f.acknowledged), len(kept))
}
