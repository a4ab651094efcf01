// The two systems behind one interface, each through ioredis. A task is {id, deadline}, in Unix milliseconds.
// work(handle) starts a worker that calls handle(deadline) for each task, and returns a way to stop it.

const { Queue, Worker } = require("bullmq");
const Redis = require("ioredis");

const HOST = "127.0.0.1";
const PAYLOAD = { order: 1234567, action: "expire" };
const IN_FLIGHT = 100;

// With `acknowledged`, a task outlives a worker that dies, as a job of BullMQ does.
function lcnproxy(port, acknowledged) {
  const client = new Redis(port, HOST);
  const options = ["QUEUE", "q", "PAYLOAD", JSON.stringify(PAYLOAD)];
  if (acknowledged) options.push("RETRY", "30s");
  const set = ({ id, deadline }) => ["call", "TIMEOUT", "SET", id, "PXAT", deadline, ...options];

  async function run(commands) {
    for (const [error] of await client.pipeline(commands).exec()) if (error) throw error;
  }

  async function consume(popper, handle) {
    for (;;) {
      const popped = await popper.blmpop(0, 1, "q", "RIGHT", "COUNT", IN_FLIGHT).catch(() => null);
      if (!popped) return;
      const tasks = popped[1].map((element) => JSON.parse(element));
      for (const task of tasks) handle(Math.round(task.ttl * 1000));
      if (acknowledged) await run(tasks.map((task) => ["call", "TIMEOUT", "ACK", task.id, task.token]));
    }
  }

  return {
    add: (task) => client.call(...set(task).slice(1)),
    addMany: (tasks) => run(tasks.map(set)),
    cancelMany: (tasks) => run(tasks.map(({ id }) => ["call", "TIMEOUT", "CANCEL", id])),
    work(handle) {
      const popper = new Redis(port, HOST);
      const ended = consume(popper, handle);
      return () => (popper.disconnect(), ended);
    },
    close: () => client.quit(),
  };
}

function bullmq(port) {
  const connection = { host: HOST, port };
  const queue = new Queue("q", { connection });

  function job({ id, deadline }) {
    const timestamp = Date.now();
    const opts = { jobId: id, timestamp, delay: Math.max(deadline - timestamp, 1), removeOnComplete: true };
    return { name: "task", data: PAYLOAD, opts };
  }

  return {
    add: (task) => queue.add("task", PAYLOAD, job(task).opts),
    addMany: (tasks) => queue.addBulk(tasks.map(job)),
    work(handle) {
      const process = async ({ timestamp, opts }) => handle(timestamp + opts.delay);
      const worker = new Worker("q", process, { connection, concurrency: IN_FLIGHT });
      return () => worker.close();
    },
    close: () => queue.close(),
  };
}

module.exports = { HOST, IN_FLIGHT, bullmq, lcnproxy };
