package bench

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mq/mq/internal/rounds"
)

// An arrival says how messages come. Each publisher sends a burst, and waits until all of it is handled.
type arrival struct {
	name       string
	burst      int
	publishers int
	rest       time.Duration // before each burst; the time is then that of the median burst, without it
}

var (
	flood      = arrival{"flood", math.MaxInt, 1, 0}
	bursts     = arrival{"bursts", 8, 1, 0}
	singly     = arrival{"singly", 1, 1, 0}
	afterRests = arrival{"rested", 1, 1, 200 * time.Microsecond}
)

func (a arrival) from(publishers int) arrival {
	a.name, a.publishers = fmt.Sprint(a.name, "-", publishers), publishers
	return a
}

const (
	applications = 4       // that share the messages of one run, since one's few busiest topics decide its figures
	scriptLength = 1 << 14 // after which a publisher repeats itself
	timeEvery    = 16      // messages, since reading the clock costs a tenth of one
)

// DefaultSeed gives the applications whose figures are reported. The bus is tuned on others.
const DefaultSeed = 101

// ApplicationRows returns the application table. It draws its applications from the seeds that follow seed.
func ApplicationRows(seed uint64) (rows []Row) {
	row := func(subject, peer api, a arrival, most float64) {
		name := fmt.Sprintf("app-%s-%s", subject, a.name)
		if peer != cskrAPI {
			name += "-" + string(peer)
		}
		floor := copyFloor
		if subject == reflectedAPI {
			floor = callFloor
		}
		rows = append(rows, Row{
			Name:      name,
			Subject:   Contender{"mq", runApplications(seed, subject, a)},
			Baselines: []Contender{{string(peer), runApplications(seed, peer, a)}},
			Others:    []Contender{{string(floor), runApplications(seed, floor, a)}},
			Targets: []Target{
				{Metric: Time, Most: most}, {Metric: Time, Most: most * 4 / 3, Parallel: true},
				{Metric: Processor, Most: most * 4 / 3, Parallel: true}, {Metric: Latency},
			},
		})
	}
	for _, line := range []struct {
		subject, peer api
		most          [4]float64
	}{
		{typedAPI, cskrAPI, [...]float64{0.5, 0.5, 0.75, 1}},
		{funcAPI, cskrAPI, [...]float64{0.75, 0.75, 1, 1.25}},
		{pointerAPI, cskrAPI, [...]float64{0.75, 0.75, 1, 1.25}},
		{reflectedAPI, cskrAPI, [...]float64{2, 1.5, 2, 2}},
		{reflectedAPI, eventBusAPI, [...]float64{0.5, 0.5, 0.5, 0.75}},
	} {
		for i, a := range []arrival{flood, bursts, singly, afterRests} {
			row(line.subject, line.peer, a, line.most[i])
		}
	}
	row(typedAPI, cskrAPI, flood.from(8), 0.5)
	row(typedAPI, cskrAPI, bursts.from(8), 0.5)
	return rows
}

func runApplications(seed uint64, api api, a arrival) Workload {
	return func(b *testing.B) error {
		b.StopTimer()
		b.ReportAllocs()
		var total appFigures
		for i := range applications {
			r := &appRun{arrival: a, app: newApplication(seed + uint64(i)), bus: openApp(api)}
			if err := errors.Join(r.run(b, turns(i, applications, b.N), &total), r.bus.close(), r.check()); err != nil {
				return err
			}
		}
		slices.Sort(total.latencies)
		b.ReportMetric(float64(total.latencies[len(total.latencies)*99/100]), string(Latency))
		b.ReportMetric(float64(total.processor)/float64(b.N), string(Processor))
		if a.rest > 0 {
			b.ReportMetric(rounds.Median(total.bursts), string(Time))
		}
		return nil
	}
}

type appFigures struct {
	processor time.Duration
	latencies []time.Duration // from a publish to one of its handlers
	bursts    []float64       // the time of each, if there are rests
}

// An appRun is one application on one bus.
type appRun struct {
	arrival
	app *application
	bus *appBus

	start     time.Time
	senders   []appSender
	latencies []time.Duration
	timed     atomic.Int64 // how many of those are set
	strays    atomic.Int64 // messages that reached the wrong subscriber
}

