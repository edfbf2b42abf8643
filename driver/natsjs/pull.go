package natsjs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mq/mq/driver"
)

// The server drops a client for which 64 MiB are waiting. So a long poll, of which a link has one for
// each partition, allows few bytes. A partition that has more is read in bulk fetches, which end
// promptly and take turns.
const (
	longPollBytes     = 512 << 10 // for all of a queue's partitions
	minLongPollBytes  = 64 << 10  // for one of them
	bulkFetchBytes    = 4 << 20
	maxBulkFetchBytes = 32 << 20 // for a link
	// bulkFetchWait ends the turn of a bulk fetch that the server holds back, as at a consumer's max_ack_pending.
	bulkFetchWait = 250 * time.Millisecond
)

// awaitBulkFetch returns how many bytes a bulk fetch may ask for, once it is its turn.
func (l *link) awaitBulkFetch(ctx context.Context) (bytes int, done func(), err error) {
	bytes = max(bulkFetchBytes, l.maxPayload+8<<10) // the subjects count too
	weight := int64(min(bytes, maxBulkFetchBytes))
	return bytes, func() { l.bulkFetching.Release(weight) }, l.bulkFetching.Acquire(ctx, weight)
}

// A puller asks a JetStream consumer for messages, one request at a time. The client's own iterators
// cannot be paused, and hide the losses that a partition's owner has to know of.
type puller struct {
	link    *link
	subject string
	inbox   string // the replies to request N come to inbox.N

	requests        int
	reply           string // of the open request; "" if there is none
	messages, bytes int    // that it may still bring
	overdue         time.Time
	ended           chan struct{} // holds a value once it has
	behind          bool          // a request has run out of bytes, and none since of messages to send

	// The consumer's limits on a request, or 0. They are learnt from its refusals, since an operator
	// can change them at any time.
	maxMessages, maxBytes int
	maxWait               time.Duration
	starved               bool // a request with the most bytes allowed was too small for the next message
}

func (l *link) newPuller(consumer string) puller {
	return puller{link: l, subject: pullSubject(l.ns.messageStream(), consumer), inbox: l.conn.NewInbox() + "."}
}

func pullSubject(stream, consumer string) string {
	return jetstream.DefaultAPIPrefix + "CONSUMER.MSG.NEXT." + stream + "." + consumer
}

// keepAlive counts as use of a consumer, although no message is small enough to satisfy its request.
func (l *link) keepAlive(stream, consumer string) error {
	return l.send(&nats.Msg{Subject: pullSubject(stream, consumer), Reply: l.replies.inbox + "-", Data: []byte(`{"batch":1,"max_bytes":1,"no_wait":true}`)})
}

// atMost applies a limit, unless that is 0.
func atMost[N int | time.Duration](n, limit N) N { return min(n, cmp.Or(limit, n)) }

// open reports whether a request is under way. One can vanish, when a cluster changes leaders.
func (p *puller) open(now time.Time) bool { return p.reply != "" && now.Before(p.overdue) }

// request stays open for up to wait. A prompt one ends as soon as it has brought what there is.
func (p *puller) request(messages, bytes int, wait time.Duration, prompt bool) error {
	messages, bytes, wait = atMost(messages, p.maxMessages), atMost(bytes, p.maxBytes), atMost(wait, p.maxWait)
	p.requests++
	p.reply, p.messages, p.bytes = p.inbox+strconv.Itoa(p.requests), messages, bytes
	if p.starved { // one message of any size
		messages, bytes, p.messages, p.starved = 1, 0, 1, false
	}
	p.overdue, p.ended = time.Now().Add(wait+p.link.lease), make(chan struct{}, 1)
	body := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d,"no_wait":%t}`, messages, bytes, wait, prompt)
	return p.link.send(&nats.Msg{Subject: p.subject, Reply: p.reply, Data: body})
}

func (p *puller) end() {
	p.reply = ""
	signal(p.ended)
}

var errUnserved = errors.New("no server serves the request for messages")

// count charges a reply against the open request, and reports whether it is a message or a status.
func (p *puller) count(reply *nats.Msg) (isMessage bool, err error) {
	if reply.Reply != "" {
		p.messages, p.bytes = p.messages-1, p.bytes-reply.Size()
		if p.messages <= 0 || p.bytes <= 0 {
			p.end()
		}
		return true, nil
	}
	if reply.Subject != p.reply {
		return false, nil
	}
	p.end()
	switch status, text := reply.Header.Get("Status"), reply.Header.Get("Description"); {
	case text == "Message Size Exceeds MaxBytes":
		p.behind, p.starved = true, p.maxBytes > 0 && p.bytes == p.maxBytes
	case status == "404" || status == "408":
		p.behind = false
	case text == "Batch Completed" || text == "Leadership Change" || p.learnLimit(text):
	case status == "503" || text == "Server Shutdown":
		return false, fmt.Errorf("%w: %s %s", errUnserved, status, text)
	case status == "400" || text == "Consumer is push based":
		return false, fmt.Errorf("%w a request for messages: %s %s", driver.ErrRefused, status, text)
	default:
		return false, fmt.Errorf("the server ended a request for messages: %s %s", status, text)
	}
	return false, nil
}

// learnLimit reports whether a status names a limit, which the next request then keeps to.
func (p *puller) learnLimit(text string) bool {
	var err error
	switch limit, value, _ := strings.Cut(text, " of "); limit {
	case "Exceeded MaxRequestBatch":
		p.maxMessages, err = strconv.Atoi(value)
	case "Exceeded MaxRequestMaxBytes":
		p.maxBytes, err = strconv.Atoi(value)
	case "Exceeded MaxRequestExpires":
		p.maxWait, err = time.ParseDuration(value)
	default:
		return false
	}
	return err == nil
}

// A position is a delivery's place in the stream, and among its consumer's deliveries.
type position struct{ stream, delivery uint64 }

// positionOf reads the subject for a delivery's acknowledgement, which has one of two forms:
//
//	$JS.ACK.stream.consumer.count.STREAM.DELIVERY.time.pending
//	$JS.ACK.domain.account.stream.consumer.count.STREAM.DELIVERY.time.pending[.more]
func positionOf(ack string) (position, error) {
	skip := 5
	if strings.Count(ack, ".") > 8 {
		skip = 7
	}
	rest := ack
	for range skip {
		_, rest, _ = strings.Cut(rest, ".")
	}
	var numbers [2]uint64
	for i := range numbers {
		var text string
		var err error
		text, rest, _ = strings.Cut(rest, ".")
		if numbers[i], err = strconv.ParseUint(text, 10, 64); err != nil {
			return position{}, fmt.Errorf("a delivery has the reply subject %q, which is not JetStream's", ack)
		}
	}
	return position{numbers[0], numbers[1]}, nil
}
