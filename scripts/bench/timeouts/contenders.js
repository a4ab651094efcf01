// The two systems behind one interface, each through ioredis.

const { Queue, Worker } = require("bullmq");
const { Redis } = require("ioredis");

/** @typedef {{id: string, deadline: number}} Task The deadline is in Unix milliseconds. */
/** @typedef {(deadline: number) => void} Handler */

/**
 * @typedef {object} System
 * @property {(task: Task) => Promise<unknown>} add
 * @property {(tasks: Task[]) => Promise<unknown>} addMany
 * @property {(tasks: Task[]) => Promise<unknown>} [cancelMany]
 * @property {() => Promise<unknown>} countByState
 * @property {(handle: Handler) => () => Promise<unknown>} work Starts a worker, and returns a way to stop it.
 * @property {() => Promise<unknown>} close
 */

const HOST = "127.0.0.1";
const PAYLOAD = { order: 1234567, action: "expire" };
const CONCURRENCY = 100;

const POPS = {
  list: ["BLMPOP", 0, 1, "q", "RIGHT", "COUNT", CONCURRENCY],
  proxy: ["TIMEOUT", "POP", "q", "BLOCK", 0, "COUNT", CONCURRENCY],
};

/**
 * @param {number} port
 * @param {boolean} acknowledged Then a task outlives a worker that dies, as a job of BullMQ does.
 * @param {keyof POPS} popFrom
 * @returns {System}
 */
function lcnproxy(port, acknowledged, popFrom) {
  const client = new Redis(port, HOST);

  /** @param {Task} task */
  function set({ id, deadline }) {
    const words = ["SET", id, "PXAT", deadline, "QUEUE", "q", "PAYLOAD", JSON.stringify(PAYLOAD)];
    if (acknowledged) words.push("RETRY", "30s");
    return words;
  }

  /** @param {(string | number)[][]} subcommands */
  async function runAll(subcommands) {
    const pipeline = client.pipeline();
    for (const words of subcommands) pipeline.call("TIMEOUT", words);
    for (const [error] of (await pipeline.exec()) ?? []) if (error) throw error;
  }

  /**
   * Like BullMQ's worker, it fetches more while the last ones are being acknowledged.
   * @param {Redis} popper
   * @param {Handler} handle
   */
  async function consume(popper, handle) {
    const [command, ...words] = POPS[popFrom];
    const pop = () =>
      popper.call(String(command), words).catch((error) => {
        if (popper.status === "ready") throw error;
      });
    let acknowledging = Promise.resolve();
    for (let popping = pop(); ; ) {
      const popped = /** @type {[string, string[]] | undefined} */ (await popping);
      if (!popped) return acknowledging;
      const tasks = popped[1].map((element) => JSON.parse(element));
      for (const task of tasks) handle(Math.round(task.ttl * 1000));
      popping = pop();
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
    countByState: () => client.call("TIMEOUT", "QUEUES"),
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

/** @param {number} port @returns {System} */
function bullmq(port) {
  const connection = { host: HOST, port };
  const queue = new Queue("q", { connection });

  /** @param {Task} task */
  function options({ id, deadline }) {
    const timestamp = Date.now();
    return { jobId: id, timestamp, delay: Math.max(deadline - timestamp, 1), removeOnComplete: true };
  }
  const job = (/** @type {Task} */ task) => ({ name: "task", data: PAYLOAD, opts: options(task) });

  return {
    add: (task) => queue.add("task", PAYLOAD, options(task)),
    addMany: (tasks) => queue.addBulk(tasks.map(job)),
    countByState: () => queue.getJobCounts(),
    work(handle) {
      /** @param {import("bullmq").Job} job */
      const processJob = async ({ timestamp, opts }) => handle(timestamp + (opts.delay ?? 0));
      const worker = new Worker("q", processJob, { connection, concurrency: CONCURRENCY });
      return () => worker.close();
    },
    close: () => queue.close(),
  };
}

module.exports = { HOST, bullmq, lcnproxy };
