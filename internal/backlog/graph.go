package backlog

import "sync"

// A graph relates the queues whose handlers publish to the queues that they publish to. Its lock is
// taken last.
type graph struct {
	mu    sync.Mutex
	edges map[*Queue]map[*Queue]int64 // their weights, of which none is 0
}

func (g *graph) add(from, to *Queue, weight int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.put(from, to, g.edges[from][to]+weight)
}

func (g *graph) set(from, to *Queue, weight int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.put(from, to, weight)
}

func (g *graph) put(from, to *Queue, weight int64) {
	if g.edges == nil {
		g.edges = make(map[*Queue]map[*Queue]int64)
	}
	if g.edges[from] == nil {
		g.edges[from] = make(map[*Queue]int64)
	}
	if g.edges[from][to] = weight; weight == 0 {
		delete(g.edges[from], to)
	}
	if len(g.edges[from]) == 0 {
		delete(g.edges, from)
	}
}

// remove takes out all the edges of q.
func (g *graph) remove(q *Queue) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.edges, q)
	for from := range g.edges {
		g.put(from, q, 0)
	}
}

// leads reports whether one edge or more, each of at least some weight, lead from one queue to another.
func (g *graph) leads(from, to *Queue, least int64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	seen := make(map[*Queue]bool)
	for next := []*Queue{from}; len(next) > 0; next = next[1:] {
		for q, weight := range g.edges[next[0]] {
			switch {
			case weight < least:
			case q == to:
				return true
			case !seen[q]:
				seen[q], next = true, append(next, q)
			}
		}
	}
	return false
}
