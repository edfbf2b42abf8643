package lazyctx_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mq/mq/internal/lazyctx"
)

type key struct{}

// A view is all that can be seen of a context.
type view struct {
	err, cause error
	deadline   time.Time
	value      any
	done       bool
}

func look(ctx context.Context) (v view) {
	v.cause, v.err, v.value = context.Cause(ctx), ctx.Err(), ctx.Value(key{})
	v.deadline, _ = ctx.Deadline()
	select {
	case <-ctx.Done():
		v.done = true
	default:
	}
	return v
}

func TestATimeoutIsLikeTheStandardOne(t *testing.T) {
	errParent := errors.New("the parent's cause")
	for _, end := range []string{"none", "deadline", "cancel", "parent", "parent's deadline"} {
		for _, use := range []string{"untouched", "asked", "derived from"} {
			t.Run(fmt.Sprint(end, ", ", use), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					parent, cancelParent := context.WithCancelCause(context.WithValue(t.Context(), key{}, 7))
					defer cancelParent(nil)
					if end == "parent's deadline" {
						var cancel func()
						parent, cancel = context.WithTimeout(parent, time.Second)
						defer cancel()
					}
					lazy := lazyctx.WithTimeout(parent, time.Minute)
					standard, cancel := context.WithTimeout(parent, time.Minute)
					defer lazy.Cancel()
					defer cancel()
					var seen context.Context = lazy
					switch use {
					case "asked":
						assert.NoError(t, lazy.Err())
					case "derived from":
						var cancel func()
						seen, cancel = context.WithCancel(lazy)
						defer cancel()
					}
					switch end {
					case "deadline":
						<-standard.Done()
					case "parent's deadline":
						<-parent.Done()
					case "cancel":
						lazy.Cancel()
						cancel()
					case "parent":
						cancelParent(errParent)
					}
					synctest.Wait()
					assert.Equal(t, look(standard), look(seen))
				})
			})
		}
	}
}

func TestATimeoutThatNobodyWaitsOnIsOneAllocation(t *testing.T) {
	assert.LessOrEqual(t, testing.AllocsPerRun(100, func() {
		ctx := lazyctx.WithTimeout(context.Background(), time.Hour)
		if ctx.Err() != nil || ctx.Value(key{}) != nil {
			t.Fatal("it has ended, or has a value")
		}
		ctx.Cancel()
	}), 1.0)
}
