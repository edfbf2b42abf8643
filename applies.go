package mq

import (
	"errors"
	"fmt"
)

// A role is a way of subscribing.
type role uint8

const (
	handlerRole role = 1 << iota
	batchRole
	pullRole
	declareRole
)

// limitedOptions lists the options that apply only to some roles. DeclareGroup may be given the
// options of its members, so that one list serves both.
var limitedOptions = []struct {
	option  stated
	roles   role
	problem string
}{
	{statedMiddleware, handlerRole | declareRole, "WithMiddleware wraps only handlers of single messages"},
	{statedBatch, batchRole | declareRole, "WithBatch applies only to Topic.SubscribeBatch"},
	{statedLease, pullRole | declareRole, "WithLease applies only to Topic.Pull; for a handler, see WithTimeout"},
	{statedConcurrency, ^pullRole, "WithConcurrency applies only to a handler; a puller has as many goroutines as call Receive"},
	{statedTimeout, ^pullRole, "WithTimeout applies only to a handler; for a puller, see WithLease"},
	{statedLimit, ^declareRole, "WithLimit applies to a member of a group, not to the group"},
}

// check refuses options that contradict each other, and a subscription's own that cannot apply to it.
// The bus's defaults serve all roles, and each takes what it can use.
func (s *settings) check(r role) error {
	for _, o := range limitedOptions {
		if s.stated&o.option != 0 && o.roles&r == 0 {
			return errors.New(o.problem)
		}
	}
	switch q := &s.queue; {
	case q.FailKey && q.KeepNoLetter:
		return errors.New("WithFailKey needs the letters that WithDiscardDeadLetters throws away")
	case q.FailKey && q.LetterLimit > 0:
		return errors.New("WithFailKey needs the letters that WithDeadLetterLimit throws away")
	}
	return nil
}

// checkTarget refuses a subscription's own option that cannot apply to the type that it takes.
func (t *target) checkTarget() error {
	if t.cfg.stated&statedTypes != 0 && !t.abstract() {
		return fmt.Errorf("WithTypes applies only to a handler of an interface, and this takes %v", t.typ)
	}
	return t.err
}
