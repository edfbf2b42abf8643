package wire

import (
	"bytes"
	"fmt"
)

// Estimates of the memory that values take inside interfaces.
const (
	anySize        = 16
	sliceSize      = 24
	mapOverhead    = 48
	mapGroup       = 8   // a map that is not empty has room for at least this many entries
	maxInlineEntry = 128 // a map holds larger entries by pointer
)

// dynamic returns the value for an empty interface. Its Go type depends on the kind of value alone.
func (d *decoder) dynamic() (any, error) {
	t := &d.token
	if err := d.spend(len(t.data), 1); err != nil {
		return nil, err
	}
	switch t.kind {
	case tokenNil:
		return nil, nil
	case tokenBool:
		return t.bits != 0, nil
	case tokenString:
		return d.keep(t.data), nil
	case tokenBytes:
		return bytes.Clone(t.data), nil
	case tokenTime:
		return t.time()
	case tokenArray:
		return d.dynamicSlice()
	case tokenMap:
		return d.dynamicMap()
	case tokenExtension:
		return nil, t.mismatch(anywhere.typ)
	}
	return t.number()
}

func (d *decoder) dynamicSlice() (any, error) {
	if err := d.spend(1, sliceSize); err != nil {
		return nil, err
	}
	n, err := d.reserve(anySize)
	if err != nil {
		return nil, err
	}
	elems := make([]any, 0, n)
	err = d.members(func(i int) error {
		if err := d.extend(i, n, anySize); err != nil {
			return err
		}
		elem, err := d.dynamic()
		elems = append(elems, elem)
		return err
	})
	return elems, err
}

// dynamicMap returns a map[string]any, or a map[any]any if some key is not a string.
func (d *decoder) dynamicMap() (any, error) {
	n, err := d.reserveMap(2 * anySize)
	if err != nil {
		return nil, err
	}
	named := make(map[string]any, n)
	var others map[any]any
	err = d.members(func(i int) error {
		if err := d.extendMap(i, n, 2*anySize); err != nil {
			return err
		}
		if d.token.kind&(tokenString|tokenBytes) != 0 {
			return put(d, named, d.keep(d.token.data), (*decoder).dynamic)
		}
		key, err := d.dynamicKey()
		if err != nil {
			return err
		}
		if others == nil {
			others = map[any]any{}
		}
		return put(d, others, key, (*decoder).dynamic)
	})
	if others == nil {
		return named, err
	}
	for key, elem := range named {
		others[key] = elem
	}
	return others, err
}

func (d *decoder) dynamicKey() (any, error) {
	switch d.token.kind {
	case tokenArray, tokenMap:
		return nil, fmt.Errorf("%s cannot be a key", tokenNames[d.token.kind])
	case tokenBytes:
		return string(d.token.data), nil
	}
	return d.dynamic()
}

// reserveMap is reserve for a map, which takes memory even when it is empty.
func (d *decoder) reserveMap(entrySize int) (int, error) {
	if err := d.spend(1, mapOverhead); err != nil {
		return 0, err
	}
	return d.reserve(entrySize)
}

// extendMap is extend for a map, whose first entry brings room for a whole group.
func (d *decoder) extendMap(i, announced, entrySize int) error {
	if i == 0 {
		if err := d.spend(mapGroup, min(entrySize, maxInlineEntry)); err != nil {
			return err
		}
	}
	return d.extend(i, announced, entrySize)
}
