package letters

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/message"
	"github.com/mq/mq/internal/msgtype"
)

// letterJSON is the stored form of a dead letter. Fields may be added, but none may change.
type letterJSON struct {
	ID           exactText      `json:"id"`
	Topic        exactText      `json:"topic"`
	Key          exactText      `json:"key,omitempty"`
	Type         exactText      `json:"type,omitempty"`
	Headers      [][2]exactText `json:"headers,omitempty"`
	Attempt      int            `json:"attempt"`
	Subscription exactText      `json:"subscription"`
	Reason       string         `json:"reason"`
	Error        *exactText     `json:"error,omitempty"`
	At           time.Time      `json:"at"`
	Due          time.Time      `json:"due,omitzero"`
	ContentType  string         `json:"content_type"`
	Body         *[]byte        `json:"body"`
	Queue        exactText      `json:"queue,omitempty"`
	Ref          string         `json:"ref,omitempty"`
}

// MarshalJSON writes the letter with its value encoded as for a broker. It fails where a broker
// would refuse the value.
func (l *Letter) MarshalJSON() ([]byte, error) {
	encoded, exact := l.ExactBody()
	if !exact {
		if l.Value == nil {
			return nil, msgtype.ErrNil
		}
		var err error
		if encoded, err = body.Encode(body.Msgpack, l.Value); err != nil {
			return nil, err
		}
	}
	j := letterJSON{
		ID: exactText(l.ID()), Topic: exactText(l.Topic), Key: exactText(l.Key), Type: exactText(l.Type()),
		Attempt: l.Attempt, Subscription: exactText(l.Subscription), Reason: l.Reason, At: l.At, Due: l.Due,
		ContentType: encoded.ContentType, Body: new(append([]byte{}, encoded.Data...)),
	}
	if ref := l.Ref(); ref != nil {
		j.Queue, j.Ref = exactText(ref.Queue), ref.ID
	}
	for name, value := range l.Headers() {
		j.Headers = append(j.Headers, [2]exactText{exactText(name), exactText(value)})
	}
	if l.Err != nil {
		j.Error = new(exactText(fmt.Sprint(l.Err)))
	}
	return json.Marshal(j)
}

// UnmarshalJSON reads what MarshalJSON wrote. Err keeps only its text.
func (l *Letter) UnmarshalJSON(data []byte) error {
	var j letterJSON
	if err := json.Unmarshal(data, &j); err != nil {
		return fmt.Errorf("mq: dead letter: %w", err)
	}
	if j.Body == nil {
		return errors.New(`mq: dead letter: it has no "body"`)
	}
	headers := make(map[string]string, len(j.Headers))
	for _, h := range j.Headers {
		headers[string(h[0])] = string(h[1])
	}
	*l = Letter{Subscription: string(j.Subscription), Reason: j.Reason, At: j.At, Due: j.Due}
	var ref *StoreRef
	if j.Queue != "" || j.Ref != "" {
		ref = NewStoreRef(string(j.Queue), j.Ref, false) // The store may be another, or have let it go.
	}
	l.Meta = message.Restore(string(j.ID), string(j.Topic), string(j.Key), string(j.Type), headers)
	l.Attempt = j.Attempt
	l.Decode(body.Received(*j.Body, j.ContentType, nil), nil, ref)
	if j.Error != nil {
		l.Err = errors.New(string(*j.Error))
	}
	return nil
}

// exactText is a JSON string or, since those cannot hold all bytes, {"base64": "…"}.
type exactText string

type rawText struct {
	Base64 []byte `json:"base64"`
}

func (t exactText) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return json.Marshal(string(t))
	}
	return json.Marshal(rawText{[]byte(t)})
}

func (t *exactText) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(t))
	}
	var raw rawText
	err := json.Unmarshal(data, &raw)
	*t = exactText(raw.Base64)
	return err
}
