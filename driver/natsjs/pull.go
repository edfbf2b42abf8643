package natsjs

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// pullBytes is about the most that a queue asks for at once. The server drops a client for which
// 64 MiB are waiting.
const pullBytes = 4 << 20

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
	brought         bool // it has brought a message
	oversized       bool // the next message is larger than the last request allowed
}

func (l *link) newPuller(consumer string) puller {
	return puller{link: l, subject: l.pullSubject(consumer), inbox: l.conn.NewInbox() + "."}
}

func (l *link) pullSubject(consumer string) string {
	return jetstream.DefaultAPIPrefix + "CONSUMER.MSG.NEXT." + l.ns.messageStream() + "." + consumer
}

// open reports whether a request is under way. One can vanish, when a cluster changes leaders.
func (p *puller) open(now time.Time) bool { return p.reply != "" && now.Before(p.overdue) }

func (p *puller) request(messages, bytes int, wait time.Duration) error {
	if p.oversized {
		bytes = max(bytes, p.link.maxPayload+8<<10) // the subjects count too
	}
	p.requests++
	p.reply, p.messages, p.bytes = p.inbox+strconv.Itoa(p.requests), messages, bytes
	p.overdue, p.brought, p.oversized = time.Now().Add(wait+p.link.lease), false, false
	body := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, messages, bytes, wait)
	return p.link.send(&nats.Msg{Subject: p.subject, Reply: p.reply, Data: body})
}

// count books a reply against the open request, and reports whether it is a message or a status.
func (p *puller) count(reply *nats.Msg) (isMessage bool, err error) {
	if reply.Reply != "" {
		p.messages, p.bytes, p.brought = p.messages-1, p.bytes-reply.Size(), true
		if p.messages <= 0 || p.bytes <= 0 {
			p.reply = ""
		}
		return true, nil
	}
	if reply.Subject != p.reply {
		return false, nil
	}
	p.reply = ""
	switch status, text := reply.Header.Get("Status"), reply.Header.Get("Description"); {
	case text == "Message Size Exceeds MaxBytes":
		p.oversized = !p.brought
	case status != "408" && text != "Batch Completed" && text != "Leadership Change":
		return false, fmt.Errorf("the server ended a request for messages: %s %s", status, text)
	}
	return false, nil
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
