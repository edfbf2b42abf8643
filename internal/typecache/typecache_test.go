package typecache_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mq/mq/internal/typecache"
)

func TestEachOfManyTypesIsComputedOnce(t *testing.T) {
	const types = 2000 // more than there are slots
	var cache typecache.Cache[int]
	computed := 0
	for range 2 {
		for n := range types {
			assert.Equal(t, n, cache.Get(reflect.ArrayOf(n, reflect.TypeFor[byte]()), func(t reflect.Type) int {
				computed++
				return t.Len()
			}))
		}
	}
	assert.Equal(t, types, computed)
}
