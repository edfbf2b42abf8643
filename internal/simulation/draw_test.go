package simulation

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/mq/mq"
)

var (
	topics   = []string{"a.x", "a.y", "b.x", "b"}
	patterns = []string{"#", "#", "a.*", "a.x", "*.x", "b.#", "#.y"}
)

// A drawer makes up one scenario. It first draws the odds of each kind of trouble, often as zero:
// a run in which everything goes wrong at once never gets up to speed.
type drawer struct {
	*rand.Rand
	*scenario

	topics, keys []string
	apis         []api
	outcomes     []outcome

	// In percent:
	keyless, failing, slow, delayed, reacting, churning, extras int
}

func draw(seed uint64) *scenario {
	d := &drawer{Rand: rand.New(rand.NewPCG(seed, 0)), scenario: &scenario{}}
	if seed%crowdEvery == 0 {
		return d.crowd()
	}
	d.climate()
	for range 1 + d.IntN(4) {
		d.backlog()
	}
	for range 1 + d.IntN(3) {
		d.actors = append(d.actors, d.publisher())
	}
	if d.chance(1) {
		d.actors = append(d.actors, d.flood())
	}
	d.actors = append(d.actors, d.janitor(), d.inspector())
	for d.chance(35) {
		d.actors = append(d.actors, []step{d.sleep(oneOf(d, 10, 40)), d.shutdown()})
	}
	return d.scenario
}

func (d *drawer) chance(percent int) bool      { return d.IntN(100) < percent }
func (d *drawer) beats(most int) time.Duration { return time.Duration(d.IntN(most+1)) * beat }
func (d *drawer) sleep(most int) step          { return sleep(d.beats(most)) }

func (d *drawer) bytes(most int) int {
	if d.chance(20) {
		return 1 + d.IntN(most)
	}
	return plenty
}

func oneOf[T any](d *drawer, choices ...T) T { return choices[d.IntN(len(choices))] }

func someOf[T any](d *drawer, choices ...T) []T {
	some := make([]T, 1+d.IntN(len(choices)))
	for i := range some {
		some[i] = oneOf(d, choices...)
	}
	return some
}

func (d *drawer) climate() {
	d.topics = someOf(d, topics...)
	d.apis = someOf(d, typedAPI, typedAPI, untypedAPI, pointerAPI, batchAPI)
	d.outcomes = someOf(d, fail, retryLater, postpone, reject, panics, exits, overruns)
	for i := range oneOf(d, 1, 2, 5, 40) {
		d.keys = append(d.keys, fmt.Sprint("k", i))
	}
	d.keyless = oneOf(d, 0, 0, 30, 100)
	d.failing = oneOf(d, 0, 2, 15, 50)
	d.failures = d.failing > 0
	d.slow = oneOf(d, 0, 2, 30, 100)
	d.delayed = oneOf(d, 0, 0, 2, 20)
	d.reacting = oneOf(d, 0, 0, 3, 20)
	d.churning = oneOf(d, 0, 30, 70)
	d.extras = oneOf(d, 0, 0, 25) // what leaves the engine's fast paths

	d.bus = busSpec{
		publishTimeout:    oneOf(d, 0, 2*beat, 20*beat, 20*beat),
		observed:          d.chance(d.extras),
		middleware:        d.chance(d.extras),
		keyless:           d.keyless == 100,
		letterReaderPause: oneOf(d, 0, d.beats(60)),
	}
	if d.chance(d.extras) {
		d.bus.codec = oneOf(d, mq.Msgpack, mq.JSON)
	}
}

func (d *drawer) backlog() {
	b := &backlog{
		name:         fmt.Sprint("backlog", len(d.backlogs)),
		group:        d.chance(35),
		patterns:     []string{oneOf(d, patterns...)},
		capacity:     oneOf(d, 1, 3, 10, 50, 300, 5000, 5000),
		bytes:        d.bytes(2000),
		overflow:     oneOf(d, mq.Block, mq.Block, mq.Block, mq.Block, mq.DropOldest, mq.DropOldest, mq.DropNewest, mq.Evict),
		maxAttempts:  1 + d.IntN(4),
		backoff:      d.beats(3),
		strict:       d.chance(15),
		failKey:      d.chance(25),
		observed:     d.bus.observed || d.chance(d.extras),
		sharedValues: d.chance(d.extras),
		keyedOnly:    d.chance(d.extras),
	}
	b.noLetters = !b.failKey && d.chance(15)
	b.letterLimit = !b.failKey && !b.noLetters && d.chance(d.extras)
	if d.chance(25) {
		b.patterns = append(b.patterns, oneOf(d, patterns...))
	}
	b.consumers = append(b.consumers, d.consumer(b))
	for b.group && len(b.consumers) < 4 && d.chance(65) {
		b.consumers = append(b.consumers, d.consumer(b))
	}
	d.backlogs = append(d.backlogs, b)
	d.actors = append(d.actors, d.keeper(b))
}

func (d *drawer) consumer(b *backlog) *consumer {
	c := &consumer{
		backlog:     b,
		shape:       oneOf(d, typedHandler, typedHandler, untypedHandler, reflectedHandler, batchHandler, batchHandler, puller),
		concurrency: oneOf(d, 1, 1, 2, 3, 8),
		cancellable: d.chance(d.churning / 2),
		batchSize:   1,
		lease:       ample,
	}
	switch c.shape {
	case reflectedHandler:
		if b.failKey { // only the attempt tells that a message has followed its key out, and back
			c.shape = untypedHandler
		}
	case batchHandler:
		c.batchSize, c.batchWait, c.failsWhole = oneOf(d, 1, 3, 10, 100), oneOf(d, 0, d.beats(4)), d.chance(30)
		c.batchBytes = d.bytes(200)
	case puller:
		c.batchSize, c.extends = oneOf(d, 1, 3, 100), d.chance(30)
		// Only its letter tells whether a lease lost on the last attempt expired or was withdrawn.
		if !b.noLetters && d.chance(60) {
			c.lease = beat + d.beats(3)
		}
	}
	if d.chance(d.extras) {
		c.timeout = beat + d.beats(2)
	}
	return c
}

