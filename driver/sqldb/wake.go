package sqldb

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A signal remembers one wake-up, so none is lost between a look at the database and the wait after it.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (sig signal) wake() {
	select {
	case sig <- struct{}{}:
	default:
	}
}

// pendingID stands in for a queue's id when rows have been added to {pending}.
const pendingID = 0

// A registry has the sessions of one driver, so that a commit or a notice can wake those of a queue.
type registry struct {
	pending  signal
	receives chan struct{} // closed at the first Receive
	expects  chan struct{} // closed at the first expectCommit
	once     sync.Once
	outbox   atomic.Pointer[time.Time] // when a caller's transaction was last given rows

	mu      sync.Mutex // guards the maps; a wake-up under it never blocks
	ids     map[int64]bool
	byQueue map[int64]map[*session]bool
}

func newRegistry() *registry {
	return &registry{
		pending: newSignal(), receives: make(chan struct{}), expects: make(chan struct{}),
		ids: make(map[int64]bool), byQueue: make(map[int64]map[*session]bool),
	}
}

func (r *registry) wanted() { r.once.Do(func() { close(r.receives) }) }

// expectCommit has watch look out for the commit of a caller's transaction.
func (r *registry) expectCommit() {
	if r.outbox.Swap(new(time.Now())) == nil {
		close(r.expects)
	}
	r.pending.wake()
}

// awaited returns the queues on which a Receive is under way.
func (r *registry) awaited() (queues []int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for queue, sessions := range r.byQueue {
		for sess := range sessions {
			if sess.receiving.Load() {
				queues = append(queues, queue)
				break
			}
		}
	}
	return queues
}

func (r *registry) add(sess *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byQueue[sess.queue.id] == nil {
		r.byQueue[sess.queue.id] = make(map[*session]bool)
	}
	r.ids[sess.id], r.byQueue[sess.queue.id][sess] = true, true
}

func (r *registry) remove(sess *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.ids, sess.id)
	delete(r.byQueue[sess.queue.id], sess)
	if len(r.byQueue[sess.queue.id]) == 0 {
		delete(r.byQueue, sess.queue.id)
	}
}

func (r *registry) has(consumer int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ids[consumer]
}

func (r *registry) wake(queue int64) {
	if queue == pendingID {
		r.pending.wake()
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for sess := range r.byQueue[queue] {
		sess.signal.wake()
	}
}

func (r *registry) wakeAll() {
	r.pending.wake()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sessions := range r.byQueue {
		for sess := range sessions {
			sess.signal.wake()
		}
	}
}

// maxNoticed is how many ids are sure to fit into the 8,000 bytes of a notification.
const maxNoticed = 256

const everyQueue = " *"

// notice tells other processes which queues to wake: it is the sender, and then ids or everyQueue.
func (db *DB) notice(queues map[int64]struct{}) string {
	if len(queues) > maxNoticed {
		return db.origin + everyQueue
	}
	text := []byte(db.origin)
	for id := range queues {
		text = strconv.AppendInt(append(text, ' '), id, 10)
	}
	return string(text)
}

func (db *DB) handleNotice(notice string) {
	origin, ids, _ := strings.Cut(notice, " ")
	if origin == db.origin {
		return
	}
	if strings.HasSuffix(notice, everyQueue) {
		db.local.wakeAll()
	}
	for field := range strings.FieldsSeq(ids) {
		if id, err := strconv.ParseInt(field, 10, 64); err == nil {
			db.local.wake(id)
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
