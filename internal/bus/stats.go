package bus

import "github.com/mq/mq/internal/backlog"

// Figures is those of one queue or of several, with the values that their bindings have skipped.
type Figures struct {
	backlog.Stats
	Skipped uint64
}

// Figures returns the binding's figures.
func (b *Binding) Figures() Figures { return Figures{b.Stats(), b.skipped.Load()} }

// Figures calls each for every live binding, oldest first. It returns their sum with the counts of those
// that have ended, and how many messages nobody took.
func (b *Bus) Figures(each func(*Binding, Figures)) (total Figures, unrouted uint64) {
	queues, past := b.Scheduler.Queues()
	total, unrouted = Figures{backlog.Stats{Counts: past}, b.pastSkipped.Load()}, b.unrouted.Load()
	for _, q := range queues {
		own := bindingOf(q).Figures()
		total.Add(own.Stats)
		total.Skipped += own.Skipped
		each(bindingOf(q), own)
	}
	orphans := b.Letters.Orphans()
	total.Add(backlog.Stats{Letters: orphans.Count, Bytes: orphans.Bytes})
	total.Published = b.backend.Published(total.Published)
	return total, unrouted
}
