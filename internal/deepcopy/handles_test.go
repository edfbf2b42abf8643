package deepcopy_test

import (
	"context"
	"crypto/elliptic"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type account struct {
	mu      sync.Mutex
	entries []int
}

func TestNestedHandlesPassAsTheyAre(t *testing.T) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for _, handle := range []any{
		make(chan int), io.EOF, t.Context(), reflect.TypeFor[int](), time.Local, timer, os.Stdout,
		slog.Default(), regexp.MustCompile("a"), elliptic.P256(), new(net.TCPConn),
		new(account), new(sync.RWMutex), new(sync.WaitGroup), new(sync.Once), new(sync.Map), new([1]account),
	} {
		assert.True(t, copyOf(t, []any{handle})[0] == handle, "%T", handle)
	}

	type fields struct {
		err     error
		ctx     context.Context
		account *account
	}
	v := fields{&fs.PathError{}, t.Context(), new(account)}
	assert.True(t, copyOf(t, v) == v)
}

func TestWhatOnlyLooksLikeAHandleIsCopied(t *testing.T) {
	type marked struct {
		_ [0]sync.Mutex
		n int
	}
	type refersToLock struct{ mu *sync.Mutex }
	for _, data := range []any{&marked{n: 1}, &refersToLock{mu: new(sync.Mutex)}, new(atomic.Int64), new(net.TCPAddr), new(runtime.MemStats)} {
		copied := copyOf(t, []any{data})[0]
		assert.Equal(t, data, copied)
		assert.NotSame(t, data, copied)
	}

	event := &fs.PathError{Op: "open"}
	assert.NotSame(t, event, copyOf(t, event), "an error that is the value itself")
}

func TestValuesWithUnusualPointers(t *testing.T) {
	attr := slog.Group("request", "path", "/orders/7", "status", 200)
	assert.Equal(t, attr.String(), copyOf(t, attr).String())

	callers := make([]uintptr, 1)
	runtime.Callers(1, callers)
	frame, _ := runtime.CallersFrames(callers).Next()
	assert.True(t, *copyOf(t, &frame) == frame)

	assert.Same(t, time.Local, copyOf(t, time.Local))
}

func TestLocksInACopyAreFree(t *testing.T) {
	type locks struct {
		mu       sync.Mutex
		rw       [2]sync.RWMutex
		group    sync.WaitGroup
		accounts []account
		byName   map[string]struct{ sync.Mutex }
	}
	v := &locks{accounts: []account{{entries: []int{1}}}, byName: map[string]struct{ sync.Mutex }{"a": {}}}
	v.mu.Lock()
	v.rw[0].Lock()
	v.rw[1].RLock()
	v.group.Add(1)
	v.accounts[0].mu.Lock()

	free := &locks{accounts: []account{{entries: []int{1}}}, byName: map[string]struct{ sync.Mutex }{"a": {}}}
	assert.Equal(t, free, copyOf(t, v))
	byValue, _, err := tryCopyAny(reflect.ValueOf(v).Elem().Interface())
	require.NoError(t, err)
	assert.Equal(t, reflect.ValueOf(free).Elem().Interface(), byValue)
	assert.False(t, v.mu.TryLock(), "the original stays locked")
}

func TestPointersBackToALockedValueFollowTheCopy(t *testing.T) {
	type cart struct {
		sync.Mutex
		items []struct{ owner, movedFrom *cart }
		self  any
	}
	v, other := new(cart), new(cart)
	v.items, v.self = append(v.items, struct{ owner, movedFrom *cart }{v, other}), v

	copied := copyOf(t, v)
	assert.NotSame(t, v, copied)
	assert.Same(t, copied, copied.items[0].owner)
	assert.Same(t, copied, copied.self)
	assert.Same(t, other, copied.items[0].movedFrom)
}

func TestCopyUnderAContendedLock(t *testing.T) {
	v := &account{entries: []int{0}}
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 200 {
				v.mu.Lock()
				v.entries[0]++
				copied, _, err := tryCopy(v)
				assert.NoError(t, err)
				assert.Equal(t, &account{entries: v.entries}, copied)
				v.mu.Unlock()
			}
		})
	}
	group.Wait()
}

func TestOnceStaysDone(t *testing.T) {
	var once sync.Once
	calls := 0
	copyOf(t, &once).Do(func() { calls++ })
	once.Do(func() { calls++ })
	copyOf(t, &once).Do(func() { calls++ })
	assert.Equal(t, 2, calls)
}

func TestCondAndPoolStartAfresh(t *testing.T) {
	cond := sync.NewCond(new(sync.Mutex))
	cond.Signal() // records its own address
	assert.NotPanics(t, copyOf(t, cond).Signal)
	assert.Same(t, cond.L, copyOf(t, cond).L)

	pool := &sync.Pool{New: func() any { return "new" }}
	pool.Put(new(1))
	assert.Equal(t, "new", copyOf(t, pool).Get())
}

func TestContainersOfSyncAndAtomic(t *testing.T) {
	type value struct {
		pointer atomic.Pointer[[]int]
		value   atomic.Value
		table   sync.Map
		unused  sync.Map
	}
	data := []int{1}
	v := new(value)
	v.pointer.Store(&data)
	v.value.Store(data)
	v.table.Store("data", data)

	copied := copyOf(t, v)
	data[0] = 2
	v.table.Clear()

	assert.Equal(t, []int{1}, *copied.pointer.Load())
	assert.Equal(t, []int{1}, copied.value.Load())
	stored, _ := copied.table.Load("data")
	assert.Equal(t, []int{1}, stored)
	copied.unused.Store(1, 1)
	_, leaked := v.unused.Load(1)
	assert.False(t, leaked)
}

func TestBuilderCanBeWrittenTo(t *testing.T) {
	var v strings.Builder
	v.WriteString("a")
	copied := copyOf(t, &v)
	require.NotPanics(t, func() { copied.WriteString("b") })
	v.WriteString("c")
	assert.Equal(t, "ab", copied.String())
}
