package guard_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq"
	"github.com/mq/mq/internal/guard"
)

// PanicError is a user's own error, with the name and the fields of the bus's.
type PanicError struct {
	Value any
	Stack []byte
}

func (p *PanicError) Error() string { return fmt.Sprint(p.Value) }
func (p *PanicError) Unwrap() error { return p.Value.(error) }

func TestAUsersErrorWithTheSameFieldsIsNoPanic(t *testing.T) {
	assert.Equal(t, mq.OutcomeRejected, mq.OutcomeOf(&PanicError{Value: mq.Reject(nil)}))
	assert.Equal(t, mq.OutcomeFailed, mq.OutcomeOf(&mq.PanicError{Value: mq.Reject(nil)}))
	assert.Equal(t, mq.OutcomeFailed, mq.OutcomeOf(guard.NewPanic(mq.Reject(nil))))

	_, found := errors.AsType[*PanicError](guard.NewPanic("boom"))
	assert.False(t, found)
}

func TestAWrappedPanicIsFoundUnderItsPublicType(t *testing.T) {
	err := fmt.Errorf("encoding: %w", guard.NewPanic("boom"))
	var p *mq.PanicError
	require.ErrorAs(t, err, &p)
	assert.Equal(t, "boom", p.Value)
	assert.ErrorIs(t, err, p)
	assert.NotErrorIs(t, err, &mq.PanicError{Value: p.Value, Stack: p.Stack})
}
