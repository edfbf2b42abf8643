package mq

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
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
	Reason       Reason         `json:"reason"`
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
func (l DeadLetter) MarshalJSON() ([]byte, error) {
	body, exact := l.exactBody()
	if !exact {
		if l.Value == nil {
			return nil, errNilValue
		}
		var err error
		if body, err = encode(Msgpack, l.Value); err != nil {
			return nil, err
		}
	}
	j := letterJSON{
		ID: exactText(l.ID()), Topic: exactText(l.Topic), Key: exactText(l.Key), Type: exactText(l.Type()),
		Attempt: l.Attempt, Subscription: exactText(l.Subscription), Reason: l.Reason, At: l.At, Due: l.Due,
		ContentType: body.contentType, Body: new(append([]byte{}, body.body...)),
	}
	if f := l.filing(); f != nil {
		j.Queue, j.Ref = exactText(f.queue), f.ref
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
func (l *DeadLetter) UnmarshalJSON(data []byte) error {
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
	*l = DeadLetter{Subscription: string(j.Subscription), Reason: j.Reason, At: j.At, Due: j.Due}
	if j.Queue != "" || j.Ref != "" {
		l.body = &letterBody{filed: newFiling(string(j.Queue), j.Ref, false)} // the store may be another, or have let it go
	}
	l.Meta = restoreMeta(string(j.ID), string(j.Topic), string(j.Key), string(j.Type), headers)
	l.Attempt = j.Attempt
	l.read(received(*j.Body, j.ContentType, nil), nil)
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
