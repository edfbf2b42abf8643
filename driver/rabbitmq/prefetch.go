package rabbitmq

const (
	// firstPrefetch is small because nothing is known yet of the size of the messages. Each later one
	// is at most prefetchGrowth times the one before, so a few small messages let no large backlog in.
	firstPrefetch  = 2
	prefetchGrowth = 32
	maxPrefetch    = 1<<16 - 1
	// sweepPrefetch is for reading all that a queue has, or has taken back.
	sweepPrefetch = 2048

	// prefetchBytes is about the most that a prefetch stands for, in all partitions together.
	prefetchBytes = 16 << 20
	// One of many partitions may be the only busy one, so its prefetch has a floor.
	minPartitionPrefetch = 16
	minPartitionBytes    = 1 << 20

	// averageSpan is about how many of the latest messages make up a sizeAverage's mean.
	averageSpan = 256
)

// A sizeAverage turns a number of bytes into one of messages, which is all that the broker counts.
type sizeAverage struct {
	bytes   int
	samples int
	mean    float64
}

func (g *sizeAverage) record(size int) {
	g.samples = min(g.samples+1, averageSpan)
	g.mean += (float64(size) - g.mean) / float64(g.samples)
}

// fits returns how many messages like the latest make up the sizeAverage's bytes.
func (g *sizeAverage) fits() int { return max(1, g.bytes/int(g.mean+1)) }
