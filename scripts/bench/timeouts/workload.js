// Making tasks, feeding them to a system, and summing up.

/** @typedef {import("ioredis").Redis} Redis */
/** @typedef {import("./contenders").System} System */
/** @typedef {import("./contenders").Task} Task */

const DAY = 86400000;
const BATCH = 100;
const BATCHES_IN_FLIGHT = 10;

const now = () => performance.timeOrigin + performance.now();
/** @param {number[]} values @param {number} share */
const percentile = (values, share) =>
  [...values].sort((a, b) => a - b)[Math.floor((values.length - 1) * share)];
const median = (/** @type {number[]} */ values) => percentile(values, 0.5);
const whole = (/** @type {number} */ value) => Math.round(value).toLocaleString("en-US");

/** @param {string[]} cells */
function printRow(...cells) {
  console.log(`| ${cells.join(" | ")} |`);
}

/** @param {string[]} cells */
function printHeading(...cells) {
  printRow(...cells);
  printRow(...cells.map(() => "---"));
}

let serial = 1e7;

/** @param {number} count @param {(n: number) => number} deadlineOf @returns {Task[]} */
function tasksAt(count, deadlineOf) {
  return Array.from({ length: count }, (_, n) => ({
    id: `order-${serial++}`,
    deadline: Math.ceil(deadlineOf(n)),
  }));
}

/**
 * Deadlines in no order are the dearest for a sorted set.
 * @param {number} count
 */
function distantTasks(count) {
  return tasksAt(count, () => Date.now() + DAY * (1 + Math.random()));
}

/**
 * Calls act with `size` tasks at a time, and keeps `lanes` such calls in flight.
 * @param {System["addMany"]} act @param {Task[]} tasks
 */
async function feed(act, tasks, size = BATCH, lanes = BATCHES_IN_FLIGHT) {
  let next = 0;
  async function lane() {
    while (next < tasks.length) await act(tasks.slice(next, (next += size)));
  }
  await Promise.all(Array.from({ length: lanes }, lane));
}

/**
 * By how much measure() rises during act().
 * @param {() => number | Promise<number>} measure @param {() => Promise<unknown>} act
 */
async function growth(measure, act) {
  const before = await measure();
  await act();
  return (await measure()) - before;
}

/** @param {Redis} redis @param {string} section @param {string[]} fields */
async function infoSum(redis, section, ...fields) {
  const text = await redis.info(section);
  return fields.reduce((sum, field) => sum + Number(text.match(new RegExp(`^${field}:(.*)`, "m"))?.[1]), 0);
}

/** @param {Redis} redis */
const cpuUs = async (redis) => (await infoSum(redis, "cpu", "used_cpu_user", "used_cpu_sys")) * 1e6;

/**
 * Returns how late each task reached a waiting worker, in milliseconds. Calls `scheduled` before any is due.
 * @param {System} system @param {Task[]} tasks @param {() => Promise<unknown>} [scheduled]
 */
async function fire(system, tasks, scheduled) {
  await feed(system.addMany, tasks);
  await scheduled?.();
  if (now() > tasks[0].deadline) throw new Error("the tasks were due before they were all scheduled");
  /** @type {number[]} */
  const lateness = [];
  /** @type {() => Promise<unknown>} */
  let stop = () => Promise.resolve();
  await new Promise((resolve) => {
    stop = system.work((deadline) => {
      if (lateness.push(now() - deadline) === tasks.length) resolve(null);
    });
  });
  await stop();
  return lateness;
}

module.exports = {
  cpuUs, distantTasks, feed, fire, growth, infoSum, median, now, percentile, printHeading, printRow, tasksAt,
  whole,
};
