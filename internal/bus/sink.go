package bus

import (
	"cmp"
	"time"

	"github.com/mq/mq/internal/backlog"
	"github.com/mq/mq/internal/body"
	"github.com/mq/mq/internal/message"
)

// maxSharingBlock is the size past which a received message gets a block of its own, which is freed as
// soon as it is settled.
const maxSharingBlock = 16 << 10

// Received is a message that a broker has delivered.
type Received struct {
	message.Meta
	Body     body.Body
	Due      time.Time
	Late     bool // see backlog.Block
	Redriven bool
}

// A Sink puts what a broker delivers into the queue of a binding. One goroutine at a time may use it.
type Sink struct {
	Binding *Binding
	open    *block[any] // until the next Flush
}

// Add has a message in the queue by the next Flush, or reports that it is not wanted. The caller expects
// so many more.
func (s *Sink) Add(r Received, more int) (size int64, taken bool) {
	msg := newSized(r.Meta, r.Body, len(r.Body.Data))
	if !r.Redriven {
		if s.skips(&r) {
			return 0, false
		}
		if wanted, err := s.Binding.wants(&r.Meta); err != nil {
			msg.Value = unfiltered{r.Body, err}
		} else if !wanted {
			return 0, false
		}
	}
	due := r.Due
	if !due.IsZero() && !due.After(time.Now()) {
		due = time.Time{}
	}
	if !due.IsZero() || msg.size > maxSharingBlock {
		s.Flush()
		own := msg.block()
		own.Late = r.Late
		s.Binding.Feed(own, due)
		return msg.size, true
	}
	if s.open == nil {
		s.open = newBlock[any](nil, min(1+more, backlog.MaxBlock, 1+int(backlog.MaxBlockBytes/(msg.size+1))))
	}
	s.open.add(&msg.Meta, &msg.Value, msg.size)
	if len(s.open.msgs) == cap(s.open.msgs) || s.open.Footprint() >= 2*backlog.MaxBlockBytes {
		s.Flush()
	}
	return msg.size, true
}

// Flush passes on what has been added.
func (s *Sink) Flush() {
	if full := s.open; full != nil {
		s.open = nil
		s.Binding.Feed(&full.Block, time.Time{})
	}
}

// skips reports, and counts, a message of a type that the handler does not take.
func (s *Sink) skips(r *Received) bool {
	b := s.Binding
	if b.takesAll() || b.param.Load().TakesEncoded(r.Type(), r.Body.Verbatim()) {
		return false
	}
	b.skipped.Add(1)
	published := cmp.Or(r.Type(), r.Body.ContentType)
	b.warnOfSkippedType(r.Topic, published, r.Body.Verbatim())
	if !b.skipNoted.Load() {
		s.Flush() // What came before has to count as taken.
		b.warnOfFirstSkip(r.Topic, published, r.Body.Verbatim())
	}
	return true
}
