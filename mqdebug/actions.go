package mqdebug

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/backdoor"
)

// outcome says to how many letters or subscriptions an action was applied.
type outcome struct {
	Done int `json:"done"`
}

func (h *handler) act(ctx context.Context, query url.Values) (outcome, error) {
	subscription := h.chosen(query)
	var apply func([]backdoor.Letter) error
	switch action := query.Get("action"); action {
	case "pause", "resume":
		if !h.inside.SetPaused(subscription, action == "pause") {
			return outcome{}, refuse(http.StatusNotFound, "no subscription %.255q has a member in this process", subscription)
		}
		return outcome{1}, nil
	case "redrive":
		apply = func(letters []backdoor.Letter) error { return h.redrive(ctx, letters) }
	case "discard":
		apply = func(letters []backdoor.Letter) error { return h.m.Discard(ctx, open(letters)...) }
	default:
		return outcome{}, refuse(http.StatusBadRequest, "there is no action %.40q; use redrive, discard, pause or resume", action)
	}
	letters, err := h.find(ctx, subscription, query["letter"])
	if err != nil {
		return outcome{}, err
	}
	return outcome{len(letters)}, apply(letters)
}

// find looks for letters where the page listed them. Newer ones go behind them, so they stay there.
func (h *handler) find(ctx context.Context, subscription string, refs []string) ([]backdoor.Letter, error) {
	if len(refs) == 0 || len(refs) > pageSize {
		return nil, refuse(http.StatusBadRequest, "name from 1 to %d dead letters, each as letter=REF", pageSize)
	}
	letters, err := h.inside.Letters(ctx, subscription, pageSize)
	if err != nil {
		return nil, err
	}
	letters = slices.DeleteFunc(letters, func(l backdoor.Letter) bool { return !slices.Contains(refs, label(l.Ref)) })
	if len(letters) == 0 {
		return nil, refuse(http.StatusNotFound, "no such dead letter is listed; it may have been redriven or discarded already")
	}
	return letters, nil
}

// redrive resumes the key of a letter that may not go back alone, which keeps that key's order.
func (h *handler) redrive(ctx context.Context, letters []backdoor.Letter) error {
	var free []backdoor.Letter
	for _, l := range letters {
		if l.ResumeKey == nil {
			free = append(free, l)
		} else if err := l.ResumeKey(); err != nil {
			return err
		}
	}
	var skipped []error
	for _, l := range open(free) { // one at a time, or a letter of an ended subscription would hold up the rest
		if err := h.m.Redrive(ctx, l); errors.Is(err, mq.ErrNoRoute) {
			skipped = append(skipped, err)
		} else if err != nil {
			return err
		}
	}
	if len(skipped) > 0 {
		return fmt.Errorf("redrove %d and skipped %d: %w", len(letters)-len(skipped), len(skipped), skipped[0])
	}
	return nil
}

func open(letters []backdoor.Letter) []*mq.DeadLetter {
	whole := make([]*mq.DeadLetter, len(letters))
	for i, l := range letters {
		whole[i] = l.Open().(*mq.DeadLetter)
	}
	return whole
}
