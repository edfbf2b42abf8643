package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/cmd/mq/internal/service"
	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/sqldb"
)

const (
	messages = "/topics/t/messages"
	sub      = "/topics/t/subscribers/s"
	success  = `{"message":"success"}`
)

// A rig is the service on a SQLite file, in a synctest bubble. integration/command checks each of its
// replies against the OpenAPI file.
type rig struct {
	*testing.T
	url     string
	store   *faultyStore
	service *service.Service
	handler http.Handler
}

func withRig(t *testing.T, test func(*rig)) {
	t.Parallel()
	withRigOn(t, filepath.Join(t.TempDir(), "mq.db"), test)
}

func withRigOn(t *testing.T, file string, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, url: "sqlite:" + file}
		r.start()
		defer func() { assert.NoError(t, r.service.Close()) }()
		test(r)
	})
}

// withTopic is withRig with the topic t and its subscriber s, whose messages get 3 leases of 2 s.
func withTopic(t *testing.T, test func(*rig)) {
	withRig(t, func(r *rig) {
		r.ok("POST /topics", `{"name":"t","subscribers":[{"name":"s","option":{"max_attempts":2,"visibility_duration":"2s"}}]}`)
		test(r)
	})
}

func (r *rig) start() {
	db, err := sqldb.Open(r.Context(), r.url)
	require.NoError(r, err)
	log := slog.New(slog.NewTextHandler(r.Output(), nil))
	r.store = &faultyStore{DB: db}
	r.service, err = service.Open(r.Context(), r.store, log)
	require.NoError(r, err)
	r.handler = Guard("", Router(Routes(r.service, log)))
}

func (r *rig) restart() {
	require.NoError(r, r.service.Close())
	r.start()
}

func newRequest(ctx context.Context, line string, body io.Reader) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	return httptest.NewRequestWithContext(ctx, method, "http://localhost"+path, body)
}

func (r *rig) serve(request *http.Request) *httptest.ResponseRecorder {
	r.Helper()
	w := httptest.NewRecorder()
	r.handler.ServeHTTP(w, request)
	recordReply(r.T, request, w)
	return w
}

// do makes a request such as "POST /topics".
func (r *rig) do(line, body string) *httptest.ResponseRecorder {
	r.Helper()
	return r.serve(newRequest(r.Context(), line, strings.NewReader(body)))
}

func (r *rig) expect(line, body string, status int, reply string) {
	r.Helper()
	w := r.do(line, body)
	require.Equal(r, status, w.Code, "%s: %s", line, w.Body)
	require.JSONEq(r, reply, w.Body.String(), line)
}

func (r *rig) ok(line, body string) {
	r.Helper()
	r.expect(line, body, http.StatusOK, success)
}

func (r *rig) fails(line, body string, status int, cause string) {
	r.Helper()
	w := r.do(line, body)
	require.Equal(r, status, w.Code, "%s: %s", line, w.Body)
	var reply envelope
	require.NoError(r, json.Unmarshal(w.Body.Bytes(), &reply))
	require.Contains(r, reply.Error, cause)
}

// publish returns once the bus has fetched the messages.
func (r *rig) publish(texts ...string) {
	r.Helper()
	for _, text := range texts {
		r.ok("POST "+messages, fmt.Sprintf(`{"message":%q}`, text))
	}
	synctest.Wait()
}

// An item is a message or a dead letter.
type item struct {
	ID, Message, Topic, Key, Receipt, Reason, Error string
	Attempt                                         int
}

// get is fetch once the bus has caught up with the store.
func (r *rig) get(path string) []item {
	r.Helper()
	synctest.Wait()
	return r.fetch(path)
}

func (r *rig) fetch(path string) []item {
	r.Helper()
	w := r.do("GET "+path, "")
	require.Equal(r, http.StatusOK, w.Code, w.Body.String())
	var reply struct{ Data []item }
	require.NoError(r, json.Unmarshal(w.Body.Bytes(), &reply))
	return reply.Data
}

func (r *rig) read(subscriber string) []item {
	r.Helper()
	return r.get(subscriber + "?timeout=10ms&details=true")
}

func (r *rig) next() item {
	r.Helper()
	items := r.get(sub + "?timeout=10s&limit=1&details=true")
	require.Len(r, items, 1)
	return items[0]
}

func (i item) path() string { return sub + "/messages/" + i.ID }

// with returns the path of an action such as "/nack", or "" for an ack, with the item's receipt.
func (i item) with(action string) string { return i.path() + action + "?receipt=" + i.Receipt }

// plain returns the item without its receipt, which is random.
func (i item) plain() item {
	i.Receipt = ""
	return i
}

func texts(items []item) []string {
	all := []string{}
	for _, i := range items {
		all = append(all, i.Message)
	}
	return all
}

func (r *rig) counts(waiting, leased int) {
	r.Helper()
	r.expect("GET /topics/t/subscribers", "", http.StatusOK,
		fmt.Sprintf(`{"message":"success","data":[{"name":"s","unpublished_message":%d,"unacked_message":%d}]}`, waiting, leased))
}

// A faultyStore fails one kind of call, while it is told to.
type faultyStore struct {
	*sqldb.DB
	failing atomic.Value // the name of a method
}

func (s *faultyStore) unless(method string, call func() error) error {
	if s.failing.Load() == method {
		return errors.New("the disk is on fire")
	}
	return call()
}

func (s *faultyStore) Ping(ctx context.Context) error {
	return s.unless("Ping", func() error { return s.DB.Ping(ctx) })
}

func (s *faultyStore) Publish(ctx context.Context, msgs []driver.Message) error {
	return s.unless("Publish", func() error { return s.DB.Publish(ctx, msgs) })
}

func (s *faultyStore) Delete(ctx context.Context, queue string) error {
	return s.unless("Delete", func() error { return s.DB.Delete(ctx, queue) })
}

func (s *faultyStore) SetEntry(ctx context.Context, name, value string) error {
	return s.unless("SetEntry", func() error { return s.DB.SetEntry(ctx, name, value) })
}

func (s *faultyStore) DeleteEntry(ctx context.Context, name string) (found bool, err error) {
	err = s.unless("DeleteEntry", func() error { found, err = s.DB.DeleteEntry(ctx, name); return err })
	return found, err
}

func (s *faultyStore) LettersAfter(ctx context.Context, name string, after sqldb.LetterCursor) (found []driver.Letter, next sqldb.LetterCursor, err error) {
	err = s.unless("Letters", func() error { found, next, err = s.DB.LettersAfter(ctx, name, after); return err })
	return found, next, err
}

func (s *faultyStore) Open(ctx context.Context, q driver.Queue) (driver.Consumer, error) {
	consumer, err := s.DB.Open(ctx, q)
	return faultyConsumer{consumer, s}, err
}

type faultyConsumer struct {
	driver.Consumer
	store *faultyStore
}

func (c faultyConsumer) Ack(ctx context.Context, receipts []driver.Receipt) error {
	return c.store.unless("Ack", func() error { return c.Consumer.Ack(ctx, receipts) })
}
