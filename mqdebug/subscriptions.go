package mqdebug

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	pageSize    = 20
	maxPatterns = 8 // shown of one subscription
)

type subscriptionsView struct {
	At       time.Time `json:"at"`
	Driver   bool      `json:"driver"`
	Values   bool      `json:"values"`
	Actions  bool      `json:"actions"`
	PageSize int       `json:"page_size"`

	Published uint64  `json:"published"`
	Unrouted  uint64  `json:"unrouted"`
	Total     figures `json:"total"`

	Count         int            `json:"count"`
	Matching      int            `json:"matching"`
	Offset        int            `json:"offset"`
	Subscriptions []subscription `json:"subscriptions"`
}

type subscription struct {
	Name     string   `json:"name"`
	Patterns []string `json:"patterns"`
	Group    bool     `json:"group"`
	Members  int      `json:"members"`
	Paused   bool     `json:"paused"`
	figures
}

type figures struct {
	Accepted     uint64 `json:"accepted"`
	Acknowledged uint64 `json:"acknowledged"`
	Retried      uint64 `json:"retried"`
	Deferred     uint64 `json:"deferred"`
	DeadLettered uint64 `json:"dead_lettered"`
	Dropped      uint64 `json:"dropped"`
	Skipped      uint64 `json:"skipped"`
	Depth        int    `json:"depth"`
	InFlight     int    `json:"in_flight"`
	Delayed      int    `json:"delayed"`
	DeadLetters  int    `json:"dead_letters"`
	Bytes        int64  `json:"bytes"`
	Workers      int    `json:"workers"`
	Rates        *rates `json:"per_second"`
}

func (r *reading) figures() figures {
	return figures{
		Accepted: r.Accepted, Acknowledged: r.Acknowledged, Retried: r.Retried, Deferred: r.Deferred,
		DeadLettered: r.DeadLettered, Dropped: r.Dropped, Skipped: r.Skipped, Depth: r.Backlog, InFlight: r.InFlight,
		Delayed: r.Delayed, DeadLetters: r.DeadLetters, Bytes: r.Bytes, Workers: r.Workers, Rates: r.rates,
	}
}

func (h *handler) subscriptions(query url.Values) (*subscriptionsView, error) {
	order, known := h.order(query.Get("sort"))
	if !known {
		return nil, refuse(http.StatusBadRequest, "cannot sort by %.40q; use trouble, name, depth, rate, failures or dead", query.Get("sort"))
	}
	offset, err := strconv.Atoi(cmp.Or(query.Get("offset"), "0"))
	if err != nil || offset < 0 {
		return nil, refuse(http.StatusBadRequest, "the offset %.40q is not a number from 0 up", query.Get("offset"))
	}

	s := h.sampler.current(h.m)
	matching := s.matching(query.Get("filter"))
	slices.SortStableFunc(matching, order)
	offset = min(offset, len(matching))
	view := &subscriptionsView{
		At: s.at, Driver: h.core.HasDriver(), Values: h.values, Actions: h.actions, PageSize: pageSize,
		Published: s.published, Unrouted: s.unrouted, Total: s.total.figures(),
		Count: len(s.subscriptions), Matching: len(matching), Offset: offset, Subscriptions: []subscription{},
	}
	for _, r := range first(matching[offset:], pageSize) {
		view.Subscriptions = append(view.Subscriptions, subscription{label(r.Name), patternLabels(r.Patterns), r.Group, r.Members, r.Paused, r.figures()})
	}
	return view, nil
}

// matching returns the subscriptions that have the text in their name or in a pattern, in any case.
func (s *sample) matching(text string) []*reading {
	text = strings.ToLower(text)
	has := func(s string) bool { return text == "" || strings.Contains(strings.ToLower(s), text) }
	var found []*reading
	for i := range s.subscriptions {
		if r := &s.subscriptions[i]; has(r.Name) || slices.ContainsFunc(r.Patterns, has) {
			found = append(found, r)
		}
	}
	return found
}

func (h *handler) order(by string) (order func(a, b *reading) int, known bool) {
	switch by {
	case "", "trouble":
		return highestFirst((*reading).trouble), true
	case "name":
		return func(a, b *reading) int { return strings.Compare(a.Name, b.Name) }, true
	case "depth":
		return highestFirst(func(r *reading) int { return r.Backlog }), true
	case "rate":
		return highestFirst(func(r *reading) float64 { return r.rate().Acknowledged }), true
	case "failures":
		return highestFirst(func(r *reading) float64 { return r.rate().Failed }), true
	case "dead":
		if h.core.HasDriver() { // it stores the letters, so only their making is counted here
			return highestFirst(func(r *reading) uint64 { return r.DeadLettered }), true
		}
		return highestFirst(func(r *reading) int { return r.DeadLetters }), true
	}
	return nil, false
}

func highestFirst[N cmp.Ordered](measure func(*reading) N) func(a, b *reading) int {
	return func(a, b *reading) int { return cmp.Compare(measure(b), measure(a)) }
}

// trouble is coarse, so that rows seldom change places.
func (r *reading) trouble() int {
	const deep = 100
	switch {
	case r.DeadLetters > 0 || r.Delayed > 0 && r.Retried > 0:
		return 3
	case r.Paused || r.Members == 0 || r.Backlog >= deep:
		return 2
	case r.failures() > 0 || r.Dropped > 0:
		return 1
	}
	return 0
}

func patternLabels(patterns []string) []string {
	var labels []string
	for _, p := range first(patterns, maxPatterns) {
		labels = append(labels, label(p))
	}
	if more := len(patterns) - len(labels); more > 0 {
		labels = append(labels, "… "+strconv.Itoa(more)+" more")
	}
	return labels
}

func first[T any](all []T, n int) []T { return all[:min(len(all), n)] }

type matchesView struct {
	Count   int     `json:"count"`
	Matches []match `json:"takers"`
}

type match struct {
	Subscription string   `json:"subscription"`
	Patterns     []string `json:"patterns"`
	Type         string   `json:"type"`
	Filtered     bool     `json:"filtered"`
}

func (h *handler) matches(topic string) (*matchesView, error) {
	matches, count, err := h.core.Matches(topic, pageSize)
	if err != nil {
		return nil, refusal{http.StatusBadRequest, err}
	}
	view := &matchesView{Count: count, Matches: []match{}}
	for _, t := range matches {
		view.Matches = append(view.Matches, match{label(t.Subscription), patternLabels(t.Patterns), label(t.Type), t.Filtered})
	}
	return view, nil
}
