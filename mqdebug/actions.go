package mqdebug

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/bus"
	"github.com/mq/mq/internal/letters"
)

// outcome says to how many letters or subscriptions an action was applied.
type outcome struct {
	Done int `json:"done"`
}

func (h *handler) act(ctx context.Context, query url.Values) (outcome, error) {
	subscription := h.chosen(query)
	var apply func([]bus.StoredLetter) error
	switch action := query.Get("action"); action {
	case "pause", "resume":
		if !h.core.SetPaused(subscription, action == "pause") {
			return outcome{}, refuse(http.StatusNotFound, "no subscription %.255q has a member in this process", subscription)
		}
		return outcome{1}, nil
	case "redrive":
		apply = func(stored []bus.StoredLetter) error { return h.redrive(ctx, stored) }
	case "discard":
		apply = func(stored []bus.StoredLetter) error { return h.core.Discard(ctx, open(stored)) }
	default:
		return outcome{}, refuse(http.StatusBadRequest, "there is no action %.40q; use redrive, discard, pause or resume", action)
	}
	stored, err := h.find(ctx, subscription, query["letter"])
	if err != nil {
		return outcome{}, err
	}
	return outcome{len(stored)}, apply(stored)
}

// find looks for letters where the page listed them. Newer ones go behind them, so they stay there.
func (h *handler) find(ctx context.Context, subscription string, refs []string) ([]bus.StoredLetter, error) {
	if len(refs) == 0 || len(refs) > pageSize {
		return nil, refuse(http.StatusBadRequest, "name from 1 to %d dead letters, each as letter=REF", pageSize)
	}
	stored, err := h.core.ListDeadLetters(ctx, subscription, pageSize, maxLetterScan)
	if err != nil {
		return nil, err
	}
	stored = slices.DeleteFunc(stored, func(l bus.StoredLetter) bool { return !slices.Contains(refs, label(l.Ref())) })
	if len(stored) == 0 {
		return nil, refuse(http.StatusNotFound, "no such dead letter is listed; it may have been redriven or discarded already")
	}
	return stored, nil
}

// redrive resumes the key of a letter that may not go back alone, which keeps that key's order.
func (h *handler) redrive(ctx context.Context, stored []bus.StoredLetter) error {
	var free []bus.StoredLetter
	for _, l := range stored {
		if resume := l.Resumer(); resume == nil {
			free = append(free, l)
		} else if err := resume(); err != nil {
			return err
		}
	}
	var skipped []error
	for _, l := range open(free) { // one at a time, or a letter of an ended subscription would hold up the rest
		if err := h.core.Redrive(ctx, []*letters.Letter{l}); errors.Is(err, mq.ErrNoRoute) {
			skipped = append(skipped, err)
		} else if err != nil {
			return err
		}
	}
	if len(skipped) > 0 {
		return fmt.Errorf("redrove %d and skipped %d: %w", len(stored)-len(skipped), len(skipped), skipped[0])
	}
	return nil
}

func open(stored []bus.StoredLetter) []*letters.Letter {
	whole := make([]*letters.Letter, len(stored))
	for i, l := range stored {
		whole[i] = new(l.Open())
	}
	return whole
}
