package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/bus"
)

const (
	// firstFetch is small because nothing is known yet of the size of the messages.
	firstFetch = 16
	maxFetch   = 1 << 16
	minRenewal = 10 * time.Millisecond
)

// A session is the life of one driver.Consumer. It has three goroutines, to receive, to renew and to
// acknowledge, and ends with the first that does. The broker then takes back all that has not been
// acknowledged, and the local queue forgets it.
type session struct {
	*feed
	consumer driver.Consumer
	live     context.Context
	lose     context.CancelCauseFunc
	sink     bus.Sink // the receiving goroutine's
	acks     chan driver.Receipt
	acked    bool // the acknowledging goroutine's: the broker has taken an acknowledgement
}

func newSession(f *feed, consumer driver.Consumer) *session {
	s := &session{feed: f, consumer: consumer, sink: bus.Sink{Binding: f.binding}, acks: make(chan driver.Receipt, min(f.queue.Capacity, ackBuffer))}
	s.live, s.lose = context.WithCancelCause(f.ctx)
	return s
}

// run returns why the session ended.
func (s *session) run() error {
	// Acknowledgements outlive the session for a moment, so that handled messages do not come again.
	parting, cancel := context.WithCancel(context.Background())
	defer cancel()
	var ackErr error
	receiving, renewing := s.start(s.receive), s.start(s.renew)
	acknowledging := s.start(func() error {
		ackErr = s.sendAcks(parting)
		return ackErr
	})

	<-s.live.Done()
	defer time.AfterFunc(leaveTimeout, cancel).Stop()
	<-receiving
	if !s.queue.Private { // Nobody would deliver a private queue's messages again.
		s.binding.Withdraw()
	}
	<-renewing
	<-acknowledging
	if err := cmp.Or(ackErr, s.consumer.Close(parting)); err != nil && !s.running() {
		s.binding.LogError("mq: could not leave the broker's queue cleanly; some messages may come again", err)
	}
	return context.Cause(s.live)
}

// start runs a loop, whose end is the session's.
func (s *session) start(loop func() error) <-chan struct{} {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		cause := errors.New("a filter or logger called runtime.Goexit")
		defer func() { s.lose(cause) }()
		s.binding.RunAsHandler(func() { cause = loop() })
	}()
	return ended
}

func (s *session) receive() error {
	for fetch := firstFetch; ; {
		wanted, err := s.binding.AwaitPrefetch(s.live, prefetchOf(&s.queue))
		if err != nil {
			return err
		}
		if s.closing() {
			break
		}
		deliveries, err := s.consumer.Receive(s.live, min(wanted, fetch))
		if err != nil {
			return fmt.Errorf("receiving: %w", err)
		}
		if s.closing() {
			break
		}
		// A fetch overshoots the queue's bytes by a quarter at most, if sizes stay as they are.
		largest := s.passOn(deliveries)
		fetch = int(max(1, min(2*int64(fetch), s.binding.Settings.Queue.Bytes/4/(largest+1), maxFetch)))
	}
	<-s.live.Done()
	return nil
}

// closing reports whether to finish what the local queue has, and leave the rest to the next process.
func (s *session) closing() bool { return !s.queue.Private && !s.backend.bus.Scheduler.Running() }

// passOn gives the sink what belongs to the queue, acknowledges what that does not take, and returns the
// largest size.
func (s *session) passOn(deliveries []driver.Delivery) (largest int64) {
	defer s.sink.Flush() // It runs even if a filter calls Goexit.
	var match [1]struct{}
	for i := range deliveries {
		d, size, taken := &deliveries[i], int64(0), false
		barrier := s.isBarrier(&d.Message)
		if !barrier && (d.Routed || d.Queue != "" || len(s.patterns.Match(d.Topic, match[:0])) > 0) {
			size, taken = s.sink.Add(s.received(d), len(deliveries)-i-1)
		}
		largest = max(largest, size, int64(len(d.Body)))
		if !taken {
			s.Acknowledge(uint64(d.Receipt))
		}
		if barrier {
			s.sink.Flush()
			s.passBarrier(d.ID)
		}
	}
	return largest
}

func (s *session) received(d *driver.Delivery) bus.Received {
	r := bus.Received{Due: d.Due, Redriven: d.Queue != ""}
	r.Meta, r.Body = s.backend.fromDriver(&d.Message)
	r.Body.Receipt = body.Receipt{Session: s, ID: uint64(d.Receipt)}
	if !d.Due.IsZero() {
		_, r.Late = s.backend.late.Load(d.ID)
	}
	return r
}

func (s *session) renew() error {
	for {
		again, err := s.consumer.Renew(s.live)
		if err != nil {
			return fmt.Errorf("renewing leases: %w", err)
		}
		if !sleep(s.live, max(again, minRenewal)) {
			return nil
		}
	}
}
