package bench

import (
	"errors"
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var seed = flag.Uint64("seed", DefaultSeed, "the first seed of the application rows")

func Benchmark(b *testing.B) {
	for _, row := range slices.Concat(ApplicationRows(*seed), Rows(), WideRows()) {
		b.Run(row.Name, func(b *testing.B) {
			for _, c := range row.Contenders() {
				b.Run(c.Name, func(b *testing.B) { require.NoError(b, c.Run(b)) })
			}
		})
	}
}

// heavy names the rows whose shortest run takes seconds, with small workloads that run the same code.
var heavy = map[string][]Contender{
	"match-100000":    nil,
	"subscribe":       {{"mq", comeAndGo(mqRegistry, 100)}, {"nats", comeAndGo(natsRegistry, 100)}},
	"churn":           {{"mq", fanOut(openCrowded(100, true), flat, 1)}},
	"million-keys":    {{"mq", growth(keysInTurn, 2000)}},
	"tenfold-backlog": {{"mq", growth(heldBack(publishUnkeyed), 100)}},
	"tenfold-keys":    {{"mq", growth(heldBack(publishKeyed), 100)}},
	"topics-100000":   nil,
	"topics-10000":    nil,
	"fan-out-10000":   nil,
	"tenfold-retries": {{"mq", growth(waitingRetries, 100)}},
}

func TestEveryContenderDeliversAndReportsItsMetrics(t *testing.T) {
	for _, row := range slices.Concat(ApplicationRows(*seed), Rows(), WideRows()) {
		contenders, isHeavy := heavy[row.Name]
		if !isHeavy {
			contenders = row.Contenders()
		}
		for _, c := range contenders {
			t.Run(row.Name+"/"+c.Name, func(t *testing.T) {
				sample, err := c.Measure("20x")
				require.NoError(t, err)
				for _, target := range row.Targets {
					assert.Contains(t, sample.Metrics, target.Metric)
				}
			})
		}
	}
}

// A faultyBus publishes through a function of the test's.
type faultyBus struct {
	bus[order]
	fault func(publish func(order) error) error
}

func (b faultyBus) publish(topic string, _ order) error {
	return b.fault(func(o order) error { return b.bus.publish(topic, o) })
}

func TestWrongDeliveriesFailTheRun(t *testing.T) {
	for want, fault := range map[string]func(func(order) error) error{
		"got 2 messages, want 1": func(publish func(order) error) error { return errors.Join(publish(flat), publish(flat)) },
		"got {0 0 0 0}":          func(publish func(order) error) error { return publish(order{}) },
		"broken":                 func(func(order) error) error { return errBroken },
	} {
		open := func() bus[order] { return faultyBus{new(channelBus[order]), fault} }
		_, err := Contender{Run: fanOut(open, flat, 1)}.Measure("1x")
		assert.ErrorContains(t, err, want)
	}
}
