package rabbitmq

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mq/mq/driver"
)

// The driver's headers.
const (
	headerKey   = "mq-key"
	headerShard = "mq-shard"
	headerDue   = "mq-due"
	// These hold what does not fit its usual place.
	headerTopic       = "mq-topic"
	headerID          = "mq-id"
	headerType        = "mq-type"
	headerContentType = "mq-content-type"
	headerEscaped     = "mq-headers" // names and values in turn

	headerReturn = "mq-return" // ties a returned message to its publish
	headerFence  = "mq-fence"

	headerRef          = "mq-ref"
	headerSubscription = "mq-subscription"
	headerQueue        = "mq-queue"
	headerReason       = "mq-reason"
	headerError        = "mq-error"
	headerAttempts     = "mq-attempts"
	headerAt           = "mq-at"
)

const maxShortString = 255

// isReserved reports whether the driver or the broker reads or writes a header of this name.
func isReserved(name string) bool {
	switch name {
	case "CC", "BCC", "x-death", "x-delivery-count", "x-acquired-count", "x-delay":
		return true
	}
	return strings.HasPrefix(name, "mq-") || strings.HasPrefix(name, "x-first-death-") || strings.HasPrefix(name, "x-last-death-")
}

// An envelope is a message as it is published.
type envelope struct {
	exchange, key string
	mandatory     bool
	amqp.Publishing
}

var shardNames = func() (names [driver.Shards]any) {
	for shard := range names {
		names[shard] = strconv.Itoa(shard)
	}
	return names
}()

func (n namespace) envelope(m *driver.Message) envelope {
	if m.Queue != "" {
		return n.addressed(label(m.Queue), m)
	}
	e := envelope{exchange: n.topics(), key: routingKey(m.Topic), mandatory: m.Mandatory, Publishing: publishing(m)}
	if e.key != m.Topic {
		e.Headers[headerTopic] = m.Topic
	}
	return e
}

// addressed returns an envelope that goes to one group or queue, or else comes back.
func (n namespace) addressed(to string, m *driver.Message) envelope {
	e := envelope{exchange: n.direct(), key: to, mandatory: true, Publishing: publishing(m)}
	e.Headers[headerTopic] = m.Topic
	return e
}

// unrouted is the error of an envelope that the broker has returned.
func (n namespace) unrouted(r *amqp.Return) error {
	if r.Exchange == n.direct() {
		return fmt.Errorf("%w: %q", driver.ErrNoQueue, r.RoutingKey)
	}
	return fmt.Errorf("%w for the topic %q", driver.ErrNoQueue, cmp.Or(text(r.Headers[headerTopic]), r.RoutingKey))
}

func publishing(m *driver.Message) amqp.Publishing {
	headers := amqp.Table{headerShard: shardNames[m.Shard()]}
	if m.Key != "" {
		headers[headerKey] = m.Key
	}
	if !m.Due.IsZero() {
		headers[headerDue] = formatTime(m.Due)
	}
	var escaped []any
	for name, value := range m.Headers {
		if isReserved(name) || len(name) > maxShortString {
			escaped = append(escaped, name, value)
		} else {
			headers[name] = value
		}
	}
	if escaped != nil {
		headers[headerEscaped] = escaped
	}
	property := func(value, fallback string) string {
		if len(value) <= maxShortString {
			return value
		}
		headers[fallback] = value
		return ""
	}
	return amqp.Publishing{
		MessageId: property(m.ID, headerID), Type: property(m.Type, headerType), ContentType: property(m.ContentType, headerContentType),
		Headers: headers, DeliveryMode: amqp.Persistent, Body: m.Body,
	}
}

// message reads a delivery, which any program may have published. It leaves Queue unset.
func message(d *amqp.Delivery) driver.Message {
	m := driver.Message{ID: d.MessageId, Topic: d.RoutingKey, Type: d.Type, ContentType: d.ContentType, Body: d.Body}
	set := func(name, value string) {
		if m.Headers == nil {
			m.Headers = make(map[string]string)
		}
		m.Headers[name] = value
	}
	for name, value := range d.Headers {
		switch name {
		case headerKey:
			m.Key = text(value)
		case headerDue:
			m.Due = parseTime(value)
		case headerTopic:
			m.Topic = text(value)
		case headerID:
			m.ID = text(value)
		case headerType:
			m.Type = text(value)
		case headerContentType:
			m.ContentType = text(value)
		case headerEscaped:
			escaped, _ := value.([]any)
			for pair := range slices.Chunk(escaped[:len(escaped)&^1], 2) {
				set(text(pair[0]), text(pair[1]))
			}
		default:
			if !isReserved(name) {
				set(name, text(value))
			}
		}
	}
	return m
}

func (n namespace) letterEnvelope(l *driver.Letter) envelope {
	e := n.addressed(n.letters(), &l.Message)
	e.Headers[headerRef] = l.Ref
	e.Headers[headerSubscription] = l.Subscription
	e.Headers[headerQueue] = l.Queue
	e.Headers[headerReason] = l.Reason
	e.Headers[headerError] = l.Error
	e.Headers[headerAttempts] = strconv.Itoa(l.Attempts)
	e.Headers[headerAt] = formatTime(l.At)
	return e
}

func letter(d *amqp.Delivery) driver.Letter {
	h := d.Headers
	l := driver.Letter{
		Message: message(d), Ref: text(h[headerRef]), Subscription: text(h[headerSubscription]),
		Reason: text(h[headerReason]), Error: text(h[headerError]), At: parseTime(h[headerAt]),
	}
	l.Queue = text(h[headerQueue])
	l.Attempts, _ = strconv.Atoi(text(h[headerAttempts]))
	return l
}

// text spells a header's value, which other programs may give any type.
func text(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case nil:
		return ""
	case []byte:
		return string(v)
	case time.Time:
		return formatTime(v)
	}
	if spelled, err := json.Marshal(value); err == nil {
		return string(spelled)
	}
	return fmt.Sprint(value)
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// parseTime returns the zero time for what is no time.
func parseTime(value any) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text(value))
	return t
}

// propertyBytes bounds the size of an envelope's properties on the wire.
func (e *envelope) propertyBytes() int {
	const fixed, perField = 64, 6
	size := fixed + len(e.MessageId) + len(e.Type) + len(e.ContentType)
	for name, value := range e.Headers {
		size += perField + len(name)
		if list, ok := value.([]any); ok {
			for _, item := range list {
				size += perField + len(text(item))
			}
		} else {
			size += len(text(value))
		}
	}
	return size
}
