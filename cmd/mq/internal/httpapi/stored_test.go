package httpapi

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mq/mq/cmd/mq/internal/service"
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

// The file was written by the first release, which was stopped with the message "leased" leased.
func TestADatabaseOfTheFirstReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	withRigOn(t, filepath.Join(dir, "version1.db"), func(r *rig) {
		long := strings.Repeat("n", 300)
		for name, want := range map[string][]service.Spec{
			"t":        {{Name: "s", Deliveries: 3, Lease: 2 * time.Second}, {Name: "a/b", Pattern: "orders.#", Deliveries: 2, Lease: 5 * time.Minute}},
			"orders.*": {{Name: long, Deliveries: 2, Lease: 5 * time.Minute}},
			"":         nil,
		} {
			topic, err := r.service.Topic(name)
			require.NoError(r, err)
			var got []service.Spec
			for _, s := range topic.Subscribers() {
				got = append(got, s.Spec())
			}
			assert.Equal(r, want, got)
		}
		assert.Equal(r, []string{"for both"}, texts(r.read("/topics/t/subscribers/a%2Fb")))
		assert.Equal(r, []string{"for both"}, texts(r.read("/topics/orders.*/subscribers/"+long)))

		waiting := r.read(sub)
		require.Equal(r, []string{"leased", "café 語", `{"ID":7}`}, texts(waiting))
		r.ok("DELETE "+sub+"/messages/d291ffeb976059311daa-108", "")
		assert.Equal(r, []string{"behind it"}, texts(r.read(sub)))

		r.expect("GET "+sub+"/dead", "", http.StatusOK, `{"message":"success","data":[
			{"id":"1799072813954417459_ea5be0fd","message":"rejected","topic":"t","key":"r","attempt":1,
				"reason":"rejected","error":"no address","at":"2027-01-04T14:26:53.98427Z"},
			{"id":"1799072813998130360_cb5c32ab","message":"exhausted","topic":"t","key":"","attempt":3,
				"reason":"attempts exhausted","error":"busy","at":"2027-01-04T14:26:54.101297Z"}]}`)
		r.expect("POST "+sub+"/dead/redrive", "", http.StatusOK, `{"message":"success","data":{"count":2}}`)
		r.publish("new")
		assert.Equal(r, []string{"rejected", "exhausted", "new"}, texts(r.read(sub)))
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
