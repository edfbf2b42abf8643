package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mq/mq"
	"github.com/mq/mq/cmd/mq/internal/letters"
	"github.com/mq/mq/cmd/mq/internal/service"
)

// An envelope is the body of every reply.
type envelope struct {
	Message string `json:"message"`
	Data    any    `json:"data,omitzero"`
	Error   string `json:"error,omitempty"`
}

var (
	jsonType    = []string{"application/json"}
	bareSuccess = []byte(`{"message":"success"}` + "\n")
)

// Errors in writing a reply are ignored: the client has gone, and there is nobody to tell.
func reply(w http.ResponseWriter, status int, body envelope) {
	w.Header()["Content-Type"] = jsonType
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (c *call) succeed(w http.ResponseWriter, data any) {
	switch data := data.(type) {
	case nil:
		w.Header()["Content-Type"] = jsonType
		_, _ = w.Write(bareSuccess)
	case stream:
		c.stream(pace(w), data)
	default:
		reply(pace(w), http.StatusOK, envelope{Message: "success", Data: data})
	}
}

func refuse(w http.ResponseWriter, status int, cause string) {
	reply(w, status, envelope{Message: "failure", Error: cause})
}

// A badRequest is a request that is not well formed.
type badRequest struct{ error }

func (m badRequest) Unwrap() error { return m.error }

func badRequestf(format string, args ...any) error { return badRequest{fmt.Errorf(format, args...)} }

// refusals are the errors that are the client's doing, with the envelope's message for each.
var refusals = []struct {
	err     error
	status  int
	message string
}{
	{service.ErrInvalid, http.StatusBadRequest, "failure"},
	{service.ErrNoTopic, http.StatusNotFound, "not found"},
	{service.ErrNoSubscriber, http.StatusNotFound, "failure"},
	{service.ErrSubscriberDeleted, http.StatusNotFound, "failure"},
	{service.ErrNoMessage, http.StatusNotFound, "failure"},
	{letters.ErrNotFound, http.StatusNotFound, "failure"},
	{service.ErrTopicExists, http.StatusConflict, "Conflict"},
	{service.ErrSubscriberExists, http.StatusConflict, "failure"},
	{service.ErrQueueTaken, http.StatusConflict, "failure"},
	{service.ErrNotLeased, http.StatusConflict, "failure"},
	{service.ErrStaleReceipt, http.StatusConflict, "failure"},
	{service.ErrNeedsReceipt, http.StatusConflict, "failure"},
	{errTooLarge, http.StatusRequestEntityTooLarge, "failure"},
	{mq.ErrTooLarge, http.StatusRequestEntityTooLarge, "failure"},
}

func (c *call) fail(w http.ResponseWriter, err error) {
	if _, ok := errors.AsType[badRequest](err); ok {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	for _, r := range refusals {
		if errors.Is(err, r.err) {
			reply(w, r.status, envelope{Message: r.message, Error: err.Error()})
			return
		}
	}
	c.logFault(err)
	w.Header().Set("Retry-After", "1")
	refuse(w, http.StatusServiceUnavailable, err.Error())
}

func (c *call) logFault(err error) {
	if c.Context().Err() == nil && c.api.faults.due() {
		c.api.log.Error("could not serve a request", "method", c.Method, "path", c.URL.Path, "error", err)
	}
}

// A faultLog lets through one line a second, since a lost database fails every request.
type faultLog struct{ second atomic.Int64 }

func (l *faultLog) due() bool {
	now := time.Now().Unix()
	return l.second.Swap(now) != now
}
