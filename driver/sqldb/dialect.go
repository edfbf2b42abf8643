package sqldb

import (
	"context"
	"strings"
	"time"
)

// A dialect is all that differs between the databases. The rest of the package writes SQL once, with
// these macros:
//
//	{messages} and so on    the namespace's table
//	{prefix}                what begins the name of an index
//	{serial} {bytes}        the types of a key that only grows, and of any bytes
//	{now}                   the database's clock, in Unix milliseconds
//	{epoch}                 a number that changes whenever the database may have gone back in time
//	{locked}                ends a SELECT whose rows stay locked until the commit
//	{in}$1{/in}             tests for membership in a list
//	{inTexts}$1{/inTexts}   the same, in the text of a JSON array of strings
//	{each}$1{/each}         a list as a table of key, from 0, and value
//	{row}                   is a row's address
//	{among}SELECT…{/among}  tests for the rows whose addresses a query gives
//	{free}                  ends a query that locks its rows, and skips those that another has locked
type dialect struct {
	macros *strings.Replacer
	list   func([]int64) any // the argument for {in} and {each}

	begin string
	// lockSchema, in a transaction, keeps others from creating or migrating the tables.
	lockSchema string
	// hasTable counts the tables of the name $1.
	hasTable string
	// createMessages makes the one table whose best layout differs.
	createMessages []string
	// createOrdering, unless nil, makes what keeps the outbox in the order of its commits. hasOrdering
	// counts that on the table $1.
	createOrdering []string
	hasOrdering    string
	// addConsumer adds a consumer of the queue $1, with a lease of $2. No other ever has its id, in any epoch.
	addConsumer string

	// insert adds rows to {messages}, or to {pending} if pending is set, in order.
	insert func(ctx context.Context, s *statements, rows []row, pending bool) error
	// read returns the seq and record of up to limit rows, in order, and fetches none beyond the one
	// that passes so many bytes until it is asked for.
	read func(ctx context.Context, s *statements, from cursor, limit, bytes int) result
	// remove deletes spans of a queue's messages, and returns how many there were. In another epoch, it
	// and read find none.
	remove func(ctx context.Context, s *statements, epoch, queue int64, spans []span) (int64, error)
	// shortcut, unless nil, does the work of a whole commit of tx.ready in one statement, and so holds
	// the lock for no round trip. It does nothing and reports false if the version or tx.topology is
	// out of date, or a pending row is due.
	shortcut func(tx *commit) (bool, error)
	// callerRoutes returns the routes for a caller's transaction, or says why it cannot be joined.
	callerRoutes func(ctx context.Context, db *DB, tx *callerTx) (*routes, error)
	// notify, unless empty, sends $1 to other processes at the commit.
	notify string
	// listen wakes consumers for other connections' commits, until it fails or the driver closes.
	listen func(db *DB) error

	// admit and admitCaller, unless nil, fail with errMixed if going on could corrupt the database.
	admit       func(ctx context.Context, s *statements) error
	admitCaller func(ctx context.Context, tx *callerTx) error
	// release, unless nil, is called once the connections are closed.
	release func()
	// intact fails if commits no longer reach the database that the URL names.
	intact func() error
	// transient reports whether an error passes by itself. The pause before the next try grows from
	// firstPause to longestPause.
	transient                func(error) bool
	firstPause, longestPause time.Duration
	// embedded is set if statements wait for no network, and cost less than watching their context.
	embedded bool
}

// A cursor is the place in a lane just after a seq.
type cursor struct{ epoch, queue, lane, seq int64 }

// afterCursor ends a query, and takes a cursor's queue, lane and seq, and a limit.
const afterCursor = `FROM {messages} WHERE queue = $1 AND lane = $2 AND seq > $3 ORDER BY seq LIMIT $4`

var tables = []string{"state", "queues", "consumers", "messages", "pending", "letters", "catalogue"}

// newMacros adds the names of tables to a dialect's own pairs of macro and text.
func newMacros(qualifier, prefix string, pairs ...string) *strings.Replacer {
	for _, table := range tables {
		pairs = append(pairs, "{"+table+"}", qualifier+prefix+table)
	}
	return strings.NewReplacer(append(pairs, "{prefix}", prefix)...)
}
