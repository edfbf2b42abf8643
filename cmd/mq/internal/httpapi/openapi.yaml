openapi: 3.0.3
info:
  title: mq serve
  version: "1"
  description: >
    Durable queues over HTTP. Delivery is at least once. Request bodies are UTF-8 JSON of up to 8 MiB,
    whose field names match in any case. A field or query parameter that is unknown, or given twice, gets
    a 400 that names it. The token is needed only if the service was given one.
security:
  - {}
  - token: []

paths:
  /topics:
    post:
      operationId: createTopic
      summary: Create a topic with its first subscribers
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Topic'}
      responses:
        '200': {$ref: '#/components/responses/Success'}
        '400': {$ref: '#/components/responses/Invalid'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /topics/{topic}:
    parameters:
      - {$ref: '#/components/parameters/topic'}
    delete:
      operationId: deleteTopic
      summary: Delete a topic with its subscribers, their messages and dead letters
      responses:
        '200': {$ref: '#/components/responses/Success'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /topics/{topic}/messages:
    parameters:
      - {$ref: '#/components/parameters/topic'}
    post:
      operationId: publish
      summary: Publish a message, which is on disk before the reply
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Outgoing'}
      responses:
        '200': {$ref: '#/components/responses/Success'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /topics/{topic}/messages/batch:
    parameters:
      - {$ref: '#/components/parameters/topic'}
    post:
      operationId: publishBatch
      summary: Publish messages in order, all or none
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Batch'}
      responses:
        '200': {$ref: '#/components/responses/Success'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /topics/{topic}/subscribers:
    parameters:
      - {$ref: '#/components/parameters/topic'}
    get:
      operationId: listSubscribers
      summary: List the subscribers, with their counts
      responses:
        '200': {$ref: '#/components/responses/Subscribers'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}
    post:
      operationId: addSubscribers
      summary: Add subscribers, all or none
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/NewSubscribers'}
      responses:
        '200': {$ref: '#/components/responses/Success'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /topics/{topic}/subscribers/{subscriber}:
    parameters:
      - {$ref: '#/components/parameters/topic'}
      - {$ref: '#/components/parameters/subscriber'}
    get:
      operationId: read
      summary: Wait for messages and lease them, oldest first and one per key
      parameters:
        - name: timeout
          in: query
          required: true
          description: How long to wait, as a positive Go duration. More than 2m counts as 2m.
          schema: {type: string, example: 5s}
        - name: limit
          in: query
          description: The most to return. A read also ends with the message that takes it to 4 MiB.
          schema: {type: integer, minimum: 1, maximum: 1000, default: 10}
        - name: details
          in: query
          description: Whether to add topic, key, attempt and receipt to each message.
          schema: {type: boolean, default: false}
      responses:
        '200': {$ref: '#/components/responses/Messages'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}
    delete:
      operationId: removeSubscriber
      summary: Remove a subscriber with its messages and dead letters
      responses:
        '200': {$ref: '#/components/responses/Success'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /topics/{topic}/subscribers/{subscriber}/messages/{id}:
    parameters:
      - {$ref: '#/components/parameters/topic'}
      - {$ref: '#/components/parameters/subscriber'}
      - {$ref: '#/components/parameters/id'}
      - {$ref: '#/components/parameters/receipt'}
    delete:
      operationId: ack
      summary: Acknowledge a message, which is off the disk before the reply
      responses:
        '200': {$ref: '#/components/responses/Success'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /topics/{topic}/subscribers/{subscriber}/messages/{id}/nack:
    parameters:
      - {$ref: '#/components/parameters/topic'}
      - {$ref: '#/components/parameters/subscriber'}
      - {$ref: '#/components/parameters/id'}
      - {$ref: '#/components/parameters/receipt'}
    post:
      operationId: nack
      summary: Give a leased message back, which uses an attempt
      requestBody:
        required: false
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Nack'}
      responses:
        '200': {$ref: '#/components/responses/Success'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /topics/{topic}/subscribers/{subscriber}/messages/{id}/extend:
    parameters:
      - {$ref: '#/components/parameters/topic'}
      - {$ref: '#/components/parameters/subscriber'}
      - {$ref: '#/components/parameters/id'}
      - {$ref: '#/components/parameters/receipt'}
    post:
      operationId: extend
      summary: Move the end of a lease
      requestBody:
        required: false
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Extension'}
      responses:
        '200': {$ref: '#/components/responses/Success'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /topics/{topic}/subscribers/{subscriber}/dead:
    parameters:
      - {$ref: '#/components/parameters/topic'}
      - {$ref: '#/components/parameters/subscriber'}
    get:
      operationId: listDeadLetters
      summary: List dead letters, oldest first
      parameters:
        - name: limit
          in: query
          description: The most to return.
          schema: {type: integer, minimum: 1, maximum: 1000, default: 100}
      responses:
        '200': {$ref: '#/components/responses/DeadLetters'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}
    delete:
      operationId: discardAll
      summary: Discard all dead letters
      responses:
        '200': {$ref: '#/components/responses/Count'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /topics/{topic}/subscribers/{subscriber}/dead/redrive:
    parameters:
      - {$ref: '#/components/parameters/topic'}
      - {$ref: '#/components/parameters/subscriber'}
    post:
      operationId: redriveAll
      summary: Put all dead letters back, with their attempts reset
      responses:
        '200': {$ref: '#/components/responses/Count'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /topics/{topic}/subscribers/{subscriber}/dead/{id}:
    parameters:
      - {$ref: '#/components/parameters/topic'}
      - {$ref: '#/components/parameters/subscriber'}
      - {$ref: '#/components/parameters/id'}
    delete:
      operationId: discard
      summary: Discard a dead letter
      responses:
        '200': {$ref: '#/components/responses/Count'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /topics/{topic}/subscribers/{subscriber}/dead/{id}/redrive:
    parameters:
      - {$ref: '#/components/parameters/topic'}
      - {$ref: '#/components/parameters/subscriber'}
      - {$ref: '#/components/parameters/id'}
    post:
      operationId: redrive
      summary: Put a dead letter back, with its attempts reset
      responses:
        '200': {$ref: '#/components/responses/Count'}
        '400': {$ref: '#/components/responses/Invalid'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /health:
    get:
      operationId: health
      summary: Check that the database answers
      responses:
        '200': {$ref: '#/components/responses/Success'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /openapi.yaml:
    get:
      operationId: openAPI
      summary: Get this file
      responses:
        '200': {$ref: '#/components/responses/OpenAPI'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}

  /debug/mq:
    get:
      operationId: page
      summary: Get the live page, or its facts as JSON
      security: [{}, {token: []}, {password: []}]
      parameters:
        - {name: json, in: query, allowEmptyValue: true, schema: {type: string, enum: ['', subscriptions, retries, letters, takers]}}
      responses:
        '200':
          description: The page or a view, as package mqdebug documents them.
          content:
            text/html: {schema: {type: string}}
            application/json: {schema: {type: object}}
        '401': {$ref: '#/components/responses/Unauthorized'}
        default: {$ref: '#/components/responses/PageFailure'}
    post:
      operationId: pageAction
      summary: Act from the live page, if the service has -page-actions
      security: [{}, {token: []}, {password: []}]
      parameters:
        - {name: action, in: query, required: true, schema: {type: string, enum: [redrive, discard, pause, resume]}}
        - {name: subscription, in: query, schema: {type: string}}
      responses:
        '200':
          description: It is done. Package mqdebug documents the reply and further parameters.
          content:
            application/json: {schema: {type: object}}
        '401': {$ref: '#/components/responses/Unauthorized'}
        default: {$ref: '#/components/responses/PageFailure'}

  /metrics:
    get:
      operationId: metrics
      summary: Scrape the metrics
      responses: &scrape
        '200':
          description: The metrics, in Prometheus's format.
          content:
            text/plain: {schema: {type: string}}
        '404': {description: Metrics are off.}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}

  /prometheus/metrics:
    get:
      operationId: blockqueueMetrics
      summary: Scrape the metrics, at blockqueue's path
      responses: *scrape

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
    password: {type: http, scheme: basic, description: The token as the password of any user.}

  parameters:
    topic: {name: topic, in: path, required: true, description: 'A name, never a pattern.', schema: {type: string}}
    subscriber: {name: subscriber, in: path, required: true, schema: {type: string}}
    id: {name: id, in: path, required: true, description: The id of a message., schema: {type: string}}
    receipt:
      name: receipt
      in: query
      description: >
        The lease's receipt, from a read with details=true. It is refused if the message has been leased again.
        Without one, a nack or extend is refused if an earlier lease of the message has run out.
      schema: {type: string, minLength: 1}

  responses:
    Success:
      description: Done.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Success'}
    Subscribers:
      description: The subscribers, oldest first.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [message, data]
            properties:
              message: {type: string, enum: [success]}
              data: {type: array, items: {$ref: '#/components/schemas/Subscriber'}}
    Messages:
      description: The leased messages. There are none if the time has passed, or the service is stopping.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [message, data]
            properties:
              message: {type: string, enum: [success]}
              data: {type: array, items: {$ref: '#/components/schemas/Message'}}
    DeadLetters:
      description: The letters.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [message, data]
            properties:
              message: {type: string, enum: [success]}
              data: {type: array, items: {$ref: '#/components/schemas/DeadLetter'}}
    Count:
      description: How many letters there were.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [message, data]
            properties:
              message: {type: string, enum: [success]}
              data: {type: object, required: [count], properties: {count: {type: integer}}}
    OpenAPI:
      description: This file.
      content:
        application/yaml: {}
    Invalid:
      description: The request is malformed, or past a limit.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}
    Unauthorized:
      description: The token is missing or wrong.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}
    Forbidden:
      description: The request is from another site's page, or names a foreign host.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}
    PageFailure:
      description: The page refused the request, or could not serve it.
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: {type: string}}}
    NotFound:
      description: There is no such topic, subscriber, message or dead letter.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}
    Conflict:
      description: The name is taken, the message is not leased, or the receipt is stale or needed.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}
    TooLarge:
      description: The body is over 8 MiB.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}
    Unavailable:
      description: The database is full or out of reach, or too many large requests are under way. The request may still have taken effect.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}

  schemas:
    Success:
      type: object
      additionalProperties: false
      required: [message]
      properties:
        message: {type: string, enum: [success]}
    Failure:
      type: object
      additionalProperties: false
      required: [message, error]
      properties:
        message: {type: string, enum: [failure, not found, Conflict]}
        error: {type: string}
    Topic:
      type: object
      additionalProperties: false
      required: [subscribers]
      properties:
        name: {type: string, description: 'Up to 1,024 bytes.'}
        subscribers: {$ref: '#/components/schemas/NewSubscribers'}
    NewSubscribers:
      type: array
      minItems: 1
      maxItems: 10000
      items:
        type: object
        additionalProperties: false
        properties:
          name: {type: string, description: 'Up to 1,024 bytes.'}
          pattern:
            type: string
            description: "Take the messages of all topics that match, in place of this one's. * is one word, and # any number."
            example: orders.*.paid
          option:
            type: object
            additionalProperties: false
            properties:
              max_attempts: {type: integer, minimum: 0, default: 1, description: How often a message is delivered again. 0 counts as 1.}
              visibility_duration: {type: string, default: 5m, description: 'How long a lease lasts, as a positive Go duration.'}
    Subscriber:
      type: object
      additionalProperties: false
      required: [name, unpublished_message, unacked_message]
      properties:
        name: {type: string}
        pattern: {type: string}
        unpublished_message: {type: integer, description: Messages that wait.}
        unacked_message: {type: integer, description: Messages that are leased.}
    Outgoing:
      type: object
      additionalProperties: false
      properties:
        message: {type: string}
        key: {type: string, description: 'Messages of one key are leased one at a time, in order. Up to 255 bytes.'}
    Batch:
      type: array
      minItems: 1
      maxItems: 1000
      items: {$ref: '#/components/schemas/Outgoing'}
    Message:
      type: object
      additionalProperties: false
      required: [id, message]
      properties:
        id: {type: string}
        message: {type: string}
        topic: {type: string}
        key: {type: string}
        attempt: {type: integer, description: 1 on the first delivery since the service started.}
        receipt: {type: string, description: 'Names this lease to ack, nack and extend.'}
    Nack:
      type: object
      additionalProperties: false
      properties:
        error: {type: string, description: 'The cause, of which a dead letter keeps the first 4 KiB.'}
        delay: {type: string, description: 'How long until it comes again, as a Go duration. By default 100ms, doubling up to 30s.'}
        reject: {type: boolean, description: Make it a dead letter now.}
    Extension:
      type: object
      additionalProperties: false
      properties:
        duration: {type: string, description: 'From now, as a Go duration. By default the visibility_duration.'}
    DeadLetter:
      type: object
      additionalProperties: false
      required: [id, message, topic, key, attempt, reason, error, at]
      properties:
        id: {type: string}
        message: {type: string}
        topic: {type: string}
        key: {type: string}
        attempt: {type: integer}
        reason: {type: string, example: attempts exhausted}
        error: {type: string}
        at: {type: string, format: date-time}
