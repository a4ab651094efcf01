// Memory, the cost of a command and lateness, while many tasks are pending.

const { setTimeout: sleep } = require("node:timers/promises");
const {
  cpuUs, distantTasks, feed, fire, growth, infoSum, median, now, percentile, printHeading, printRow, tasksAt,
  whole,
} = require("./workload");

/** @typedef {import("ioredis").Redis} Redis */
/** @typedef {import("./contenders").System} System */
/** @typedef {import("./contenders").Task} Task */

const FIRINGS = 10000; // one a millisecond
const SAMPLE = 10000;
const COUNTS = 200;

/**
 * Returns the bytes of Redis's memory that a task takes.
 * @param {Redis} redis @param {System} system @param {number} pending
 */
async function fill(redis, system, pending) {
  await redis.flushall();
  const bytes = await growth(() => infoSum(redis, "memory", "used_memory"), async () => {
    for (let left = pending; left > 0; left -= SAMPLE)
      await feed(system.addMany, distantTasks(Math.min(left, SAMPLE)));
    await sleep(1000); // for Redis to finish growing its tables
  });
  return bytes / pending;
}

/**
 * Microseconds of Redis's CPU for one SET and for one CANCEL.
 * @param {Redis} redis @param {System} system @param {number} rounds
 */
async function measureCosts(redis, system, rounds) {
  /** @param {System["addMany"]} act @param {Task[]} tasks */
  const cost = async (act, tasks) => (await growth(() => cpuUs(redis), () => feed(act, tasks))) / SAMPLE;
  const sets = [];
  const cancels = [];
  for (let round = 0; round < rounds; round++) {
    const tasks = distantTasks(SAMPLE);
    sets.push(await cost(system.addMany, tasks));
    if (system.cancelMany) cancels.push(await cost(system.cancelMany, tasks));
  }
  return { set: median(sets), cancel: median(cancels) };
}

/**
 * Milliseconds for the answer to how many tasks are in each state.
 * @param {System} system
 */
async function measureCounting(system) {
  const times = [];
  while (times.length < COUNTS) times.push(await growth(now, system.countByState));
  return median(times);
}

/**
 * @param {Redis} redis @param {string} label @param {System} system
 * @param {number} pending @param {number} rounds
 */
async function measureRow(redis, label, system, pending, rounds) {
  const bytes = await fill(redis, system, pending);
  const costs = await measureCosts(redis, system, rounds);
  const counting = await measureCounting(system);
  const start = now() + 2000;
  const lateness = await fire(system, tasksAt(FIRINGS, (n) => start + n));
  const [least, middle, p99] = [0, 0.5, 0.99].map((share) => percentile(lateness, share));
  const figures = [costs.set, costs.cancel, least, middle, p99].map((value) => value?.toFixed(1) ?? "");
  printRow(label, whole(pending), whole(bytes), counting.toFixed(2), ...figures);
}

/**
 * @param {Redis} redis @param {Record<string, System>} systems
 * @param {{pending: number, rounds: number}} sizes
 */
async function compareWithPending(redis, systems, { pending, rounds }) {
  printHeading(
    "", "pending", "bytes a task", "QUEUES, ms", "SET, µs", "CANCEL, µs", "least late, ms", "median", "p99");
  await measureRow(redis, "BullMQ", systems.bullmq, pending / 10, rounds);
  await measureRow(redis, "BLMPOP and ACK", systems.acknowledged, pending / 10, rounds);
  for (const count of [pending / 100, pending / 10, pending])
    await measureRow(redis, "TIMEOUT POP and ACK", systems.popped, count, rounds);
}

module.exports = { compareWithPending };
