package manual

import (
	"net/http"

	"github.com/mq/mq"
	"github.com/mq/mq/mqdebug"
)

var m *mq.MQ
