package mq

import (
	"fmt"
	"sync"
)

// typeNames is the types that a bus with a codec has met, by their names on the wire. A handler there
// goes by the name alone, so no name may stand for two events.
type typeNames struct{ kinds sync.Map }

// claim records the name of k, unless another event has it.
func (n *typeNames) claim(k *kind) error {
	if k.name == "" {
		return nil
	}
	known, ok := n.kinds.Load(k.name)
	if !ok {
		known, _ = n.kinds.LoadOrStore(k.name, k)
	}
	if first := known.(*kind); first.event != k.event {
		return fmt.Errorf("%s and %s are different types, and both are named %q on the wire; add a MessageType method to each",
			first.fullName(), k.fullName(), k.name)
	}
	return nil
}

// claimAll claims the names of all the types that a subscription decodes into.
func (n *typeNames) claimAll(t *target) error {
	for _, typ := range t.cfg.types {
		if err := n.claim(kindOf(typ)); err != nil {
			return err
		}
	}
	return n.claim(t.kind)
}

// fullName tells the kind from one of the same name in another package.
func (k *kind) fullName() string {
	t := k.declared
	if t == nil {
		t = k.base
	}
	return fmt.Sprintf("%v (from %s)", k.base, t.PkgPath())
}
