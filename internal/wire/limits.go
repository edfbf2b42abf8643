package wire

import (
	"fmt"

	"github.com/mq/mq/internal/deepcopy"
)

const (
	// maxDecoded bounds the memory of a decoded value. It exceeds the limit on what is encoded,
	// because a value grows when it is decoded into interfaces or wider numbers.
	maxDecoded = 4 * deepcopy.MaxSize
	// maxHops bounds the pointers on one path, which use stack without adding a level.
	maxHops = 4 * deepcopy.MaxDepth
)

var errDecodesTooBig = fmt.Errorf("%w: more than %d MiB once decoded", deepcopy.ErrTooLarge, maxDecoded>>20)

// A budget is what one walk over a value may still use. An error ends the walk, so nothing is
// given back on the way out of one.
type budget struct {
	depth int   // arrays, maps and structs that are open
	room  int   // bytes of memory left
	spent error // for when there is none
}

// enter opens a level, which the caller closes with leave.
func (b *budget) enter() error {
	if b.depth++; b.depth > deepcopy.MaxDepth {
		return deepcopy.ErrTooDeep
	}
	return nil
}

func (b *budget) leave() { b.depth-- }

// spend accounts for n values of the given size. Empty values cost a byte, since they cost time.
func (b *budget) spend(n, size int) error {
	cost := uint64(n) * uint64(max(size, 1))
	if n > b.room || size > maxDecoded && n > 0 || cost > uint64(b.room) {
		return b.spent
	}
	b.room -= int(cost)
	return nil
}
