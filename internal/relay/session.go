package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mq/mq/driver"
)

const (
	ackBuffer = 4096
	// firstFetch is small because nothing is known yet of the size of the messages.
	firstFetch = 16
	maxFetch   = 1 << 16
	minRenewal = 10 * time.Millisecond
)

// A session is one hold on a broker's queue. When it ends, the broker takes back all that has not
// been acknowledged, and the backlog forgets it.
type session struct {
	*Feed
	consumer driver.Consumer
	live     context.Context
	lose     context.CancelCauseFunc
	acks     chan driver.Receipt
	acked    bool // the broker has taken an acknowledgement
}

func newSession(f *Feed, consumer driver.Consumer) *session {
	s := &session{Feed: f, consumer: consumer, acks: make(chan driver.Receipt, min(f.Queue.Capacity, ackBuffer))}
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
		ackErr = s.acknowledge(parting)
		return ackErr
	})

	<-s.live.Done()
	defer time.AfterFunc(leaveTimeout, cancel).Stop()
	<-receiving
	if !s.Queue.Private { // nobody would deliver a private queue's messages again
		s.Backlog.Withdraw()
	}
	<-renewing
	<-acknowledging
	if err := cmp.Or(ackErr, s.consumer.Close(parting)); err != nil && !s.Running() {
		s.Intake.Warn("mq: could not leave the broker's queue cleanly; some messages may come again", err)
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
		s.Backlog.RunAsHandler(func() { cause = loop() })
	}()
	return ended
}

func (s *session) receive() error {
	for fetch := firstFetch; ; {
		wanted, err := s.Backlog.AwaitDemand(s.live, demandOf(&s.Queue))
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
		// A fetch overshoots the backlog's bytes by a quarter at most, if sizes stay as they are.
		largest := s.admit(deliveries)
		fetch = int(max(1, min(2*int64(fetch), s.MaxBytes/4/(largest+1), maxFetch)))
	}
	<-s.live.Done()
	return nil
}

// closing reports whether to finish what the backlog has, and leave the rest to the next process.
func (s *session) closing() bool { return !s.Queue.Private && s.Backlog.Closing() }

// admit passes on what belongs to the queue, acknowledges what the backlog does not take, and
// returns the largest size.
func (s *session) admit(deliveries []driver.Delivery) (largest int64) {
	defer s.Intake.Flush() // even if a filter calls Goexit, or the next session would inherit these
	var match [1]struct{}
	for i := range deliveries {
		d, size, taken := &deliveries[i], int64(0), false
		receipt, barrier := Receipt{s, d.Receipt}, s.isBarrier(&d.Message)
		if !barrier && (d.Routed || d.Queue != "" || len(s.patterns.Match(d.Topic, match[:0])) > 0) {
			size, taken = s.Intake.Add(d, receipt, len(deliveries)-i-1)
		}
		largest = max(largest, size, int64(len(d.Body)))
		if !taken {
			receipt.Ack()
		}
		if barrier {
			s.Intake.Flush()
			s.passBarrier(d.ID)
		}
	}
	return largest
}

// acknowledge passes receipts on. While one call is under way the next batch gathers.
func (s *session) acknowledge(ctx context.Context) error {
	var batch []driver.Receipt
	for ending := false; !ending; {
		select {
		case id := <-s.acks:
			batch = append(batch, id)
		case <-s.live.Done():
			ending = true
		}
		for range len(s.acks) {
			batch = append(batch, <-s.acks)
		}
		if len(batch) > 0 {
			if err := s.consumer.Ack(ctx, batch); err != nil {
				return fmt.Errorf("acknowledging: %w", err)
			}
			s.acked, batch = true, batch[:0]
		}
	}
	return nil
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
