// Memory, the cost of a command and lateness, while many tasks are pending.

const { setTimeout: sleep } = require("node:timers/promises");
const {
  distantTasks, feed, fire, growth, median, now, percentile, printHeading, printRow, tasksAt, whole,
} = require("./workload");

const FIRINGS = 10000; // one a millisecond
const SAMPLE = 10000;

async function infoSum(redis, section, ...fields) {
  const text = await redis.info(section);
  return fields.reduce((sum, field) => sum + Number(text.match(new RegExp(`^${field}:(.*)`, "m"))[1]), 0);
}

// Returns the bytes of Redis's memory that a task takes.
async function fill(redis, system, pending) {
  await redis.flushall();
  const bytes = await growth(() => infoSum(redis, "memory", "used_memory"), async () => {
    for (let left = pending; left > 0; left -= SAMPLE)
      await feed(system.addMany, distantTasks(Math.min(left, SAMPLE)));
    await sleep(1000); // for Redis to finish growing its tables
  });
  return bytes / pending;
}

// Microseconds of Redis's CPU for one SET and for one CANCEL.
async function measureCosts(redis, system, rounds) {
  const cpuSeconds = () => infoSum(redis, "cpu", "used_cpu_user", "used_cpu_sys");
  const cost = async (act, tasks) => ((await growth(cpuSeconds, () => feed(act, tasks))) * 1e6) / SAMPLE;
  const sets = [];
  const cancels = [];
  for (let round = 0; round < rounds; round++) {
    const tasks = distantTasks(SAMPLE);
    sets.push(await cost(system.addMany, tasks));
    if (system.cancelMany) cancels.push(await cost(system.cancelMany, tasks));
  }
  return { set: median(sets), cancel: median(cancels) };
}

async function measureRow(redis, label, system, pending, rounds) {
  const bytes = await fill(redis, system, pending);
  const costs = await measureCosts(redis, system, rounds);
  const start = now() + 2000;
  const lateness = await fire(system, tasksAt(FIRINGS, (n) => start + n));
  const [least, middle, p99] = [0, 0.5, 0.99].map((share) => percentile(lateness, share));
  const figures = [costs.set, costs.cancel, least, middle, p99].map((value) => value?.toFixed(1) ?? "");
  printRow(label, whole(pending), whole(bytes), ...figures);
  return { ...costs, least, p99 };
}

// Prints a table, and returns [target, whether it is met] for each target.
async function compareWithPending(redis, systems, { pending, rounds }) {
  printHeading("", "pending", "bytes a task", "SET, µs", "CANCEL, µs", "least late, ms", "median", "p99");
  await measureRow(redis, "BullMQ", systems.bullmq, pending / 10, rounds);
  const few = await measureRow(redis, "lcnproxy", systems.acknowledged, pending / 10, rounds);
  const many = await measureRow(redis, "lcnproxy", systems.acknowledged, pending, rounds);
  const nearlyFlat = many.set < 1.5 * few.set && many.cancel < 1.5 * few.cancel;
  return [
    ["p99 lateness under 5 ms", many.p99 < 5],
    ["none early", Math.min(few.least, many.least) >= 0],
    ["SET and CANCEL within 1.5x at ten times the tasks", nearlyFlat],
  ];
}

module.exports = { compareWithPending };
