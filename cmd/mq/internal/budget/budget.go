// Package budget bounds the memory that concurrent requests hold together.
package budget

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// Free is what a request may hold without drawing on a budget, so that small ones never wait.
const Free = 64 << 10

// A Budget is a number of bytes for requests to share. It is safe for concurrent use.
type Budget struct {
	size  int
	bytes *semaphore.Weighted
}

// New returns a budget of so many bytes. A request that needs more takes all of it.
func New(size int) *Budget { return &Budget{size, semaphore.NewWeighted(int64(size))} }

// A Share is one request's part of a budget, which it must Release.
type Share struct {
	budget *Budget
	held   int
}

// Share returns a share that holds nothing yet.
func (b *Budget) Share() Share { return Share{budget: b} }

// TryReserve makes the share cover size bytes in all, and reports false if that would have to wait.
func (s *Share) TryReserve(size int) bool {
	if size <= max(Free, s.held) {
		return true
	}
	size = min(size, s.budget.size)
	if size > s.held && !s.budget.bytes.TryAcquire(int64(size-s.held)) {
		return false
	}
	s.held = size
	return true
}

// Reserve makes the share cover size bytes in all. It holds nothing while it waits, so that no two
// requests wait for each other.
func (s *Share) Reserve(ctx context.Context, size int) error {
	if s.TryReserve(size) {
		return nil
	}
	s.Release()
	size = min(size, s.budget.size)
	if err := s.budget.bytes.Acquire(ctx, int64(size)); err != nil {
		return err
	}
	s.held = size
	return nil
}

// Release gives back what the share holds. The share can be used again.
func (s *Share) Release() {
	if s.held > 0 {
		s.budget.bytes.Release(int64(s.held))
		s.held = 0
	}
}
