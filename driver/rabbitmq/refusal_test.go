package rabbitmq

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
)

func TestOnlySomeErrorsArePermanent(t *testing.T) {
	for _, c := range []struct {
		code      int
		reason    string
		permanent bool
	}{
		{403, "ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN", true},
		{406, "PRECONDITION_FAILED - invalid arg 'x-consumer-timeout' for queue 'q' in vhost '/' of queue type rabbit_classic_queue", true},
		{530, "NOT_ALLOWED - access to vhost '/' refused for user 'app'", true},
		{530, "NOT_ALLOWED - access to vhost '/' refused for user 'app': connection limit (10) is reached", false},
		{403, "ACCESS_REFUSED - read access to queue 'q' in vhost '/' refused for user 'app', backend rabbit_auth_backend_http returned an error: timeout", false},
		{406, "PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out. Timeout value used: 1800000 ms", false},
		{320, "CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'", false},
		{541, "INTERNAL_ERROR - Could not add binding due to timeout", false},
	} {
		err := fmt.Errorf("doing: %w", &amqp.Error{Code: c.code, Reason: c.reason, Server: true})
		assert.Equal(t, c.permanent, isPermanent(err), c.reason)
	}
	assert.True(t, isTransient(&amqp.Error{Code: 506, Reason: "RESOURCE_ERROR - failed to deliver message: {not_found, …}", Server: true}))
	assert.False(t, isPermanent(amqp.ErrCredentials), "the client says so of any hang-up during a login")
}
