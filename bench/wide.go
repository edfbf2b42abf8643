package bench

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/mq/mq"
)

// WideRows returns the wide table: each feature, and inputs of other shapes and sizes. In every row
// but those of the codecs, mq is to take half the time of the fastest peer. A baseline named like
// "cskr+timers" is a peer that lacks the feature, with what its users would add; one named
// "cskr-bare" goes without it.
func WideRows() []Row {
	return slices.Concat(featureRows(), valueRows(), trafficRows(), crowdRows())
}

func featureRows() []Row {
	one := toSubscribers(1)
	bare := Contender{"cskr-bare", one(openCskr)}
	halfWanted := onTopics(topic, "orders.us.paid")
	return []Row{
		wideRow("reflected-context", one(openContext), quickPeers(one)...).beside(floor(contextCall)).heldTo(noTarget),
		wideRow("reflected-pointer", fanOut(openReflected, new(flat), 1), quickPeers(one)...),
		wideRow("reflected-message", one(openMessages), quickPeers(one)...),
		wideRow("topic-to-reflected", one(openTopicToReflected), quickPeers(one)...),
		wideRow("shared-values", fanOut(typedWith[invoice](mq.WithSharedValues()), nested, 1), Contender{"cskr", fanOut(openCskr, nested, 1)}),
		wideRow("pull-100", one(pulling(batchSize)), quickPeers(one)...),
		wideRow("pull-1", one(pulling(1)), quickPeers(one)...).heldTo(timeRatio(1)),
		wideRow("batches-100", batched, quickPeers(one)...),
		wideRow("headers", one(headers.open), Contender{"nats", one(openNATSHeaders)}),
		wideRow("message-key", selfKeyed, Contender{"cskr+shards", shardedCskr(evenly)}),
		wideRow("conversion", one(openConverting), Contender{"nats", one(natsIn[order](namedMsgpack))}),
		codecRow("msgpack", flat, mq.Msgpack, bareMsgpack),
		codecRow("msgpack-nested", nested, mq.Msgpack, bareMsgpack),
		codecRow("json", flat, mq.JSON, bareJSON),
		codecRow("json-nested", nested, mq.JSON, bareJSON),
		wideRow("retries", one(retries.open), Contender{"watermill", one(openWatermillRetries)}),
		wideRow("dead-letters", one(openRejecting), Contender{"watermill", one(openWatermillPoison)}),
		wideRow("delays", one(delays.open), Contender{"cskr+timers", one(openCskrDelays)}),
		wideRow("filter", halfWanted(openFiltering), Contender{"cskr-by-topic", halfWanted(openCskr)}),
		wideRow("middleware", one(typedWith[order](mq.WithMiddleware(passOn))), bare),
		wideRow("publish-middleware", one(typedWith[order](mq.WithPublishMiddleware(passOn))), bare),
		wideRow("observer", one(openObserved), bare),
		wideRow("timeout", one(timeouts.open),
			Contender{"cskr+context", one(openCskrTimeouts)}, Contender{"watermill", one(openWatermillTimeouts)}),
	}
}

func valueRows() []Row {
	return []Row{
		immutableRow("shape-strings", newcomer),
		immutableRow("shape-512B", reading{Sensor: 7}),
		mutableRow("shape-1000-lines", slices.Repeat(nested.Lines[:1], 1000)),
		mutableRow("shape-document", document),
		mutableRow("shape-tree", *newTree(6)),
		bytesRow("16B", 16),
		bytesRow("256B", 256),
		bytesRow("64KiB", 64<<10),
		bytesRow("4MiB", 4<<20),
	}
}

func trafficRows() []Row {
	eitherType := Contender{"cskr", mixed(openCskr)}
	return []Row{
		trafficRow("words-1", openTyped, onTopics("orders")),
		trafficRow("words-12", openTyped, onTopics("acme.prod.eu.west.shop.web.v2.orders.retail.card.visa.paid")),
		wideRow("fresh-ids", freshIDs(openTyped), wildcardPeers(freshIDs)...),
		wideRow("skewed-keys", keyed(skewed, 1, mq.WithConcurrency(workers)), Contender{"cskr+shards", shardedCskr(skewed)}),
		trafficRow("idle-burst-100", openResting, fromIdle(100)),
		trafficRow("idle-round-trip", openResting, fromIdle(1)).beside(floor(fromIdle(1)(openGoroutines))).heldTo(noTarget),
		wideRow("busy-process", besideComputation(fanOut(openTyped, flat, 1)), Contender{"cskr", besideComputation(fanOut(openCskr, flat, 1))}),
		wideRow("two-types", sorted, eitherType),
		wideRow("two-types-any", mixed(openReflected), eitherType),
	}
}

// crowdRows come last, the largest at the end, for go test: the runtime keeps a record of every
// goroutine that a peer has had, and each later collection visits them all.
func crowdRows() []Row {
	return []Row{
		crowdRow("topics", 1, topicEach),
		crowdRow("topics", 100, topicEach),
		crowdRow("topics", 1000, topicEach),
		crowdRow("fan-out", 1000, toSubscribers),
		crowdRow("fan-out", 10_000, toSubscribers),
		crowdRow("topics", 10_000, topicEach),
		crowdRow("topics", 100_000, topicEach),
	}
}

func wideRow(name string, subject Workload, baselines ...Contender) Row {
	return Row{Name: name, Subject: Contender{"mq", subject}, Baselines: baselines, Targets: timeRatio(0.5)}
}

// quickPeers leaves out EventBus and Watermill, which the first table shows to be slower.
func quickPeers(work traffic) []Contender {
	return []Contender{{"cskr", work(openCskr)}, {"nats", work(openNATS)}}
}

func trafficRow(name string, open opener[order], work traffic) Row {
	return wideRow(name, work(open), quickPeers(work)...)
}

// crowdRow leaves out NATS too, which is several times slower than cskr here and takes seconds to set up.
func crowdRow(name string, subscriptions int, to func(subscriptions int) traffic) Row {
	work := to(subscriptions)
	return wideRow(fmt.Sprint(name, "-", subscriptions), work(openTyped), Contender{"cskr", work(cskrFor(subscriptions))})
}

// immutableRow is for a value that a peer can hand over as it is.
func immutableRow[T any](name string, v T) Row {
	return wideRow(name, fanOut(openTyped, v, 1), Contender{"cskr", fanOut(openCskr, v, 1)})
}

// mutableRow is for a value that has to be copied or encoded.
func mutableRow[T any](name string, v T) Row {
	return payloadRow(name, v, 0.5).beside(nil)
}

func bytesRow(name string, size int) Row {
	v := bytes.Repeat([]byte{'x'}, size)
	return mutableRow("bytes-"+name, v).beside(floor(twoClones(v)))
}
