package mqdebug

import (
	"sync"
	"time"

	"github.com/mq/mq"
)

const (
	// freshFor is how long a sample serves all requests, so that more viewers cost the bus no more.
	freshFor = 500 * time.Millisecond
	// comparableFor is how old a sample may be for rates to be taken against it.
	comparableFor = time.Minute
)

// A sample is the bus's figures at one time. It never changes.
type sample struct {
	at                  time.Time
	published, unrouted uint64
	total               reading
	subscriptions       []reading // oldest first
}

type reading struct {
	mq.SubscriptionStats
	rates *rates // nil without an earlier reading
}

// rates are per second.
type rates struct {
	Accepted     float64 `json:"accepted"`
	Acknowledged float64 `json:"acknowledged"`
	Failed       float64 `json:"failed"` // retried or dead-lettered
}

type sampler struct {
	mu     sync.Mutex
	latest *sample
}

func (s *sampler) current(m *mq.MQ) *sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == nil || time.Since(s.latest.at) >= freshFor {
		s.latest = newSample(m.Stats(), s.latest)
	}
	return s.latest
}

// newSample takes rates against before, which may be nil.
func newSample(stats mq.Stats, before *sample) *sample {
	s := &sample{at: time.Now(), published: stats.Published, unrouted: stats.Unrouted}
	s.total.Figures = stats.Figures
	s.subscriptions = make([]reading, len(stats.Subscriptions))
	for i := range s.subscriptions {
		s.subscriptions[i].SubscriptionStats = stats.Subscriptions[i]
	}
	if before == nil || s.at.Sub(before.at) > comparableFor {
		return s
	}

	elapsed := s.at.Sub(before.at)
	s.total.rates = s.total.ratesSince(&before.total, elapsed)
	earlier := make(map[string]*reading, len(before.subscriptions))
	for i := range before.subscriptions {
		earlier[before.subscriptions[i].Name] = &before.subscriptions[i]
	}
	for i := range s.subscriptions {
		r := &s.subscriptions[i]
		r.rates = r.ratesSince(earlier[r.Name], elapsed)
	}
	return s
}

func (r *reading) failures() uint64 { return r.Retried + r.DeadLettered }

// ratesSince returns nil if old is nil, or was of an ended subscription of the same name.
func (r *reading) ratesSince(old *reading, elapsed time.Duration) *rates {
	if old == nil || old.Accepted > r.Accepted || old.Acknowledged > r.Acknowledged || old.failures() > r.failures() {
		return nil
	}
	perSecond := func(now, then uint64) float64 { return float64(now-then) / elapsed.Seconds() }
	return &rates{perSecond(r.Accepted, old.Accepted), perSecond(r.Acknowledged, old.Acknowledged), perSecond(r.failures(), old.failures())}
}

// rate is rates, with zeros for none.
func (r *reading) rate() rates {
	if r.rates == nil {
		return rates{}
	}
	return *r.rates
}
