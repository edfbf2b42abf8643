package natsjs

import (
	"slices"

	"github.com/mq/mq/driver"
)

// arrivals are the messages that Receive has not yet returned.
type arrivals struct {
	all   []arrival
	next  int
	bytes int
}

type arrival struct {
	driver.Delivery
	from *partition
	size int // on the wire, with the headers
}

func (a *arrivals) add(from *partition, d *driver.Delivery, size int) {
	a.all = append(a.all, arrival{*d, from, size})
	a.bytes += size
	from.unread++
}

// take removes up to limit messages, or about bulkFetchBytes.
func (a *arrivals) take(limit int) []driver.Delivery {
	taken := make([]driver.Delivery, 0, min(limit, len(a.all)-a.next))
	for bytes := 0; len(taken) < cap(taken) && bytes < bulkFetchBytes; a.next++ {
		first := &a.all[a.next]
		taken, bytes = append(taken, first.Delivery), bytes+first.size
		a.bytes -= first.size
		first.from.unread--
		*first = arrival{}
	}
	if a.next > len(a.all)/2 {
		a.all, a.next = slices.Delete(a.all, 0, a.next), 0
	}
	return taken
}