// keeper returns the comings and goings of a backlog's consumers.
func (d *drawer) keeper(b *backlog) []step {
	// Joining a group that has ended would found another, so nobody joins late if it may be evicted.
	lateness := d.churning
	if b.group && b.overflow == mq.Evict {
		lateness = 0
	}
	if b.group && d.chance(40) {
		d.setup = append(d.setup, declareGroup{b})
	}
	var lives [][]step
	for _, c := range b.consumers {
		life := append([]step{subscribe{c}}, d.life(c)...)
		if !d.chance(lateness) {
			d.setup, life = append(d.setup, life[0]), life[1:]
		}
		lives = append(lives, life)
	}
	steps := d.interleave(lives)
	if b.group && d.chance(d.churning/3) {
		steps = append(steps, d.sleep(20), deleteGroup{b})
	}
	return steps
}

func (d *drawer) life(c *consumer) (steps []step) {
	for d.chance(d.churning) {
		steps = append(steps, pause{c})
		if d.chance(10) {
			break
		}
		steps = append(steps, resume{c})
	}
	if d.chance(d.churning / 2) {
		steps = append(steps, unsubscribe{c})
	}
	if c.cancellable {
		steps = append(steps, cancel{c})
	}
	return steps
}

func (d *drawer) interleave(lives [][]step) (steps []step) {
	var turns []int
	for i, life := range lives {
		for range life {
			turns = append(turns, i)
		}
	}
	d.Shuffle(len(turns), func(i, j int) { turns[i], turns[j] = turns[j], turns[i] })
	for _, i := range turns {
		steps, lives[i] = append(steps, d.sleep(5), lives[i][0]), lives[i][1:]
	}
	return steps
}

// publisher returns bursts of publishes. A long one on one route fills the engine's shared batches.
func (d *drawer) publisher() (steps []step) {
	for range 1 + d.IntN(6) {
		steps = append(steps, d.sleep(6))
		topic, via, length := oneOf(d, d.topics...), oneOf(d, d.apis...), 1+d.IntN(oneOf(d, 3, 10, 10, 40))
		if via != batchAPI && d.chance(3) {
			length = 300 + d.IntN(400)
		}
		for range length {
			steps = append(steps, d.publish(topic, via))
		}
	}
	return steps
}

// flood returns more rejected messages than a channel of dead letters buffers.
func (d *drawer) flood() []step {
	p := &publish{via: batchAPI, topic: d.topics[0]}
	for range 1100 {
		d.message(p).script = []response{{outcome: reject}}
	}
	return []step{p}
}

func (d *drawer) publish(topic string, via api) *publish {
	p := &publish{via: via, topic: topic, mandatory: d.chance(3)}
	if d.chance(d.delayed) {
		p.delay = beat + d.beats(10)
	}
	if d.chance(3) {
		p.patience = beat + d.beats(2)
	}
	d.message(p)
	for via == batchAPI && d.chance(70) {
		d.message(p)
	}
	return p
}

func (d *drawer) message(p *publish) *message {
	m := &message{id: len(d.messages), publish: p, redriven: d.chance(60)}
	d.messages, p.messages = append(d.messages, m), append(p.messages, m)
	if !d.chance(d.keyless) {
		m.key = oneOf(d, d.keys...)
	}
	for odds := d.failing; d.chance(odds); odds = 50 {
		m.script = append(m.script, response{d.work(), oneOf(d, d.outcomes...), d.beats(4)})
	}
	m.script = append(m.script, response{work: d.work()})
	if d.chance(d.reacting) {
		m.reaction = d.reaction()
	}
	return m
}

func (d *drawer) work() time.Duration {
	if d.chance(d.slow) {
		return beat + d.beats(3)
	}
	return 0
}

func (d *drawer) reaction() step {
	switch {
	case d.chance(1):
		return d.shutdown()
	case d.chance(d.churning / 10):
		return unsubscribe{}
	}
	p := d.publish(oneOf(d, d.topics...), oneOf(d, d.apis...))
	p.byHandler, p.hidden, d.bus.handlersPublish = true, d.chance(40), true
	return p
}

func (d *drawer) shutdown() step {
	return shutdown{grace: oneOf(d, 0, d.beats(3), d.beats(30), ample), cancelled: d.chance(25)}
}

// janitor returns what is done about dead letters. One actor does it all, since Redrive and Discard
// do not say whether somebody else got to a letter first.
func (d *drawer) janitor() (steps []step) {
	for range d.IntN(16) {
		b := oneOf(d, d.backlogs...)
		chore := oneOf[step](d, sweepLetters{b}, resumeKeys{b})
		if d.chance(12) {
			chore = oneOf(d, readLetters{}, readLetters{b})
		}
		steps = append(steps, d.sleep(5), chore)
	}
	return steps
}

// inspector returns looks at the bus. Many runs have none, since Stats brings the books up to date.
func (d *drawer) inspector() (steps []step) {
	for range oneOf(d, 0, 3, 20) {
		steps = append(steps, d.sleep(3), inspect{})
	}
	if d.chance(40) {
		steps = append(steps, d.sleep(20), awaitIdle{d.beats(200)})
	}
	return steps
}
