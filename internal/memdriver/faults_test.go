package memdriver_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/driver/drivertest"
	"github.com/mq/mq/internal/memdriver"
)

// TestFaults serves a broker over HTTP, so that processes can share it.
func TestFaults(t *testing.T) {
	t.Parallel()
	drivertest.RunFaults(t, drivertest.Harness{
		Start: func(t *testing.T) drivertest.Broker {
			broker := memdriver.New(memdriver.Config{Lease: 2 * time.Second})
			s := httptest.NewServer(&server{driver: broker.Connect()})
			t.Cleanup(s.Close)
			return drivertest.Broker{URL: s.URL, Restart: func() error {
				broker.Cut()
				s.CloseClientConnections()
				return nil
			}}
		},
		Open: func(_ context.Context, url, _ string) (driver.Driver, error) { return client{url: url}, nil },
	})
}

// A call carries the arguments of any method one way, and its results the other.
type call struct {
	Op         memdriver.Op
	Consumer   string
	Queue      driver.Queue
	Limit      int
	Messages   []driver.Message
	Deliveries []driver.Delivery
	Receipts   []driver.Receipt
	Letters    []driver.Letter
	Again      time.Duration
	Err        string
}

type server struct {
	driver    driver.Driver
	consumers sync.Map
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in, out call
	if gob.NewDecoder(r.Body).Decode(&in) != nil {
		return
	}
	if err := s.serve(r.Context(), &in, &out); err != nil {
		out.Err = err.Error()
	}
	_ = gob.NewEncoder(w).Encode(&out) // the client may be gone
}

func (s *server) serve(ctx context.Context, in, out *call) (err error) {
	found, _ := s.consumers.Load(in.Consumer)
	c, _ := found.(driver.Consumer)
	switch in.Op {
	case memdriver.Publish:
		err = s.driver.Publish(ctx, in.Messages)
	case memdriver.Open:
		c, err = s.driver.Open(ctx, in.Queue)
		s.consumers.Store(in.Consumer, c)
	case memdriver.Bury:
		err = s.driver.Bury(ctx, in.Letters[0])
	case memdriver.Letters:
		out.Letters, err = s.driver.Letters(ctx, in.Queue.Name, in.Limit)
	case memdriver.Receive:
		out.Deliveries, err = c.Receive(ctx, in.Limit)
	case memdriver.Ack:
		err = c.Ack(ctx, in.Receipts)
	case memdriver.Renew:
		out.Again, err = c.Renew(ctx)
	case memdriver.Leave:
		err = c.Close(ctx)
	}
	return err
}

type client struct{ url, consumer string }

func (c client) do(ctx context.Context, in call) (out call, err error) {
	var body bytes.Buffer
	in.Consumer = c.consumer
	if err := gob.NewEncoder(&body).Encode(&in); err != nil {
		return out, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, &body)
	if err != nil {
		return out, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return out, err
	}
	defer response.Body.Close()
	if err = gob.NewDecoder(response.Body).Decode(&out); err == nil && out.Err != "" {
		err = errors.New(out.Err)
	}
	return out, err
}

func (c client) tell(ctx context.Context, in call) error {
	_, err := c.do(ctx, in)
	return err
}

func (c client) Publish(ctx context.Context, msgs []driver.Message) error {
	return c.tell(ctx, call{Op: memdriver.Publish, Messages: msgs})
}

func (c client) Open(ctx context.Context, q driver.Queue) (driver.Consumer, error) {
	c.consumer = rand.Text()
	return consumer{c}, c.tell(ctx, call{Op: memdriver.Open, Queue: q})
}

func (c client) Bury(ctx context.Context, letter driver.Letter) error {
	return c.tell(ctx, call{Op: memdriver.Bury, Letters: []driver.Letter{letter}})
}

func (c client) Letters(ctx context.Context, subscription string, limit int) ([]driver.Letter, error) {
	out, err := c.do(ctx, call{Op: memdriver.Letters, Queue: driver.Queue{Name: subscription}, Limit: limit})
	return out.Letters, err
}

func (client) Delete(context.Context, string) error          { return errors.ErrUnsupported }
func (client) Forget(context.Context, []driver.Letter) error { return errors.ErrUnsupported }
func (client) Close() error                                  { return nil }

type consumer struct{ client }

func (c consumer) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	out, err := c.do(ctx, call{Op: memdriver.Receive, Limit: limit})
	return out.Deliveries, err
}

func (c consumer) Ack(ctx context.Context, receipts []driver.Receipt) error {
	return c.tell(ctx, call{Op: memdriver.Ack, Receipts: receipts})
}

func (c consumer) Renew(ctx context.Context) (time.Duration, error) {
	out, err := c.do(ctx, call{Op: memdriver.Renew})
	return out.Again, err
}

func (c consumer) Close(ctx context.Context) error { return c.tell(ctx, call{Op: memdriver.Leave}) }
