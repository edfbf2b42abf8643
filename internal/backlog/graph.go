package backlog

import "sync"

// A graph relates the queues whose handlers publish to the queues that they publish to. Its lock is
// taken last.
type graph struct {
	mu    sync.Mutex
	edges map[*Queue]map[*Queue]int // how often each has been added
}

// add adds an edge n times, or for a negative n takes it out.
func (g *graph) add(from, to *Queue, n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.edges == nil {
		g.edges = make(map[*Queue]map[*Queue]int)
	}
	if g.edges[from] == nil {
		g.edges[from] = make(map[*Queue]int)
	}
	if g.edges[from][to] += n; g.edges[from][to] == 0 {
		g.cut(from, to)
	}
}

func (g *graph) cut(from, to *Queue) {
	if delete(g.edges[from], to); len(g.edges[from]) == 0 {
		delete(g.edges, from)
	}
}

// remove takes out all the edges of q.
func (g *graph) remove(q *Queue) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.edges, q)
	for from := range g.edges {
		g.cut(from, q)
	}
}

// leads reports whether one edge or more lead from one queue to another.
func (g *graph) leads(from, to *Queue) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	seen := make(map[*Queue]bool)
	for next := []*Queue{from}; len(next) > 0; next = next[1:] {
		for q := range g.edges[next[0]] {
			if q == to {
				return true
			}
			if !seen[q] {
				seen[q], next = true, append(next, q)
			}
		}
	}
	return false
}
