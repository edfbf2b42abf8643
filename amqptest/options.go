package amqptest

import "github.com/mq/mq/amqptest/internal/broker"

// An Option changes how a server behaves.
type Option func(*settings)

type settings struct{ release broker.Release }

// AsRabbitMQ43 makes the server behave as RabbitMQ 4.3 rather than 4.2. That release refuses
// transient queues that are not exclusive and x-consumer-timeout on classic queues, among other
// changes. They follow RabbitMQ's source, and have not been compared with a running 4.3.
func AsRabbitMQ43() Option { return func(s *settings) { s.release = broker.V43 } }
