package manual

import (
	"context"
	"database/sql"

	"github.com/mq/mq"
	"github.com/mq/mq/driver/sqldb"
)

var (
	ctx   context.Context
	m     *mq.MQ
	shop  *sql.DB
	order struct{ ID int }
	ship  func(any)
)
