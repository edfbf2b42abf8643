package broker

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mq/mq/matcher"
)

// Route is the queues that a message is bound for.
type Route struct {
	queues []*Queue
	// Found is false when a mandatory message should be returned.
	Found bool
}

// Route follows bindings and alternate exchanges from the message's exchange. Each exchange is
// visited once, and each queue listed once, in the order of their names.
func (b *Broker) Route(m *Message) Route {
	var r Route
	if m.Exchange == "" {
		r = b.routeByName(m)
	} else if x := b.exchanges[m.Exchange]; x != nil {
		r = b.routeFrom(x, m)
	}
	slices.SortFunc(r.queues, func(a, b *Queue) int { return cmp.Compare(a.Name, b.Name) })
	r.queues = slices.Compact(r.queues)
	return r
}

// Deliver offers m to each queue, and reports whether none refused it.
func (r Route) Deliver(m *Message) bool {
	accepted := true
	for _, q := range r.queues {
		accepted = q.offer(m) && accepted
	}
	return accepted
}

func (b *Broker) routeByName(m *Message) (r Route) {
	for _, name := range m.keys {
		if q := cmp.Or(b.queues[name], b.replyQueues[name]); q != nil {
			r.queues, r.Found = append(r.queues, q), true
		} else if strings.HasPrefix(name, replyAddressPrefix) { // a late reply is dropped, not returned
			r.Found = true
		}
	}
	return r
}

func (b *Broker) routeFrom(first *Exchange, m *Message) Route {
	var queues []*Queue
	seen := map[*Exchange]bool{}
	for pending := []*Exchange{first}; len(pending) > 0; {
		x := pending[0]
		pending = pending[1:]
		if x == nil || seen[x] {
			continue
		}
		seen[x] = true
		matched := x.router.match(m)
		if alternate, ok := x.Arguments[argAlternateExchange].(string); ok && len(matched) == 0 {
			pending = append(pending, b.exchanges[alternate])
		}
		for _, bound := range matched {
			if bound.to.queue != nil {
				queues = append(queues, bound.to.queue)
			} else {
				pending = append(pending, bound.to.exchange)
			}
		}
	}
	return Route{queues: queues, Found: len(queues) > 0}
}

// router is the part of an exchange that depends on its type.
type router interface {
	check(*binding) error
	add(*binding)
	remove(*binding)
	match(*Message) []*binding
}

var routers = map[string]func() router{
	"direct":  func() router { return directRouter{byKey: map[string]bindingSet{}} },
	"fanout":  func() router { return fanoutRouter{all: bindingSet{}} },
	"topic":   func() router { return topicRouter{trie: matcher.New[*binding]()} },
	"headers": func() router { return headersRouter{fanoutRouter{all: bindingSet{}}} },
}

// anyArguments is embedded by the routers that give binding arguments no meaning.
type anyArguments struct{}

func (anyArguments) check(*binding) error { return nil }

type fanoutRouter struct {
	anyArguments
	all bindingSet
}

func (r fanoutRouter) add(b *binding)            { r.all[b] = struct{}{} }
func (r fanoutRouter) remove(b *binding)         { delete(r.all, b) }
func (r fanoutRouter) match(*Message) []*binding { return slices.Collect(maps.Keys(r.all)) }

type directRouter struct {
	anyArguments
	byKey map[string]bindingSet
}

func (r directRouter) add(b *binding) {
	if r.byKey[b.key] == nil {
		r.byKey[b.key] = bindingSet{}
	}
	r.byKey[b.key][b] = struct{}{}
}

func (r directRouter) remove(b *binding) {
	delete(r.byKey[b.key], b)
	if len(r.byKey[b.key]) == 0 {
		delete(r.byKey, b.key)
	}
}

func (r directRouter) match(m *Message) (matched []*binding) {
	for _, key := range m.keys {
		matched = slices.AppendSeq(matched, maps.Keys(r.byKey[key]))
	}
	return matched
}

type topicRouter struct {
	anyArguments
	trie *matcher.Trie[*binding]
}

func (r topicRouter) add(b *binding)    { r.trie.Add(b.key, b) }
func (r topicRouter) remove(b *binding) { r.trie.Remove(b.key, b) }

func (r topicRouter) match(m *Message) (matched []*binding) {
	for _, key := range m.keys {
		matched = r.trie.Match(key, matched)
	}
	return matched
}
