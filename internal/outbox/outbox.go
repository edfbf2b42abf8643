// Package outbox carries a caller's database transaction in a context, from sqldb.InTx to the bus.
package outbox

import (
	"context"
	"sync/atomic"
)

type key struct{}

// used spares programs without an outbox a search of the context on every publish.
var used atomic.Bool

// With returns a context that carries tx, which must not be nil.
func With[Tx any](ctx context.Context, tx Tx) context.Context {
	if !used.Load() {
		used.Store(true)
	}
	return context.WithValue(ctx, key{}, tx)
}

// From returns the transaction that ctx carries, if it is a Tx.
func From[Tx any](ctx context.Context) (Tx, bool) {
	tx, ok := ctx.Value(key{}).(Tx)
	return tx, ok
}

// Carries reports whether ctx carries a transaction.
func Carries(ctx context.Context) bool { return used.Load() && ctx.Value(key{}) != nil }
