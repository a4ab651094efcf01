// How many tasks a second each system schedules and delivers.

const {
  cpuUs, distantTasks, feed, fire, growth, median, now, percentile, printHeading, printRow, tasksAt, whole,
} = require("./workload");

/** @typedef {import("ioredis").Redis} Redis */
/** @typedef {import("./contenders").System} System */
/** @typedef {import("./contenders").Task} Task */

const LABELS = {
  single: "scheduled singly, 100 in flight",
  bulk: "scheduled in batches of 100, 10 in flight",
  backlog: "of a due backlog, through one worker",
};

/** @param {Redis} redis @param {System} system @param {number} count */
async function measureRates(redis, system, count) {
  /** @param {(tasks: Task[]) => Promise<unknown>} schedule */
  async function rateOf(schedule) {
    await redis.flushall();
    const tasks = distantTasks(count);
    return (count * 1000) / (await growth(now, () => schedule(tasks)));
  }

  const single = await rateOf((tasks) => feed(([task]) => system.add(task), tasks, 1, 100));
  const bulk = await rateOf((tasks) => feed(system.addMany, tasks));
  await redis.flushall();
  const due = now() + 500 + (2 * count * 1000) / bulk;
  let cpuBefore = 0;
  const noteCpu = async () => (cpuBefore = await cpuUs(redis));
  const lateness = await fire(system, tasksAt(count, () => due), noteCpu);
  const cpu = ((await cpuUs(redis)) - cpuBefore) / count;
  return { single, bulk, backlog: (count * 1000) / percentile(lateness, 1), cpu };
}

/**
 * The systems take turns, so that a change in the machine's speed affects all alike.
 * @param {Redis} redis @param {Record<string, System>} systems
 * @param {{tasks: number, rounds: number}} sizes
 */
async function compareRates(redis, systems, { tasks, rounds }) {
  /** @type {Record<string, Record<string, number>[]>} */
  const results = { plain: [], acknowledged: [], popped: [], bullmq: [] };
  for (let round = 0; round < rounds; round++)
    for (const name in results) results[name].push(await measureRates(redis, systems[name], tasks));

  printHeading("tasks a second", "without RETRY", "BLMPOP and ACK", "TIMEOUT POP and ACK", "BullMQ");
  /** @param {string} row */
  const medians = (row) => Object.values(results).map((runs) => median(runs.map((run) => run[row])));
  for (const [row, label] of Object.entries(LABELS)) {
    const rates = medians(row);
    const [bullmq] = rates.splice(-1);
    printRow(label, ...rates.map((rate) => `${whole(rate)} (${(rate / bullmq).toFixed(1)}x)`), whole(bullmq));
  }
  printRow("µs of Redis's CPU for a task of that backlog", ...medians("cpu").map((cpu) => cpu.toFixed(1)));
}

module.exports = { compareRates };
