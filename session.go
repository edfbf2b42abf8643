package mq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backlog"
)

const (
	ackBuffer = 4096
	// firstFetch is small because nothing is known yet of the size of the messages.
	firstFetch = 16
	maxFetch   = 1 << 16
	minRenewal = 10 * time.Millisecond
	// A larger message gets a block of its own, which is freed as soon as it is settled.
	maxBlockable = 16 << 10
)

// A session is one hold on a broker's queue. When it ends, the broker takes back all that has not
// been acknowledged, and the backlog forgets it.
type session struct {
	*feed
	consumer driver.Consumer
	live     context.Context
	lose     context.CancelCauseFunc
	acks     chan driver.Receipt
	acked    bool // the broker has taken an acknowledgement
}

// A receipt ties a message in a backlog to its original on the broker.
type receipt struct {
	session *session
	id      driver.Receipt
}

// encoded returns a message that a driver has delivered.
func (in *inbox) encoded(at position) encoded { return in.stored(at).(encoded) }

// ack has the original removed, unless the session has ended.
func (r receipt) ack() {
	select {
	case r.session.acks <- r.id:
	case <-r.session.live.Done():
	}
}

func newSession(f *feed, consumer driver.Consumer) *session {
	s := &session{feed: f, consumer: consumer, acks: make(chan driver.Receipt, min(f.queue.Capacity, ackBuffer))}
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
	if !s.queue.Private { // nobody would deliver a private queue's messages again
		s.in.Withdraw()
	}
	<-renewing
	<-acknowledging
	if err := cmp.Or(ackErr, s.consumer.Close(parting)); err != nil && !s.running() {
		s.logFault("mq: could not leave the broker's queue cleanly; some messages may come again", err)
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
		cause = loop()
	}()
	return ended
}

func (s *session) receive() error {
	for fetch := firstFetch; ; {
		wanted, err := s.in.AwaitDemand(s.live, demandOf(&s.queue))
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
		fetch = int(max(1, min(2*int64(fetch), s.in.cfg.queue.Bytes/4/(largest+1), maxFetch)))
	}
	<-s.live.Done()
	return nil
}

// closing reports whether to finish what the backlog has, and leave the rest to the next process.
func (s *session) closing() bool { return !s.queue.Private && !s.in.m.hub.Running() }

// admit puts what the backlog takes into it, acknowledges the rest, and returns the largest size.
func (s *session) admit(deliveries []driver.Delivery) (largest int64) {
	var b *block[any]
	flush := func() {
		if b != nil {
			s.in.Feed(&b.Batch, time.Time{})
			b = nil
		}
	}
	for i := range deliveries {
		d := &deliveries[i]
		p, taken := s.unpack(d)
		if largest = max(largest, p.size, int64(len(d.Body))); !taken {
			receipt{s, d.Receipt}.ack()
			if s.isBarrier(&d.Message) {
				flush()
				s.passBarrier(d.ID)
			}
			continue
		}
		var due time.Time
		if !d.Due.IsZero() && d.Due.After(time.Now()) {
			due = d.Due
		}
		alone := !due.IsZero() || p.size > maxBlockable
		if b != nil && (alone || len(b.msgs) == cap(b.msgs)) {
			flush()
		}
		if alone {
			s.in.Feed(p.batch(), due)
			continue
		}
		if b == nil {
			b = newBlock[any](nil, min(len(deliveries)-i, backlog.MaxBatch))
		}
		b.add(&p.Meta, &p.Value, p.size)
	}
	flush()
	return largest
}

// unpack applies the backlog's patterns, type and filter, as a publish in memory would.
func (s *session) unpack(d *driver.Delivery) (parcel, bool) {
	in := s.in
	var match [1]struct{}
	if s.isBarrier(&d.Message) || d.Queue == "" && len(s.patterns.Match(d.Topic, match[:0])) == 0 {
		return parcel{}, false
	}
	e := received(d.Body, d.ContentType, in.m.codec)
	e.receipt = receipt{s, d.Receipt}
	p := e.parcel(wireMeta(&d.Message))
	if d.Queue != "" { // redriven
		return p, true
	}
	if !in.isGroup() && !in.cfg.anyType && !in.target.Load().takesEncoded(d.Type, e.verbatim()) {
		in.skipped.Add(1)
		in.m.warnOfSkip(in, d.Topic, cmp.Or(d.Type, d.ContentType))
		return p, false
	}
	wanted, err := in.wants(&p.Meta)
	if err != nil {
		p.Value = variants{packed: e, refusals: []refusal{{in, err}}}
	}
	return p, wanted || err != nil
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
