// The two systems behind one interface, each through ioredis. A task is {id, deadline}, in Unix milliseconds.
// work(handle) starts a worker that calls handle(deadline) for each task, and returns a way to stop it.

const { Queue, Worker } = require("bullmq");
const Redis = require("ioredis");

const HOST = "127.0.0.1";
const PAYLOAD = { order: 1234567, action: "expire" };
const CONCURRENCY = 100;

// With `acknowledged`, a task outlives a worker that dies, as a job of BullMQ does.
function lcnproxy(port, acknowledged) {
  const client = new Redis(port, HOST);

  function set({ id, deadline }) {
    const words = ["SET", id, "PXAT", deadline, "QUEUE", "q", "PAYLOAD", JSON.stringify(PAYLOAD)];
    if (acknowledged) words.push("RETRY", "30s");
    return words;
  }

  async function runAll(subcommands) {
    const pipeline = client.pipeline();
    for (const words of subcommands) pipeline.call("TIMEOUT", words);
    for (const [error] of await pipeline.exec()) if (error) throw error;
  }

  // Like BullMQ's worker, it fetches more while the last ones are being acknowledged.
  async function consume(popper, handle) {
    let acknowledging;
    for (;;) {
      const popped = await popper.blmpop(0, 1, "q", "RIGHT", "COUNT", CONCURRENCY).catch(() => null);
      if (!popped) return acknowledging;
      const tasks = popped[1].map((element) => JSON.parse(element));
      for (const task of tasks) handle(Math.round(task.ttl * 1000));
      if (!acknowledged) continue;
      const earlier = acknowledging;
      acknowledging = runAll(tasks.map((task) => ["ACK", task.id, task.token]));
      await earlier;
    }
  }

  return {
    add: (task) => client.call("TIMEOUT", set(task)),
    addMany: (tasks) => runAll(tasks.map(set)),
    cancelMany: (tasks) => runAll(tasks.map(({ id }) => ["CANCEL", id])),
    work(handle) {
      const popper = new Redis(port, HOST);
      const ended = consume(popper, handle);
      return () => {
        popper.disconnect();
        return ended;
      };
    },
    close: () => client.quit(),
  };
}

function bullmq(port) {
  const connection = { host: HOST, port };
  const queue = new Queue("q", { connection });

  function options({ id, deadline }) {
    const timestamp = Date.now();
    return { jobId: id, timestamp, delay: Math.max(deadline - timestamp, 1), removeOnComplete: true };
  }
  const job = (task) => ({ name: "task", data: PAYLOAD, opts: options(task) });

  return {
    add: (task) => queue.add("task", PAYLOAD, options(task)),
    addMany: (tasks) => queue.addBulk(tasks.map(job)),
    work(handle) {
      const processJob = async ({ timestamp, opts }) => handle(timestamp + opts.delay);
      const worker = new Worker("q", processJob, { connection, concurrency: CONCURRENCY });
      return () => worker.close();
    },
    close: () => queue.close(),
  };
}

module.exports = { HOST, bullmq, lcnproxy };
