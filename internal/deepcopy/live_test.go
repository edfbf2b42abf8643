package deepcopy_test

import (
	"bytes"
	"context"
	"crypto/ecdh"
	"crypto/elliptic"
	"go/types"
	"image/color"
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
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type account struct {
	mu      sync.Mutex
	entries []int
}

func TestHandlesPassAsTheyAre(t *testing.T) {
	type (
		byPointer  struct{ Mu *sync.RWMutex }
		byLocker   struct{ L sync.Locker }
		byCond     struct{ Changed *sync.Cond }
		byEmbedded struct{ *account }
		byField    struct{ Guard byEmbedded }
		counted    struct{ Hits [2]atomic.Int64 }
		ownCounter atomic.Int64
	)
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for _, live := range []any{
		make(chan int), t.Context(), reflect.TypeFor[int](), time.Local, timer, os.Stdout,
		slog.Default(), regexp.MustCompile("a"), new(net.TCPConn),
		io.EOF, &fs.PathError{}, elliptic.P256(), ecdh.P256(), color.RGBAModel, types.Typ[types.Int],
		new(account), new(sync.RWMutex), new(sync.WaitGroup), new(sync.Once), new(sync.Map), new([1]account),
		new(atomic.Int64), new(atomic.Value), new(atomic.Pointer[int]),
		new(byPointer), new(byLocker), new(byCond), &byEmbedded{new(account)}, new(byField), new(counted), new(ownCounter),
	} {
		assert.True(t, copyOf(t, []any{live})[0] == live, "a nested %T", live)
		top, _, err := tryCopyAny(live)
		require.NoError(t, err)
		assert.True(t, top == live, "%T", live)
	}

	type fields struct {
		err     error
		pathErr *fs.PathError
		ctx     context.Context
		account *account
		out     io.Writer
		in      io.ReadCloser
	}
	v := fields{&fs.PathError{}, &fs.PathError{}, t.Context(), new(account), new(bytes.Buffer), io.NopCloser(new(bytes.Buffer))}
	assert.True(t, copyOf(t, v) == v)
}

type embedsItself struct {
	*embedsItself
	n int
}

func TestWhatOnlyLooksLikeAHandleIsCopied(t *testing.T) {
	type (
		marked struct {
			_ [0]sync.Mutex
			n int
		}
		job struct {
			done    *sync.WaitGroup
			rows    *atomic.Int64
			account *account
		}
	)
	for _, data := range []any{
		&marked{n: 1}, &job{new(sync.WaitGroup), new(atomic.Int64), new(account)}, &embedsItself{new(embedsItself), 1},
		bytes.NewBufferString("a"), new(net.TCPAddr), new(runtime.MemStats),
	} {
		copied := copyOf(t, []any{data})[0]
		assert.Equal(t, data, copied)
		assert.NotSame(t, data, copied)
	}
	reader := struct{ io.Reader }{strings.NewReader("a")}
	assert.NotSame(t, reader.Reader, copyOf(t, reader).Reader)
}

// byValue copies what p points to as the element of a slice, since p itself is live.
func byValue[T any](t *testing.T, p *T) *T { return &copyOf(t, unsafe.Slice(p, 1))[0] }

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
	assert.Equal(t, free, byValue(t, v))
	boxed, _, err := tryCopyAny(reflect.ValueOf(v).Elem().Interface())
	require.NoError(t, err)
	assert.Equal(t, reflect.ValueOf(free).Elem().Interface(), boxed)
	assert.False(t, v.mu.TryLock(), "the original stays locked")
}

func TestCopyUnderAContendedLock(t *testing.T) {
	v := &account{entries: []int{0}}
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 200 {
				v.mu.Lock()
				v.entries[0]++
				copied, _, err := tryCopy(unsafe.Slice(v, 1))
				assert.NoError(t, err)
				assert.Equal(t, []account{{entries: v.entries}}, copied)
				v.mu.Unlock()
			}
		})
	}
	group.Wait()
}

func TestOnceStaysDone(t *testing.T) {
	var once sync.Once
	calls := 0
	byValue(t, &once).Do(func() { calls++ })
	once.Do(func() { calls++ })
	byValue(t, &once).Do(func() { calls++ })
	assert.Equal(t, 2, calls)
}

func TestCondAndPoolStartAfresh(t *testing.T) {
	cond := sync.NewCond(new(sync.Mutex))
	cond.Signal() // records its own address
	assert.NotPanics(t, byValue(t, cond).Signal)
	assert.Same(t, cond.L, byValue(t, cond).L)

	pool := &sync.Pool{New: func() any { return "new" }}
	pool.Put(new(1))
	assert.Equal(t, "new", byValue(t, pool).Get())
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

	copied := byValue(t, v)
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
