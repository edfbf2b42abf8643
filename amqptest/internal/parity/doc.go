// Package parity holds tests that take amqptest and a real RabbitMQ through the same steps, and
// demand the same frames from both. AMQP_URL names the real one.
package parity
