http:
  port: 9090
  shutdown: 5s
  driver: sqlite
logging:
  level: warning
  type: json
  stderr: true
sqlite:
  db_name: données.db
  busy_timeout: 5000
write_buffer:
  batch_size: 100
  flush_interval: 100ms
metric:
  enable: true
