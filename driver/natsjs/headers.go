package natsjs

import (
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mq/mq/driver"
)

const (
	headerID          = "Mq-Id"
	headerKey         = "Mq-Key"
	headerType        = "Mq-Type"
	headerDue         = "Mq-Due"
	headerContentType = "Content-Type"
)

// reserved reports whether a header's name means something to us, the server or its clients.
func reserved(name string) bool {
	prefix, _, hyphenated := strings.Cut(name, "-")
	return hyphenated && (strings.EqualFold(prefix, "Mq") || strings.EqualFold(prefix, "Nats")) ||
		strings.EqualFold(name, headerContentType) || strings.EqualFold(name, "Status") || strings.EqualFold(name, "Description")
}

// headerOf returns the header for all of m but its topic, queue and body.
func headerOf(m *driver.Message) nats.Header {
	h := make(nats.Header, 4+len(m.Headers))
	values := make([]string, 0, 4+len(m.Headers)) // one array for all
	set := func(name, value string) {
		values = append(values, inHeaderValue.escape(value))
		h[name] = values[len(values)-1 : len(values) : len(values)]
	}
	for _, own := range [...]struct{ name, value string }{
		{headerID, m.ID}, {headerKey, m.Key}, {headerType, m.Type}, {headerContentType, m.ContentType}, {headerDue, formatTime(m.Due)},
	} {
		if own.value != "" {
			set(own.name, own.value)
		}
	}
	for name, value := range m.Headers {
		if name = inHeaderName.escapeName(name); reserved(name) {
			name = string(appendEscaped(nil, name[0])) + name[1:]
		}
		set(name, value)
	}
	return h
}

// messageOf is the inverse of headerOf. It takes whatever another program may have sent.
func messageOf(h nats.Header, body []byte) driver.Message {
	m := driver.Message{Body: body}
	for name, values := range h {
		value := unescape(strings.Join(values, ", "))
		switch {
		case strings.EqualFold(name, headerID):
			m.ID = value
		case strings.EqualFold(name, headerKey):
			m.Key = value
		case strings.EqualFold(name, headerType):
			m.Type = value
		case strings.EqualFold(name, headerContentType):
			m.ContentType = value
		case strings.EqualFold(name, headerDue):
			m.Due = parseTime(value)
		case !reserved(name):
			if m.Headers == nil {
				m.Headers = make(map[string]string)
			}
			m.Headers[unescapeName(name)] = value
		}
	}
	if m.ID == "" {
		m.ID = h.Get(nats.MsgIdHdr)
	}
	return m
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// parseTime returns the zero time for text that it cannot read.
func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text)
	return t
}

// maxHeader is the server's limit on the header of a stored message.
const maxHeader = 1<<16 - 1

func headerSize(h nats.Header) int {
	size := len("NATS/1.0\r\n\r\n")
	for name, values := range h {
		for _, value := range values {
			size += len(name) + len(value) + len(": \r\n")
		}
	}
	return size
}
