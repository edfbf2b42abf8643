package bench

import (
	"fmt"

	"github.com/mq/mq"
)

// crowd is how many other subscriptions there are in the rows about coming and going.
const crowd = 50_000

// Rows returns the first table: the common ways to use the bus, and how it grows.
func Rows() []Row {
	return []Row{
		typedRow(1, 1.0),
		typedRow(10, 0.33),
		typedRow(100, 0.25),
		{
			Name:      "reflected",
			Subject:   Contender{"mq", fanOut(openReflected, flat, 1)},
			Baselines: libraries(1),
			Others:    floor(plainCall),
			Targets:   timeRatio(0.5),
		},
		payloadRow("nested", nested, 0.33),
		payloadRow("bytes-1KiB", kibibyte, 0.5),
		{
			Name:      "wildcards",
			Subject:   Contender{"mq", scattered(openReflected)},
			Baselines: wildcardPeers(scattered),
			Others:    []Contender{{"mq-typed", scattered(openTyped)}},
			Targets:   timeRatio(0.25),
		},
		{
			Name:      "keys",
			Subject:   Contender{"mq", keyed(evenly, 1, mq.WithConcurrency(workers))},
			Baselines: []Contender{{"channels", shardedChannels}},
			Targets:   timeRatio(1.0),
		},
		{
			Name:      "two-publishers",
			Subject:   Contender{"mq", unrelated(openTyped, 2)},
			Baselines: []Contender{{"one-publisher", unrelated(openTyped, 1)}},
			Targets:   []Target{{Metric: Time, Most: 1.0, Parallel: true}},
		},
		{
			Name:      "round-trip",
			Subject:   Contender{"mq", roundTrip(openTyped)},
			Baselines: []Contender{{"channels", roundTrip(openChannels)}},
			Others:    []Contender{{"cskr", roundTrip(openCskr)}, {"nats", roundTrip(openNATS)}},
			Targets:   timeRatio(2.0),
		},
		matchRow(1000),
		matchRow(100_000),
		{
			Name:      "subscribe",
			Subject:   Contender{"mq", comeAndGo(mqRegistry, crowd)},
			Baselines: []Contender{{"nats", comeAndGo(natsRegistry, crowd)}},
			Targets:   []Target{{Metric: Time, Most: 0.5}, {Metric: Memory, Most: 1024, Absolute: true}},
		},

		{
			Name:      "million-keys",
			Subject:   Contender{"mq", growth(keysInTurn, 1_000_000)},
			Baselines: []Contender{{"a-tenth", growth(keysInTurn, 100_000)}},
			Targets:   []Target{{Metric: Memory, Most: 1_000_000, Absolute: true}}, // a byte a key
		},
		tenfoldRow("backlog", 6_000, heldBack(publishUnkeyed)),
		tenfoldRow("keys", 6_000, heldBack(publishKeyed, mq.WithConcurrency(workers))),
		tenfoldRow("retries", 6_000, waitingRetries),
		tenfoldRow("blocked", 1_000, blockedHandlers),
		tenfoldRow("pullers", 1_000, idlePullers),
		{
			Name:      "failing-keys",
			Subject:   Contender{"mq", failingKeys(1)},
			Baselines: []Contender{{"none-failing", failingKeys(0)}},
			Targets:   timeRatio(1.2),
		},

		slowRow(1),
		slowRow(20),
		slowRow(160),
		slowRow(1280),
		{
			Name:      "batches",
			Subject:   Contender{"mq", batched},
			Baselines: []Contender{{"singles", fanOut(openTyped, flat, 1)}},
			Others:    floor(freshSlices),
			Targets:   noTarget,
		},
		{
			Name:      "pull",
			Subject:   Contender{"mq", fanOut(pulling(batchSize), flat, 1)},
			Baselines: []Contender{{"handler", fanOut(openTyped, flat, 1)}},
			Targets:   timeRatio(2.0),
		},
		{
			Name:      "group",
			Subject:   Contender{"mq", keyed(evenly, workers, mq.WithGroup("workers"))},
			Baselines: []Contender{{"concurrency", keyed(evenly, 1, mq.WithConcurrency(workers))}},
			Targets:   timeRatio(1.2),
		},
		{
			Name:      "churn",
			Subject:   Contender{"mq", fanOut(openCrowded(crowd, true), flat, 1)},
			Baselines: []Contender{{"no-churn", fanOut(openCrowded(crowd, false), flat, 1)}},
			Targets:   []Target{{Metric: Time, Most: 2.0, Parallel: true}}, // On one core the churn takes half the time, whatever the bus does.
		},
	}
}

