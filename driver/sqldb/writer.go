package sqldb

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A commit takes no further changes once it has this many, or this many bytes.
	batchChanges = 1024
	batchBytes   = 8 << 20
	maxYield     = time.Millisecond
	// commitTimeout is when a connection that does not answer is given up.
	commitTimeout = time.Minute
)

// A change is one caller's part of a commit.
type change struct {
	// apply may run again if its transaction is rolled back.
	apply func(*commit) error
	kind  kind
	size  int

	ctx     context.Context // once it has ended, the change is no longer begun
	refused error
	done    chan error
}

type kind int

const (
	locking   kind = iota // needs the namespace's lock
	appending             // needs it too, but only routes messages and adds their rows
	unlocked              // neither adds messages nor touches queues or sessions
)

// A refusal fails one change alone, and undoes nothing.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// errInDoubt marks a failure of the commit itself, after which nothing may be tried again.
var errInDoubt = errors.New("the commit may or may not have happened")

// A writer makes changes, on one connection and in one goroutine. Those that arrive during a commit
// share the next, and so its write to disk.
type writer struct {
	db          *DB
	changes     chan *change
	swept       time.Time
	leftPending int                   // rows that the last commit has left pending, for the next to promote on top of its usual number
	stalled     atomic.Pointer[error] // why the present batch is being tried again

	mu         sync.Mutex // guards the connection for a whole transaction, since Open, Close and polls use it too
	conn       *sql.Conn  // nil until it is needed
	statements *statements
}

func newWriter(db *DB) *writer { return &writer{db: db, changes: make(chan *change, batchChanges)} }

func (db *DB) writerOf(c *change) *writer {
	if c.kind == unlocked {
		return db.sideWriter
	}
	return db.writer
}

// write returns once the change is on disk. If ctx ends first, it may still be made.
func (db *DB) write(ctx context.Context, c *change) error {
	if err := db.submit(ctx, c); err != nil {
		return err
	}
	select {
	case err := <-c.done:
		return err
	case <-ctx.Done():
		return db.writerOf(c).explain(ctx.Err())
	case <-db.ctx.Done():
		return context.Cause(db.ctx)
	}
}

// writeIdempotent is write for a change that does no harm if made twice, and so outlasts a lost commit.
func (db *DB) writeIdempotent(ctx context.Context, c change) error {
	err := db.write(ctx, new(c))
	if errors.Is(err, errInDoubt) {
		err = db.write(ctx, new(c))
	}
	return err
}

func (db *DB) submit(ctx context.Context, c *change) error {
	c.done = make(chan error, 1)
	if c.ctx == nil {
		c.ctx = ctx
	}
	select {
	case db.writerOf(c).changes <- c:
		return nil
	case <-ctx.Done():
		return db.writerOf(c).explain(ctx.Err())
	case <-db.ctx.Done():
		return context.Cause(db.ctx)
	}
}

// explain adds to a context's error what has held the writer up.
func (w *writer) explain(err error) error {
	if cause := w.stalled.Load(); cause != nil {
		return fmt.Errorf("%w, after: %w", err, *cause)
	}
	return err
}

func (w *writer) run() {
	for crowded := false; ; {
		select {
		case first := <-w.changes:
			if crowded {
				w.yield()
			}
			batch := []*change{first}
			for size := first.size; len(w.changes) > 0 && len(batch) < batchChanges && size < batchBytes; {
				c := <-w.changes
				batch, size = append(batch, c), size+c.size
			}
			crowded = len(batch) > 1
			w.settle(batch)
		case <-w.db.ctx.Done():
			return
		}
	}
}

// yield lets callers that are ready to run join the commit. With none, it returns at once.
func (w *writer) yield() {
	for waiting, start := -1, time.Now(); waiting != len(w.changes) && time.Since(start) < maxYield; runtime.Gosched() {
		waiting = len(w.changes)
	}
}

// settle commits a batch and answers its callers. If the database refuses it, it is halved until the
// change at fault stands alone.
func (w *writer) settle(batch []*change) {
	err := w.db.retry(w.db.ctx, func() error {
		if batch = slices.DeleteFunc(batch, w.dropAbandoned); len(batch) == 0 {
			return nil
		}
		err := w.commit(batch)
		if err != nil {
			w.stalled.Store(&err)
		}
		return err
	})
	w.stalled.Store(nil)
	if err != nil && len(batch) > 1 && !errors.Is(err, errInDoubt) && w.db.ctx.Err() == nil {
		w.settle(batch[:len(batch)/2])
		w.settle(batch[len(batch)/2:])
		return
	}
	for _, c := range batch {
		if err != nil {
			c.done <- err
		} else {
			c.done <- c.refused
		}
	}
}

func (w *writer) dropAbandoned(c *change) bool {
	err := c.ctx.Err()
	if err != nil {
		c.done <- w.explain(err)
	}
	return err != nil
}

// transact runs body in a transaction.
func (w *writer) transact(ctx context.Context, body func(*statements) error) error {
	return w.use(ctx, func(s *statements) error {
		if _, err := s.exec(ctx, s.dialect.begin); err != nil {
			return err
		}
		if err := body(s); err != nil {
			if w.mustReconnect(err) {
				return err // with no rollback, so that a pooler gives up its own connection too
			}
			if _, stuck := s.exec(ctx, `ROLLBACK`); stuck != nil {
				w.drop()
			}
			return err
		}
		if _, err := s.exec(ctx, `COMMIT`); err != nil {
			return w.doubt(err)
		}
		return s.dialect.intact()
	})
}

// doubt is for the failure of a commit. It hides the cause's type, which must not count as transient.
func (w *writer) doubt(err error) error {
	w.drop()
	return fmt.Errorf("%w: %s", errInDoubt, err.Error())
}

// use gives the connection to f.
func (w *writer) use(ctx context.Context, f func(*statements) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if stopped := context.Cause(w.db.ctx); stopped != nil {
		return stopped
	}
	if w.conn != nil && w.conn.Raw(validate) != nil {
		w.drop()
	}
	if w.conn == nil {
		conn, err := w.db.pool.Conn(ctx)
		if err != nil {
			return err
		}
		w.conn, w.statements = conn, &statements{dialect: w.db.dialect, on: conn}
	}
	if err := w.db.admit(ctx, w.statements); err != nil {
		return err
	}
	err := f(w.statements)
	if err != nil && w.mustReconnect(err) {
		w.drop()
	}
	return err
}

func (w *writer) mustReconnect(err error) bool {
	return !w.db.dialect.embedded && w.db.dialect.transient(err)
}

// validate asks a connection what the pool would, if the writer ever gave it back.
func validate(conn any) error {
	if v, ok := conn.(sqldriver.Validator); ok && !v.IsValid() {
		return sql.ErrConnDone
	}
	return nil
}

// drop closes the connection, and keeps it out of the pool, since it may be inside a transaction.
func (w *writer) drop() {
	switch {
	case w.conn == nil:
	case w.db.isMixed(): // see abandoned
		_, _ = w.statements.exec(context.Background(), `ROLLBACK`) // there may be nothing to roll back
	default:
		w.statements.close()
		_ = w.conn.Raw(func(any) error { return sqldriver.ErrBadConn }) // it returns that error
		w.conn = nil
	}
}

func (w *writer) disconnect() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drop()
}
