package elastic

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAgreesWithAPlainMapAsItGrowsAndShrinks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var m Map[int, int]
	model := map[int]int{}
	for _, setOdds := range []float64{0.9, 0.01, 0.9, 0.01} {
		for step := range 20_000 {
			if key := random.IntN(2000); random.Float64() < setOdds {
				m.Set(key, step)
				model[key] = step
			} else {
				m.Delete(key)
				delete(model, key)
			}
			key := random.IntN(2000)
			require.Equal(t, model[key], m.Get(key))
		}
		assert.Equal(t, slices.Sorted(maps.Values(model)), slices.Sorted(m.Values()))
		assert.LessOrEqual(t, m.peak, max(small, 8*(m.Len()+1)))
	}
}
