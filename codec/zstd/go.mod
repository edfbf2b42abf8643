module github.com/mq/mq/codec/zstd

go 1.26.0

require (
	github.com/klauspost/compress v1.20.4
	github.com/mq/mq v0.0.0-20270104165614-7818471d0fad
	github.com/stretchr/testify v1.12.1
)

require (
	github.com/vmihailenco/msgpack/v5 v5.4.1 // indirect
	github.com/vmihailenco/tagparser/v2 v2.0.0 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
	golang.org/x/sync v0.25.0 // indirect
)
