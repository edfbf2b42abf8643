package routecache_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/internal/routecache"
)

func put[R any](c *routecache.Cache[R], topic string, weight int, route R) {
	c.Put(topic, c.Stamp(topic), weight, func() R { return route })
}

func routesOf[R any](c *routecache.Cache[R], topic string) (routes []R) {
	for e := c.Get(topic); e != nil; e = e.Next {
		routes = append(routes, e.Route)
	}
	return routes
}

func TestNoRouteOutlivesAChangeThatCouldMatchIt(t *testing.T) {
	type route struct {
		topic   string
		changes int
	}
	var cache routecache.Cache[route]
	random := rand.New(rand.NewPCG(1, 2))
	changes, hits := make(map[string]int), 0 // by first word
	for range 100_000 {
		first := strconv.Itoa(random.IntN(100))
		topic := first + "." + strconv.Itoa(random.IntN(1+random.IntN(30)))
		if random.IntN(500) == 0 {
			first = []string{first, first, first, "*", "#"}[random.IntN(5)]
			[]func(string){cache.Added, cache.Removed}[random.IntN(2)](first + ".*")
			changes[first]++
			continue
		}
		want := route{topic, changes[first] + changes["*"] + changes["#"]}
		if e := cache.Get(topic); e == nil {
			put(&cache, topic, 1, want)
		} else {
			require.Equal(t, want, e.Route)
			cache.Favour(e)
			hits++
		}
	}
	assert.Greater(t, hits, 10_000)
}

func TestARouteFoundDuringAChangeIsStale(t *testing.T) {
	var cache routecache.Cache[int]
	stamp := cache.Stamp("a.b")
	cache.Added("a.*")
	cache.Put("a.b", stamp, 1, func() int { return 1 })
	assert.Nil(t, cache.Get("a.b"))
	put(&cache, "a.b", 1, 2)
	assert.Equal(t, []int{2}, routesOf(&cache, "a.b"))
}

func TestSiblingsAndWeightsAreBounded(t *testing.T) {
	var cache routecache.Cache[int]
	for i := range 100 {
		put(&cache, "a", 1, i)
		routes := routesOf(&cache, "a")
		require.Equal(t, i, routes[0])
		require.Len(t, routes, 1+i%17)
	}
	cache.Removed("a")
	for i := range 3 {
		put(&cache, "a", 500_000, -i)
	}
	assert.Equal(t, -1, cache.Get("a").Route)
}
