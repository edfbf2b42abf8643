package sqldb

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A bell remembers one ring, so none is lost between a look at the database and the wait after it.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// pendingBell stands in for a queue's id when rows have been added to {pending}.
const pendingBell = 0

// A roster is the consumers of one driver.
type roster struct {
	pending  bell
	receives chan struct{} // closed at the first Receive
	expects  chan struct{} // closed at the first expectCommit
	once     sync.Once
	outbox   atomic.Pointer[time.Time] // when a caller's transaction was last given rows

	mu      sync.Mutex
	ids     map[int64]bool
	byQueue map[int64]map[*hold]bool
}

func newRoster() *roster {
	return &roster{
		pending: newBell(), receives: make(chan struct{}), expects: make(chan struct{}),
		ids: make(map[int64]bool), byQueue: make(map[int64]map[*hold]bool),
	}
}

func (r *roster) wanted() { r.once.Do(func() { close(r.receives) }) }

// expectCommit has watch look out for the commit of a caller's transaction.
func (r *roster) expectCommit() {
	if r.outbox.Swap(new(time.Now())) == nil {
		close(r.expects)
	}
	r.pending.ring()
}

// awaited returns the queues on which a Receive is under way.
func (r *roster) awaited() (queues []int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for queue, holds := range r.byQueue {
		for h := range holds {
			if h.receiving.Load() {
				queues = append(queues, queue)
				break
			}
		}
	}
	return queues
}

func (r *roster) add(h *hold) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byQueue[h.queue.id] == nil {
		r.byQueue[h.queue.id] = make(map[*hold]bool)
	}
	r.ids[h.id], r.byQueue[h.queue.id][h] = true, true
}

func (r *roster) remove(h *hold) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.ids, h.id)
	delete(r.byQueue[h.queue.id], h)
	if len(r.byQueue[h.queue.id]) == 0 {
		delete(r.byQueue, h.queue.id)
	}
}

func (r *roster) has(consumer int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ids[consumer]
}

func (r *roster) ring(queue int64) {
	if queue == pendingBell {
		r.pending.ring()
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for h := range r.byQueue[queue] {
		h.bell.ring()
	}
}

func (r *roster) ringAll() {
	r.pending.ring()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, holds := range r.byQueue {
		for h := range holds {
			h.bell.ring()
		}
	}
}

// maxNoticed is how many ids are sure to fit into the 8,000 bytes of a notification.
const maxNoticed = 256

const everyBell = " *"

// notice tells other processes which bells to ring: it is the sender, and then ids or everyBell.
func (db *DB) notice(queues map[int64]struct{}) string {
	if len(queues) > maxNoticed {
		return db.origin + everyBell
	}
	text := []byte(db.origin)
	for id := range queues {
		text = strconv.AppendInt(append(text, ' '), id, 10)
	}
	return string(text)
}

func (db *DB) hear(notice string) {
	origin, ids, _ := strings.Cut(notice, " ")
	if origin == db.origin {
		return
	}
	if strings.HasSuffix(notice, everyBell) {
		db.local.ringAll()
	}
	for field := range strings.FieldsSeq(ids) {
		if id, err := strconv.ParseInt(field, 10, 64); err == nil {
			db.local.ring(id)
		}
	}
}

// listen hears of other processes' commits, in a driver that receives. Its errors, and those of
// watch, only make it late, and are left for the consumers' own calls to meet and report.
func (db *DB) listen() {
	select {
	case <-db.local.receives:
	case <-db.ctx.Done():
	}
	for db.ctx.Err() == nil {
		_ = db.dialect.listen(db)
		_ = db.wait(db.ctx, nil, reviewInterval)
	}
}

// watch promotes pending rows, in a driver that receives or expects a caller's commit.
func (db *DB) watch() {
	select {
	case <-db.local.receives:
	case <-db.local.expects:
	case <-db.ctx.Done():
	}
	for db.ctx.Err() == nil {
		_ = db.wait(db.ctx, db.local.pending, min(db.promoteDue(), db.outboxInterval()))
	}
}

// outboxPoll is how often to look for the outbox rows of a process that has ended since its commit.
const outboxPoll = 500 * time.Millisecond

// outboxInterval returns how soon to look for callers' commits, of which PostgreSQL gives no notice.
// The driver that has added the rows looks often at first, and tells the others when it promotes them.
func (db *DB) outboxInterval() time.Duration {
	if db.dialect.embedded {
		return idleInterval
	}
	if last := db.local.outbox.Load(); last != nil {
		return min(time.Millisecond+time.Since(*last)/4, outboxPoll)
	}
	return outboxPoll
}

// promoteDue returns how soon to call it again.
func (db *DB) promoteDue() time.Duration {
	var left *int64
	if err := db.reads.query(db.ctx, `SELECT (SELECT min(due) FROM {pending}) - {now}`).into(&left); err != nil || left == nil {
		return idleInterval
	}
	if *left > 0 {
		return time.Duration(min(*left, idleInterval.Milliseconds())) * time.Millisecond
	}
	if db.write(db.ctx, &change{apply: func(*commit) error { return nil }}) != nil { // taking the lock promotes
		return idleInterval
	}
	return 0
}
