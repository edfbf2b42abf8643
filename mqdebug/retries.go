package mqdebug

import (
	"cmp"
	"slices"
	"time"

	"github.com/mq/mq/internal/bus"
)

const (
	maxSearched = 20  // subscriptions whose backlogs one request looks into
	searchDepth = 256 // messages of each: those in flight, then those due soonest, roughly
)

type retriesView struct {
	Retries []retry `json:"retries"`
	Partial bool    `json:"partial"` // there may be more
}

type retry struct {
	Subscription string    `json:"subscription"`
	ID           string    `json:"id"`
	Topic        string    `json:"topic"`
	Key          string    `json:"key"`
	Attempts     int       `json:"attempts"`
	Error        string    `json:"error"`
	InFlight     bool      `json:"in_flight"`
	Due          time.Time `json:"due,omitzero"`
}

func (r *reading) mayBeRetrying() bool { return r.Retried > 0 && r.Backlog > 0 }

// retries lists the most tried of the messages that have failed and will be tried again.
func (h *handler) retries(subscription string) *retriesView {
	suspects := slices.DeleteFunc(h.sampler.current(h.m).matching(""), func(r *reading) bool {
		return !r.mayBeRetrying() || subscription != "" && r.Name != subscription
	})
	slices.SortStableFunc(suspects, highestFirst(func(r *reading) int { return r.Delayed }))

	view := &retriesView{Retries: []retry{}, Partial: len(suspects) > maxSearched}
	depths := make(map[string]int)
	for _, r := range first(suspects, maxSearched) {
		depths[r.Name] = searchDepth + min(r.InFlight, searchDepth)
		view.Partial = view.Partial || r.InFlight+r.Delayed > depths[r.Name]
	}
	if len(depths) == 0 {
		return view
	}

	pending := h.core.Pending(func(name string) int { return depths[name] })
	pending = slices.DeleteFunc(pending, func(p bus.Pending) bool { return p.Attempts == 0 })
	slices.SortStableFunc(pending, func(a, b bus.Pending) int {
		return cmp.Or(cmp.Compare(b.Attempts, a.Attempts), cmp.Compare(a.ID, b.ID))
	})
	view.Partial = view.Partial || len(pending) > pageSize
	for _, p := range first(pending, pageSize) {
		view.Retries = append(view.Retries, retry{
			label(p.Subscription), label(p.ID), label(p.Topic), label(p.Key), p.Attempts, errorText(p.Err), p.InFlight, p.Due.UTC(),
		})
	}
	return view
}
