package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"github.com/mq/mq"
)

const (
	maxClients   = 1000
	maxRoom      = 100     // bytes of its name
	maxText      = 4 << 10 // bytes of a message
	maxBehind    = 256     // messages that a client has yet to read
	writeTimeout = 5 * time.Second
)

type chat struct {
	m     *mq.MQ
	slots *semaphore.Weighted
}

func newChat(m *mq.MQ) http.Handler {
	c := &chat{m, semaphore.NewWeighted(maxClients)}
	mux := http.NewServeMux()
	mux.Handle("POST /rooms/{room}", inRoom(c.say))
	mux.Handle("GET /rooms/{room}", inRoom(c.stream))
	return http.NewCrossOriginProtection().Handler(mux)
}

// inRoom passes on the topic of the request's room. In hex any name is one plain word, so a room
// named # is a room like any other.
func inRoom(next func(http.ResponseWriter, *http.Request, mq.Topic[string])) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("room")
		if len(name) > maxRoom {
			http.Error(w, fmt.Sprintf("a room's name has at most %d bytes", maxRoom), http.StatusBadRequest)
			return
		}
		next(w, r, mq.Topic[string](fmt.Sprintf("rooms.%x", name)))
	}
}

func (c *chat) say(w http.ResponseWriter, r *http.Request, room mq.Topic[string]) {
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxText))
	if err != nil || !utf8.Valid(text) {
		http.Error(w, fmt.Sprintf("a message is UTF-8 text of at most %d bytes", maxText), http.StatusBadRequest)
		return
	}
	if err := room.Publish(r.Context(), c.m, string(text)); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func (c *chat) stream(w http.ResponseWriter, r *http.Request, room mq.Topic[string]) {
	if !c.slots.TryAcquire(1) {
		http.Error(w, "the chat is full", http.StatusServiceUnavailable)
		return
	}
	defer c.slots.Release(1)

	// Pulling keeps every write on the request's own goroutine.
	ctx, leave := context.WithCancel(r.Context())
	defer leave()
	client, err := room.Pull(c.m, mq.WithContext(ctx), mq.WithCapacity(maxBehind, maxBehind*maxText), mq.WithOverflow(mq.Evict))
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	defer func() { leave(); <-client.Done() }()

	defer renewDeadline(w) //nolint:errcheck // for the end of the stream, however long it has been quiet
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	if send(w, "joined", r.PathValue("room")) != nil {
		return
	}
	for d := range client.All(ctx) {
		if send(w, "message", d.Value) != nil {
			return
		}
		_ = d.Ack() // it fails once the client is evicted, which also ends the loop
	}
	if errors.Is(client.Err(), mq.ErrFull) {
		_ = send(w, "evicted", "too far behind") // the stream ends either way
	}
}

// send writes an event whose data is a JSON string, where no line break can start another event.
func send(w http.ResponseWriter, event, text string) error {
	data, err := json.Marshal(text)
	if err != nil {
		return err
	}
	if err := renewDeadline(w); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, data); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}

func renewDeadline(w http.ResponseWriter) error {
	return http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
}
