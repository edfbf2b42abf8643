package httpapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/driver/sqldb"
)

// entryOfT names the catalogue's entry of the topic t, by its SHA-256.
const entryOfT = "serve/topics/e3b98a4da31a127d4bde6e43033f66ba274cab0eb7eb1c70ec41402bf6273dd8"

// Databases hold this, so it may change only with a new version that still reads it.
func TestTheStoredFormatIsVersion1(t *testing.T) {
	withTopic(t, func(r *rig) {
		r.ok("POST /topics/t/subscribers", `[{"name":"a/b","pattern":"#"}]`)
		entries, err := r.store.Entries(r.Context())
		require.NoError(r, err)
		assert.JSONEq(r, `{"version":1,"name":"t","subscribers":[
			{"name":"s","deliveries":3,"lease_ns":2000000000},
			{"name":"a/b","pattern":"#","deliveries":2,"lease_ns":300000000000}]}`, entries[entryOfT])
		assert.Equal(r, []string{"serve:t/a%2Fb", "serve:t/s"}, r.queues())
	})
}

func TestANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	withTopic(t, func(r *rig) {
		require.NoError(r, r.store.SetEntry(r.Context(), entryOfT, `{"version":2}`))
		require.NoError(r, r.service.Close())
		_, err := r.openAnother()
		assert.ErrorContains(r, err, "stored in version 2")

		r.store.DB, err = sqldb.Open(r.Context(), r.url)
		require.NoError(r, err)
		defer r.store.Close()
		assert.Equal(r, []string{"serve:t/s"}, r.queues())
	})
}