// noAllocation leaves room only for a backlog that takes memory as it first fills.
var noAllocation = Target{Metric: Allocs, Most: 0.05, Absolute: true}

// noTarget is for a row whose floor alone is over what its like are held to.
var noTarget = timeRatio(0)

func timeRatio(most float64) []Target { return []Target{{Metric: Time, Most: most}} }

func libraries(subscribers int) []Contender {
	return []Contender{
		{"cskr", fanOut(openCskr, flat, subscribers)},
		{"eventbus", fanOut(openEventBus, flat, subscribers)},
		{"nats", fanOut(openNATS, flat, subscribers)},
		{"watermill", fanOut(openWatermill, flat, subscribers)},
	}
}

// wildcardPeers runs a workload on the one peer that has wildcards.
func wildcardPeers(work func(opener[order]) Workload) []Contender {
	return []Contender{
		{"nats", work(openNATS)},
		{"nats-tuned", work(tunedNATS[order](natsTuning{paced: true, uncached: true}))},
	}
}

func typedRow(subscribers int, most float64) Row {
	return Row{
		Name:      fmt.Sprint("typed-", subscribers),
		Subject:   Contender{"mq", fanOut(openTyped, flat, subscribers)},
		Baselines: []Contender{{"channels", fanOut(openChannels, flat, subscribers)}},
		Others:    libraries(subscribers),
		Targets:   append(timeRatio(most), noAllocation),
	}
}

// payloadRow leaves out the peers that would share v's memory with their subscribers.
func payloadRow[T any](name string, v T, most float64) Row {
	return Row{
		Name:    name,
		Subject: Contender{"mq", fanOut(openTyped, v, 1)},
		Baselines: []Contender{
			{"nats", fanOut(openNATS, v, 1)},
			{"nats-tuned", fanOut(tunedNATS[T](natsTuning{paced: true}), v, 1)},
		},
		Others:  []Contender{{"mq-reflected", fanOut(openReflected, v, 1)}},
		Targets: timeRatio(most),
	}
}

func matchRow(patterns int) Row {
	return Row{
		Name:      fmt.Sprint("match-", patterns),
		Subject:   Contender{"mq", match(trieIndex, patterns)},
		Baselines: []Contender{{"gsl", match(gslIndex, patterns)}},
		Targets:   append(timeRatio(0.5), Target{Metric: Memory, Most: 1.0 / 3}),
	}
}

// tenfoldRow allows ten times the work twelve times the cost. Both sizes fit a default backlog.
func tenfoldRow(name string, tenth int, p buildup) Row {
	return Row{
		Name:      "tenfold-" + name,
		Subject:   Contender{"mq", growth(p, 10*tenth)},
		Baselines: []Contender{{"a-tenth", growth(p, tenth)}},
		Targets:   append(timeRatio(12), Target{Metric: Memory, Most: 12}),
	}
}

func slowRow(concurrency int) Row {
	return Row{
		Name:      fmt.Sprint("sleepers-", concurrency),
		Subject:   Contender{"mq", slowWorkOnBus(concurrency)},
		Baselines: []Contender{{"goroutines", slowWorkOnGoroutines(concurrency)}},
		Targets:   timeRatio(1 / 0.9),
	}
}
