package simulation

import (
	"fmt"
	"time"

	"github.com/mq/mq"
)

// crowdEvery says which seeds draw a crowd.
const crowdEvery = 20

// crowd returns a scenario of handlers that take time, and publishers that keep each backlog full.
// Some messages are deferred again and again, some publishes need all the backlogs at once, and
// sometimes the first backlog's handler keeps the second over its capacity.
func (d *drawer) crowd() *scenario {
	const patience = 200 * beat
	d.crowded, d.bus.publishTimeout, d.keyless = true, patience, 100
	d.bus.keyless, d.bus.handlersPublish = true, d.chance(30)
	deferring := oneOf(d, 0, 20)
	for i := range 2 + d.IntN(3) {
		b := &backlog{
			name: fmt.Sprint("backlog", i), patterns: []string{fmt.Sprint("own.", i), "all"},
			capacity: oneOf(d, 1, 3, 10), bytes: plenty, overflow: mq.Block, maxAttempts: 1,
		}
		c := &consumer{
			backlog: b, shape: oneOf(d, typedHandler, reflectedHandler, batchHandler, puller),
			concurrency: 1, batchSize: 1, batchBytes: plenty, lease: ample,
		}
		b.consumers = []*consumer{c}
		d.backlogs, d.setup = append(d.backlogs, b), append(d.setup, subscribe{c})

		// No two backlogs free their room at the same instant.
		work := beat + time.Duration(1+2*i)*time.Nanosecond
		chained := d.bus.handlersPublish && c.shape != puller && i == 0
		if chained {
			work /= 2
		}
		var steps []step
		for range 2 * patience / beat {
			p := d.job(b.patterns[0], work, deferring)
			if chained {
				next := d.job("own.1", beat, 0)
				next.byHandler, p.messages[0].reaction = true, next
			}
			steps = append(steps, p)
		}
		d.actors = append(d.actors, steps)
	}
	var wide []step
	for range 3 {
		wide = append(wide, d.sleep(20), d.job("all", beat, 0))
	}
	d.actors = append(d.actors, wide)
	return d.scenario
}

// job returns a publish whose message takes time, and with the given odds is first deferred.
func (d *drawer) job(topic string, work time.Duration, deferring int) *publish {
	p := &publish{via: oneOf(d, typedAPI, untypedAPI), topic: topic}
	m := d.message(p)
	m.script = nil
	for odds := deferring; len(m.script) < 12 && d.chance(odds); odds = 80 {
		m.script = append(m.script, response{work / 4, postpone, d.beats(1) / 8})
	}
	m.script = append(m.script, response{work: work})
	return p
}
