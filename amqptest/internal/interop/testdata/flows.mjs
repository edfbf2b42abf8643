// Three everyday flows through npm's amqplib, against the server that AMQP_URL names.
import assert from "node:assert/strict";
import { test } from "node:test";
import amqp from "amqplib";

const flow = (name, body) =>
  test(name, { timeout: 20_000 }, async (t) => {
    const channel = async () => {
      const connection = await amqp.connect(process.env.AMQP_URL);
      t.after(() => connection.close());
      return connection.createConfirmChannel();
    };
    await body(channel);
  });

// Consumes a queue, and returns a function that waits for the next message.
async function inbox(channel, queue, options) {
  let messages;
  const reader = new ReadableStream({ start: (controller) => (messages = controller) }).getReader();
  await channel.consume(queue, (message) => messages.enqueue(message), options);
  return async () => (await reader.read()).value;
}

flow("work queue", async (channel) => {
  const [boss, quitter, worker] = [await channel(), await channel(), await channel()];
  const { queue } = await boss.assertQueue("", { durable: true, autoDelete: true });
  await quitter.prefetch(1);
  await worker.prefetch(1);
  const [abandoned, next] = [await inbox(quitter, queue), await inbox(worker, queue)];
  for (const job of "abcd") boss.sendToQueue(queue, Buffer.from(job), { persistent: true });
  await boss.waitForConfirms();

  assert.equal(String((await abandoned()).content), "a");
  await quitter.close();
  const done = [];
  while (done.length < 4) {
    const job = await next();
    done.push(job.content + (job.fields.redelivered ? " again" : ""));
    worker.ack(job);
  }
  assert.deepEqual(done, ["b", "a again", "c", "d"]);
});

flow("topics", async (channel) => {
  const ch = await channel();
  const expected = {
    "kern.*": ["kern.critical", "kern.info"],
    "#.critical": ["kern.critical", "app.db.critical", "critical"],
  };
  const queues = {};
  for (const pattern in expected) {
    queues[pattern] = (await ch.assertQueue("", { exclusive: true })).queue;
    await ch.bindQueue(queues[pattern], "amq.topic", pattern);
  }
  const headers = { n: 300, ratio: 0.5, tags: ["a", true], nested: { none: null } };
  for (const key of ["kern.critical", "kern.info", "app.db.critical", "critical", "kern.a.b"]) {
    ch.publish("amq.topic", key, Buffer.alloc(200_000), { headers });
  }
  await ch.waitForConfirms();

  for (const [pattern, keys] of Object.entries(expected)) {
    for (const key of keys) {
      const { fields, properties, content } = await ch.get(queues[pattern], { noAck: true });
      assert.deepEqual([fields.routingKey, properties.headers, content.length], [key, headers, 200_000]);
    }
    assert.equal(await ch.get(queues[pattern]), false);
  }
});

flow("rpc", async (channel) => {
  const [server, client] = [await channel(), await channel()];
  const { queue } = await server.assertQueue("", { exclusive: true });
  await server.consume(queue, (request) => {
    const { replyTo, correlationId } = request.properties;
    server.sendToQueue(replyTo, Buffer.from(String(request.content ** 2)), { correlationId });
    server.ack(request);
  });

  const ownQueue = (await client.assertQueue("", { exclusive: true })).queue;
  for (const replyTo of [ownQueue, "amq.rabbitmq.reply-to"]) {
    const next = await inbox(client, replyTo, { noAck: true });
    client.sendToQueue(queue, Buffer.from("12"), { replyTo, correlationId: "call 1" });
    const { content, properties } = await next();
    assert.deepEqual([String(content), properties.correlationId], ["144", "call 1"]);
  }
});
