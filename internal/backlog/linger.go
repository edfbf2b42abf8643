package backlog

// linger spins while quick handlers on another processor make room in a full queue. A publisher
// that took each place as it came free would cost them more than their own work does.
func (q *Queue) linger() {
	const enough = 64
	start := q.progress()
	for last := start; ; {
		pause()
		now := q.progress()
		if now == last || now-start >= enough {
			return
		}
		last = now
	}
}

// pause keeps the processor for a few microseconds, which is far less than any sleep.
func pause() {
	for range 1 << 13 {
	}
}

// progress counts the acknowledged messages, those of the run too.
func (q *Queue) progress() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c := q.run; c != nil {
		return q.counts.Acked + uint64(c.Index()-c.spans[0].From)
	}
	return q.counts.Acked
}
