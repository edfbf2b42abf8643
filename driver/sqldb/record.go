package sqldb

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/mq/mq/driver"
)

var errDamaged = errors.New("the stored value is damaged")

// appendTexts appends their count, and then each text after its length. The numbers are uvarints.
func appendTexts(b []byte, texts []string) []byte {
	b = binary.AppendUvarint(b, uint64(len(texts)))
	for _, text := range texts {
		b = append(binary.AppendUvarint(b, uint64(len(text))), text...)
	}
	return b
}

// cutTexts undoes appendTexts, into texts, and returns what follows.
func cutTexts(texts []string, b []byte) (_ []string, rest []byte, err error) {
	count, n := binary.Uvarint(b)
	if n <= 0 {
		return nil, nil, errDamaged
	}
	for b = b[n:]; count > 0; count-- {
		size, n := binary.Uvarint(b)
		if n <= 0 || size > uint64(len(b)-n) {
			return nil, nil, errDamaged
		}
		end := n + int(size)
		texts, b = append(texts, string(b[n:end])), b[end:]
	}
	return texts, b, nil
}

// properties is how many texts of a record come before the headers.
const properties = 6

// encodeRecord returns a message's properties and headers as texts, followed by its body.
func encodeRecord(m *driver.Message) []byte {
	texts := append(make([]string, 0, 16), m.ID, m.Topic, m.Key, m.Type, m.ContentType, m.Queue)
	if len(m.Headers) > 0 {
		for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
			texts = append(texts, name, m.Headers[name])
		}
	}
	return append(appendTexts(make([]byte, 0, m.Size()+2*len(texts)), texts), m.Body...)
}

// decodeRecord returns a message whose body is part of record.
func decodeRecord(record []byte) (driver.Message, error) {
	t, body, err := cutTexts(make([]string, 0, 16), record)
	if err != nil || len(t) < properties || len(t)%2 != 0 {
		return driver.Message{}, errDamaged
	}
	m := driver.Message{ID: t[0], Topic: t[1], Key: t[2], Type: t[3], ContentType: t[4], Queue: t[5], Body: body}
	if t = t[properties:]; len(t) > 0 {
		m.Headers = make(map[string]string, len(t)/2)
	}
	for ; len(t) > 0; t = t[2:] {
		m.Headers[t[0]] = t[1]
	}
	return m, nil
}

// blob returns text as a parameter that keeps any bytes, and is never NULL.
func blob(text string) []byte { return append([]byte{}, text...) }
