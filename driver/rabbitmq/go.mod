module github.com/mq/mq/driver/rabbitmq

go 1.26.0

require (
	github.com/rabbitmq/amqp091-go v1.17.0
	github.com/mq/mq v0.0.0-20270104165614-7818471d0fad
	github.com/stretchr/testify v1.12.1
	golang.org/x/sync v0.25.0
)

require (
	github.com/vmihailenco/msgpack/v5 v5.4.1 // indirect
	github.com/vmihailenco/tagparser/v2 v2.0.0 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
)
