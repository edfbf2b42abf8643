package mqdebug

import (
	"context"
	"reflect"
	"time"

	"github.com/mq/mq/internal/guard"
	"github.com/mq/mq/internal/letters"
)

const (
	maxHeaders    = 32      // shown of one letter
	maxLetterScan = 1 << 17 // bounds how long a search in memory holds the lock of the store
)

type lettersView struct {
	Letters []letter `json:"letters"`
	More    bool     `json:"more"`
}

type letter struct {
	Ref          string    `json:"ref"`
	Subscription string    `json:"subscription"`
	ID           string    `json:"id"`
	Topic        string    `json:"topic"`
	Key          string    `json:"key"`
	Type         string    `json:"type"`
	Reason       string    `json:"reason"`
	Error        string    `json:"error"`
	Attempts     int       `json:"attempts"`
	At           time.Time `json:"at"`
	KeyFailed    bool      `json:"key_failed"`

	// Only under WithValues:
	Value   string            `json:"value,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Stack   string            `json:"stack,omitempty"`
}

func (h *handler) letters(ctx context.Context, subscription string) (*lettersView, error) {
	stored, err := h.core.ListDeadLetters(ctx, subscription, pageSize+1, maxLetterScan)
	if err != nil {
		return nil, err
	}
	view := &lettersView{Letters: []letter{}, More: len(stored) > pageSize}
	for _, s := range first(stored, pageSize) {
		l := s.Head()
		shown := letter{
			Ref: label(s.Ref()), Subscription: label(l.Subscription), ID: label(l.ID()), Topic: label(l.Topic), Key: label(l.Key),
			Type: label(l.Type()), Reason: label(l.Reason), Error: errorText(l.Err), Attempts: l.Attempt, At: l.At.UTC(),
			KeyFailed: s.Resumer() != nil,
		}
		if h.values {
			shown.addContents(&l, s.Peek())
		}
		view.Letters = append(view.Letters, shown)
	}
	return view, nil
}

func (shown *letter) addContents(l *letters.Letter, value reflect.Value) {
	shown.Value, shown.Headers = valueText(value), make(map[string]string)
	for name, value := range l.Headers() {
		if len(shown.Headers) == maxHeaders {
			break
		}
		shown.Headers[label(name)] = label(value)
	}
	// The bus does not wrap a panic, and unwrapping would run users' code.
	if p := guard.Of(l.Err); p != nil {
		shown.Stack = clip(string(first(p.Stack, 2*maxValue)), maxValue)
	}
}
