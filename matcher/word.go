package matcher

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"strings"
	"sync/atomic"
)

// A word is one word of a topic or pattern, ready to be looked up.
type word struct {
	key  wordKey
	hash uint32
	long string // the text, unless the key holds it
}

// A wordKey lets words be compared in two registers. Where a word and its one-byte delimiter fit,
// the key is those bytes, so equal keys mean equal words. Any other word's key holds only a hash
// of it, after eight delimiters, so it never equals a short word's key.
type wordKey struct{ low, high uint64 }

// The seeds are random, so that nobody can choose words that collide.
var (
	seed              = maphash.MakeSeed()
	lowSeed, highSeed = rand.Uint64(), rand.Uint64()
)

// read sets w to the first word of s, and returns its length.
func (w *word) read(s, delimiter string) (length int) {
	delimiters := uint64(delimiter[0]) * lowBits
	if len(delimiter) == 1 {
		low := firstBytes(s, delimiters)
		if found := zeroBytes(low ^ delimiters); found != 0 {
			w.set(wordKey{low: upToFirstByte(low, found)}, "")
			return firstByte(found)
		}
		high := firstBytes(s[8:], delimiters)
		if found := zeroBytes(high ^ delimiters); found != 0 {
			w.set(wordKey{low, upToFirstByte(high, found)}, "")
			return 8 + firstByte(found)
		}
	}
	text, _, _ := strings.Cut(s, delimiter)
	w.set(wordKey{delimiters, maphash.String(seed, text) | 1}, text)
	return len(text)
}

func (w *word) set(key wordKey, long string) {
	high, low := bits.Mul64(key.low^lowSeed, key.high^highSeed)
	w.key, w.hash, w.long = key, uint32((high^low)*goldenRatio>>32), long
}

// A wordFilter is a set of words that may claim more than it was given, but never less.
type wordFilter struct{ bits atomic.Uint32 }

func (f *wordFilter) add(w *word)          { f.bits.Or(w.filterBit()) }
func (f *wordFilter) mayHold(w *word) bool { return f.bits.Load()&w.filterBit() != 0 }
func (f *wordFilter) isEmpty() bool        { return f.bits.Load() == 0 }
func (f *wordFilter) clear()               { f.bits.Store(0) }

func (w *word) filterBit() uint32 { return 1 << (w.hash >> 27) }

// The rest treats a uint64 as eight bytes, the lowest first, and works on all of them at once.
const (
	lowBits     = 0x0101010101010101
	highBits    = 0x8080808080808080
	goldenRatio = 0x9e3779b97f4a7c15 // multiplying by it stirs each bit into the higher ones
)

// firstBytes returns the first eight bytes of s followed by padding.
func firstBytes(s string, padding uint64) uint64 {
	if len(s) >= 8 {
		return binary.LittleEndian.Uint64([]byte(s[:8]))
	}
	for i := len(s) - 1; i >= 0; i-- {
		padding = padding<<8 | uint64(s[i])
	}
	return padding
}

// zeroBytes marks each zero byte of x by its high bit. Only the first mark is sure to be right:
// later bytes may be marked wrongly.
func zeroBytes(x uint64) uint64 { return (x - lowBits) &^ x & highBits }

// firstByte returns the position of the first marked byte.
func firstByte(marks uint64) int { return bits.TrailingZeros64(marks) / 8 }

// upToFirstByte clears the bytes of x that come after the first marked one.
func upToFirstByte(x, marks uint64) uint64 { return x & (marks ^ (marks - 1)) }