// An appSender is one publisher. It has a cache line of its own.
type appSender struct {
	pending atomic.Int64 // deliveries of its burst
	done    chan error
	script  []appMessage
	_       [88]byte
}

func (r *appRun) run(b *testing.B, n int, total *appFigures) error {
	r.start, r.senders, r.latencies = time.Now(), make([]appSender, r.publishers), make([]time.Duration, 5*min(n, scriptLength))
	for i := range r.senders {
		r.senders[i].done = make(chan error, 1)
		defer time.AfterFunc(patience, func() { r.senders[i].done <- errNeverArrived }).Stop()
	}
	for _, s := range r.app.subscribers {
		if err := r.bus.portOf(s.entity).subscribe(s, func(t stamp) { r.take(s.entity, t) }); err != nil {
			return err
		}
	}
	r.senders[0].script = r.app.script(4 * len(r.app.topics))
	for from := range r.senders[0].script { // An application that has run for a while has used most of its topics.
		if err := r.sendBurst(0, from, 1, math.MaxInt); err != nil {
			return err
		}
	}
	var publishers errgroup.Group
	for i := range r.senders {
		r.senders[i].script = r.app.script(min(n, scriptLength))
	}
	runtime.GC()
	before := processorTime()
	b.StartTimer()
	for i := range r.senders {
		publishers.Go(func() error { return r.send(i, turns(i, len(r.senders), n), total) })
	}
	err := publishers.Wait()
	b.StopTimer()
	total.processor += processorTime() - before
	total.latencies = append(total.latencies, r.latencies[:min(int(r.timed.Load()), len(r.latencies))]...)
	return err
}

func (r *appRun) send(publisher, n int, total *appFigures) (err error) {
	every := max(timeEvery, n*len(r.senders)/scriptLength+1) | 1 // It is odd, so as to fall on each place in a burst.
	for from, size := 0, 0; from < n && err == nil; from += size {
		if size = min(r.burst, n-from); r.rest == 0 {
			err = r.sendBurst(publisher, from, size, every)
			continue
		}
		time.Sleep(r.rest)
		start := time.Since(r.start)
		err = r.sendBurst(publisher, from, size, 1)
		total.bursts = append(total.bursts, float64(time.Since(r.start)-start)/float64(size))
	}
	return err
}

// sendBurst publishes n messages of a script, and waits for their handlers. It times one in so many.
func (r *appRun) sendBurst(publisher, from, n, every int) error {
	s := &r.senders[publisher]
	const unsent = 1 << 40 // It keeps the count from reaching zero early.
	s.pending.Add(unsent)
	deliveries := 0
	for i := from; i < from+n; i++ {
		msg := &s.script[i%len(s.script)]
		t := stamp{Publisher: int32(publisher), Entity: int32(msg.topic.entity)}
		if every != math.MaxInt && i%every == 0 {
			t.Sent = time.Since(r.start)
		}
		if err := r.bus.portOf(msg.topic.entity).publish(msg.topic.name, msg.key, t); err != nil {
			return err
		}
		deliveries += msg.topic.subscribers
	}
	if s.pending.Add(int64(deliveries)-unsent) == 0 {
		return nil
	}
	return <-s.done
}

// take is the work of every handler.
func (r *appRun) take(entity int, t stamp) {
	if int(t.Entity) != entity {
		r.strays.Add(1)
	}
	if t.Sent != 0 {
		if i := int(r.timed.Add(1)) - 1; i < len(r.latencies) {
			r.latencies[i] = time.Since(r.start) - t.Sent
		}
	}
	if s := &r.senders[t.Publisher]; s.pending.Add(-1) == 0 {
		s.done <- nil
	}
}

// check looks for extra messages. The handlers must have stopped.
func (r *appRun) check() error {
	extra := r.strays.Load()
	for i := range r.senders {
		extra -= r.senders[i].pending.Load()
	}
	if extra != 0 {
		return fmt.Errorf("%d messages came twice, or to the wrong subscriber", extra)
	}
	return nil
}
