package mq

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mq/mq/driver"
	"github.com/mq/mq/internal/backlog"
)

const (
	ackBuffer = 4096
	// firstFetch is small because nothing is known yet of the size of the messages.
	firstFetch = 16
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
func (p position) encoded() encoded { return p.stored().(encoded) }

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
	var loops sync.WaitGroup
	for _, loop := range []func() error{s.receive, s.renew, func() error { return s.acknowledge(parting) }} {
		loops.Go(func() {
			if err := loop(); err != nil {
				s.lose(err)
			}
		})
	}
	<-s.live.Done()
	defer time.AfterFunc(leaveTimeout, cancel).Stop()
	loops.Wait()
	if !s.queue.Private { // nobody would deliver a private queue's messages again
		s.in.Withdraw()
	}
	if err := s.consumer.Close(parting); err != nil && s.ctx.Err() != nil {
		s.logFault("mq: could not leave the broker's queue cleanly; some messages may come again", err)
	}
	return context.Cause(s.live)
}

func (s *session) receive() error {
	fetch := firstFetch
	for {
		wanted, err := s.in.AwaitDemand(s.live, windowFloor(&s.queue))
		if err != nil {
			return err
		}
		deliveries, err := s.consumer.Receive(s.live, min(wanted, fetch))
		if err != nil {
			return err
		}
		if !s.queue.Private && !s.in.m.hub.Running() {
			return nil // a shutdown finishes what it has, and leaves the rest to the next process
		}
		// A fetch overshoots the backlog's bytes by a quarter at most, if sizes stay as they are.
		largest := s.admit(deliveries)
		fetch = int(max(1, min(2*int64(fetch), s.in.cfg.queue.Bytes/4/int64(largest+1), 1<<16)))
	}
}

// admit puts what the backlog takes into it, acknowledges the rest, and returns the largest size.
func (s *session) admit(deliveries []driver.Delivery) (largest int) {
	var b *block[any]
	flush := func(due time.Time) {
		if b != nil {
			s.in.Feed(&b.Batch, due)
			b = nil
		}
	}
	for i := range deliveries {
		d := &deliveries[i]
		largest = max(largest, len(d.Body))
		p, taken := s.unpack(d)
		if !taken {
			receipt{s, d.Receipt}.ack()
			if d.Type == barrierType {
				flush(time.Time{})
				s.passBarrier(d.ID)
			}
			continue
		}
		var due time.Time
		if !d.Due.IsZero() && d.Due.After(time.Now()) {
			due = d.Due
		}
		alone := p.kind != encodedKind || !due.IsZero() || p.size > maxBlockable
		if b != nil && (alone || len(b.msgs) == cap(b.msgs)) {
			flush(time.Time{})
		}
		if alone {
			s.in.Feed(p.batch(), due)
			continue
		}
		if b == nil {
			b = newBlock[any](encodedKind, true, min(len(deliveries)-i, backlog.MaxBatch))
		}
		b.add(&p.Message, p.size)
	}
	flush(time.Time{})
	return largest
}

// unpack applies the backlog's patterns, type and filter, as a publish in memory would.
func (s *session) unpack(d *driver.Delivery) (parcel, bool) {
	in := s.in
	var match [1]struct{}
	if d.Type == barrierType || d.Queue == "" && len(s.patterns.Match(d.Topic, match[:0])) == 0 {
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
	wanted, err := in.wants(p.Meta)
	if err != nil {
		return p.refused(err), true
	}
	return p, wanted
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
		if !sleep(s.live, again) {
			return nil
		}
	}
}
