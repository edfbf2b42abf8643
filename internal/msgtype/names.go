package msgtype

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
)

// Names is the types that a bus with a codec has met, by their names on the wire. A handler there goes
// by the name alone, so no name may stand for two events. It is safe for concurrent use.
type Names struct{ infos sync.Map }

// Claim records the name of a type, unless another event has it.
func (n *Names) Claim(i *Info) error {
	if i.Name == "" {
		return nil
	}
	known, ok := n.infos.Load(i.Name)
	if !ok {
		known, _ = n.infos.LoadOrStore(i.Name, i)
	}
	if first := known.(*Info); first.Event != i.Event {
		return fmt.Errorf("%s and %s are different types, and both are named %q on the wire; add a MessageType method to each",
			first.fullName(), i.fullName(), i.Name)
	}
	return nil
}

// ClaimAll claims the names of all the types that a handler decodes into.
func (n *Names) ClaimAll(p *Param) error {
	for _, t := range p.Types {
		if err := n.Claim(Of(t)); err != nil {
			return err
		}
	}
	return n.Claim(p.Info)
}

// ByName returns the types of values by their names, for [Rules].
func ByName(values []any) (map[string]reflect.Type, error) {
	types := make(map[string]reflect.Type, len(values))
	for _, v := range values {
		if v == nil {
			return nil, errors.New("a value is nil")
		}
		i := Of(reflect.TypeOf(v))
		switch other := types[i.Name]; {
		case i.Err != nil:
			return nil, i.Err
		case i.Name == "":
			return nil, fmt.Errorf("%v has no name to know it by; declare a type", i.Type)
		case other != nil && other != i.Type:
			return nil, fmt.Errorf("%v and %v are both named %q", other, i.Type, i.Name)
		}
		types[i.Name] = i.Type
	}
	return types, nil
}
