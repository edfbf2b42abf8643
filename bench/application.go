package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"time"
)

// An application is topics of very unequal weight and their subscribers, drawn from a seed.
type application struct {
	topics      []appTopic
	subscribers []appSubscriber
	random      *rand.Rand
	weights     []float64 // of each topic together with those before it
}

// An appTopic is one event of an entity, such as "billing.invoice7.paid". An entity's events have one type.
type appTopic struct {
	name        string
	entity      int
	keyed       bool
	subscribers int // from 1 to 5
}

// An appSubscriber takes one topic, or with a wildcard all of an entity's.
type appSubscriber struct {
	pattern string
	topics  []string // for peers that have no wildcards
	entity  int
	keyed   bool // it may handle several keys at once
}

var (
	services = []string{"accounts", "billing", "catalog", "orders", "shipping", "support"}
	verbs    = []string{"created", "updated", "paid", "cancelled", "archived", "viewed"}
	appKeys  = func() (keys [1000]string) {
		for i := range keys {
			keys[i] = fmt.Sprint("customer-", 100_000+i)
		}
		return keys
	}()
)

// newApplication draws from 30 to 1,000 topics. A quarter of the entities have keys, and a third have a
// wildcard subscriber. The n-th most common topic has a weight of 1/n.
func newApplication(seed uint64) *application {
	a := &application{random: rand.New(rand.NewPCG(seed, 0))}
	size := int(30 * math.Pow(1000.0/30, a.random.Float64()))
	for entity := 0; len(a.topics) < size; entity++ {
		a.addEntity(entity, min(2+a.random.IntN(len(verbs)-1), size-len(a.topics)))
	}
	a.random.Shuffle(size, func(i, j int) { a.topics[i], a.topics[j] = a.topics[j], a.topics[i] })
	sum := 0.0
	for rank := range size {
		sum += 1 / float64(rank+1)
		a.weights = append(a.weights, sum)
	}
	return a
}

func (a *application) addEntity(entity, events int) {
	prefix := fmt.Sprintf("%s.entity%d.", services[a.random.IntN(len(services))], entity)
	all := appSubscriber{pattern: prefix + "*", entity: entity, keyed: a.random.IntN(4) == 0}
	wildcards := a.random.IntN(3) / 2
	for _, verb := range verbs[:events] {
		t := appTopic{prefix + verb, entity, all.keyed, 1 + a.random.IntN(5)}
		one := appSubscriber{t.name, []string{t.name}, entity, t.keyed}
		a.topics, all.topics = append(a.topics, t), append(all.topics, t.name)
		a.subscribers = append(a.subscribers, slices.Repeat([]appSubscriber{one}, t.subscribers-wildcards)...)
	}
	if wildcards > 0 {
		a.subscribers = append(a.subscribers, all)
	}
}

// An appMessage is one publish of a script.
type appMessage struct {
	topic *appTopic
	key   string
}

// script draws n messages.
func (a *application) script(n int) []appMessage {
	script := make([]appMessage, n)
	for i := range script {
		script[i].topic = &a.topics[sort.SearchFloat64s(a.weights, a.random.Float64()*a.weights[len(a.weights)-1])]
		if script[i].topic.keyed {
			script[i].key = appKeys[a.random.IntN(len(appKeys))]
		}
	}
	return script
}

// A stamp is the part of every event by which its handler counts and times it.
type stamp struct {
	Publisher, Entity int32
	Sent              time.Duration // zero unless its latency is measured
}

func (t stamp) stamped() stamp { return t }

type event interface{ stamped() stamp }

// The types of event. Entities have them in turn.
type (
	login struct {
		stamp
		User, Address, Agent string
		At                   time.Time
	}
	purchase struct {
		stamp
		ID, Currency string
		At           time.Time
		Lines        []line
	}
	shipment struct {
		stamp
		ID, Carrier string
		At          time.Time
		Parcels     []string
	}
	change struct {
		stamp
		ID, Author string
		At         time.Time
		Fields     map[string]string
	}
)

var (
	noon    = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	parcels = []string{"JD014600003828", "JD014600003829"}
	fields  = map[string]string{"status": "active", "plan": "team", "region": "eu-west"}
)

func newLogin(t stamp) login       { return login{t, "u-48213", "203.0.113.7", "Firefox/140", noon} }
func newPurchase(t stamp) purchase { return purchase{t, "o-2026-48213", "EUR", noon, nested.Lines} }
func newShipment(t stamp) shipment { return shipment{t, "s-2026-48213", "dhl", noon, parcels} }
func newChange(t stamp) change     { return change{t, "c-2026-48213", "u-48213", noon, fields} }
