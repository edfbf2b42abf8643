package wire

import (
	"bytes"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/mq/mq/internal/typecache"
)

// A format is what differs between msgpack and JSON.
type format struct {
	// textual marks JSON, whose keys are strings and whose only bytes are base64 slices.
	textual      bool
	tags         []string // struct tags, strongest first
	marshalers   []hook
	unmarshalers []hook

	marshalNative   func(pointer any) ([]byte, error)
	unmarshalNative func(data []byte, pointer any) error
	newWriter       func() writer
	newReader       func() reader

	plans              typecache.Cache[*plan]
	encoders, decoders sync.Pool
}

// A writer appends tokens to a buffer of its own.
type writer interface {
	null()
	bool(bool)
	int(int64)
	uint(uint64)
	float(f float64, bits int) error
	string(string) error
	bytes([]byte)
	time(time.Time) error
	raw([]byte) // one whole encoded value
	open(kind tokenKind, n int)
	key(string) error
	close(kind tokenKind)

	output() *buffer
	result() []byte // valid until the buffer is emptied
}

// A buffer is what the writers have in common.
type buffer struct{ buf []byte }

func (b *buffer) output() *buffer { return b }

// A reader splits untrusted data into tokens, and allocates for no length that the data claims.
type reader interface {
	reset(data []byte) error
	next(*token) error
	// member reads the first token of member i of the open array or map, which has the given kind
	// and announced length. It reports false at the end instead.
	member(t *token, kind tokenKind, length, i int) (bool, error)
	// knownKey passes the key of member i of the open map, if it is as a writer wrote key.
	knownKey(key []byte, length, i int) bool
	// since returns the input from the start of t to the reader's position.
	since(t *token) []byte
	// left returns how many bytes are unread.
	left() int
	// end fails if anything follows the value.
	end() error
	// forget lets go of the input.
	forget()
}

// An input is what the readers have in common.
type input struct {
	data []byte
	pos  int
}

func (in *input) since(t *token) []byte { return in.data[t.start:in.pos] }
func (in *input) left() int             { return len(in.data) - in.pos }
func (in *input) forget()               { in.data = nil }

// pass moves past prefix, if that comes next.
func (in *input) pass(prefix []byte) bool {
	if !bytes.HasPrefix(in.data[in.pos:], prefix) {
		return false
	}
	in.pos += len(prefix)
	return true
}

// A tokenKind is one bit, so that kinds can be joined into sets.
type tokenKind uint16

const (
	tokenNil tokenKind = 1 << iota
	tokenBool
	tokenInt  // fits int64
	tokenUint // above math.MaxInt64
	tokenFloat
	tokenDecimal // a JSON number, still as text
	tokenString
	tokenBytes
	tokenTime
	tokenExtension
	tokenArray
	tokenMap

	numberToken = tokenInt | tokenUint | tokenFloat | tokenDecimal
	anyToken    = ^tokenKind(0)
)

var tokenNames = map[tokenKind]string{
	tokenNil: "nil", tokenBool: "a boolean", tokenInt: "a number", tokenUint: "a number",
	tokenFloat: "a number", tokenDecimal: "a number", tokenString: "a string", tokenBytes: "bytes",
	tokenTime: "a time", tokenExtension: "a msgpack extension", tokenArray: "an array", tokenMap: "a map",
}

// A token is a scalar, or the start of an array or map.
type token struct {
	kind  tokenKind
	bits  uint64 // of a boolean or number; or the length of an array or map, where the format tells it
	data  []byte // of a string, bytes, decimal or extension; valid until the next token
	start int    // offset in the input
}

func (t *token) mismatch(into reflect.Type) error {
	return fmt.Errorf("cannot put %s into %s", tokenNames[t.kind], into)
}
