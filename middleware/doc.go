// Package middleware holds stock middleware for [mq.WithMiddleware]: an audit trail, deduplication,
// rate limiting and correlation ids.
//
//	m := mq.NewMQ(mq.WithMiddleware(middleware.Audit(slog.Default()), middleware.Dedupe(100_000)))
//
// Given to a bus, it wraps every handler of single messages; given to Subscribe, that one alone.
// An invalid argument makes Subscribe fail with an error that names it.
package middleware

import "github.com/mq/mq"

// invalid returns a middleware that cannot be installed. The bus turns its panic into an error.
func invalid(problem string) mq.Middleware {
	return func(mq.Handler) mq.Handler { panic("middleware." + problem) }
}
