// Usage: node measure.js REDIS_PORT PROXY_PORT TASKS ROUNDS PENDING
// Prints two tables, and exits 1 if a target is missed.

const { setTimeout: sleep } = require("node:timers/promises");
const Redis = require("ioredis");
const { HOST, IN_FLIGHT, bullmq, lcnproxy } = require("./contenders");

const [REDIS_PORT, PROXY_PORT, TASKS, ROUNDS, PENDING] = process.argv.slice(2).map(Number);
const DAY = 86400000;
const FIRINGS = 10000; // one a millisecond
const SAMPLE = 10000;

const redis = new Redis(REDIS_PORT, HOST);
const now = () => performance.timeOrigin + performance.now();
const percentile = (values, share) =>
  [...values].sort((a, b) => a - b)[Math.floor((values.length - 1) * share)];
const whole = (value) => Math.round(value).toLocaleString("en-US");
const row = (...cells) => console.log(`| ${cells.join(" | ")} |`);

let serial = 1e7;
const nextId = () => `order-${serial++}`;
const tasksAt = (count, deadlineOf) =>
  Array.from({ length: count }, (_, n) => ({ id: nextId(), deadline: Math.ceil(deadlineOf(n)) }));
const distantTasks = (count) => tasksAt(count, (n) => Date.now() + DAY + ((n * 2654435761) % DAY));

async function inChunks(act, tasks) {
  for (let start = 0; start < tasks.length; start += 1000) await act(tasks.slice(start, start + 1000));
}

async function infoSum(section, ...fields) {
  const text = await redis.info(section);
  return fields.reduce((sum, field) => sum + Number(text.match(new RegExp(`^${field}:(.*)`, "m"))[1]), 0);
}

async function growth(measure, act) {
  const before = await measure();
  await act();
  return (await measure()) - before;
}

const memory = () => infoSum("memory", "used_memory");
const cpuSeconds = () => infoSum("cpu", "used_cpu_user", "used_cpu_sys");
const rateOf = async (act) => (TASKS * 1000) / (await growth(now, act));

async function median(measure) {
  const values = [];
  for (let round = 0; round < ROUNDS; round++) values.push(await measure());
  return percentile(values, 0.5);
}

// Returns how late each task reached a waiting worker, in milliseconds.
async function fire(system, tasks) {
  await inChunks(system.addMany, tasks);
  const lateness = [];
  let stop;
  const done = new Promise((resolve) => {
    stop = system.work((deadline) => lateness.push(now() - deadline) === tasks.length && resolve());
  });
  if (now() > tasks[0].deadline) throw new Error("the tasks were due before they were all scheduled");
  await done;
  await stop();
  return lateness;
}

async function measureRates(system) {
  await redis.flushall();
  const tasks = distantTasks(TASKS);
  const lane = async () => {
    while (tasks.length) await system.add(tasks.pop());
  };
  const single = await rateOf(() => Promise.all(Array.from({ length: IN_FLIGHT }, lane)));
  await redis.flushall();
  const more = distantTasks(TASKS);
  const bulk = await rateOf(() => inChunks(system.addMany, more));
  await redis.flushall();
  const due = now() + 500 + (1.5 * TASKS * 1000) / bulk;
  const backlog = (TASKS * 1000) / percentile(await fire(system, tasksAt(TASKS, () => due)), 1);
  return { single, bulk, backlog };
}

async function compareRates(systems) {
  const rounds = systems.map(() => []);
  for (let round = 0; round < ROUNDS; round++)
    for (const [n, system] of systems.entries()) rounds[n].push(await measureRates(system));
  row("tasks a second", "lcnproxy", "with RETRY and ACK", "BullMQ");
  row(...Array(4).fill("---"));
  const labels = {
    single: `scheduled singly, ${IN_FLIGHT} in flight`,
    bulk: "scheduled 1,000 at a time",
    backlog: "of a due backlog, through one worker",
  };
  return Object.entries(labels).flatMap(([name, label]) => {
    const rates = rounds.map((figures) => percentile(figures.map((figure) => figure[name]), 0.5));
    const compared = (rate) => `${whole(rate)} (${(rate / rates[2]).toFixed(1)}x)`;
    row(label, compared(rates[0]), compared(rates[1]), whole(rates[2]));
    return [
      [`3x BullMQ: ${label}`, rates[0] >= 3 * rates[2]],
      [`3x BullMQ: ${label}, with RETRY`, rates[1] >= 3 * rates[2]],
    ];
  });
}

// Microseconds of Redis's CPU for one SET and for one CANCEL.
async function measureCosts(system) {
  const cost = async (act, tasks) => ((await growth(cpuSeconds, () => inChunks(act, tasks))) * 1e6) / SAMPLE;
  const samples = [];
  const set = await median(() => cost(system.addMany, samples[samples.push(distantTasks(SAMPLE)) - 1]));
  return { set, cancel: await median(() => cost(system.cancelMany, samples.pop())) };
}

async function measureUnderLoad(label, system, pending) {
  await redis.flushall();
  const bytes = await growth(memory, async () => {
    for (let left = pending; left > 0; left -= SAMPLE)
      await inChunks(system.addMany, distantTasks(Math.min(left, SAMPLE)));
    await sleep(1000); // for Redis to finish growing its tables
  });
  const costs = system.cancelMany && (await measureCosts(system));
  const start = now() + 2000;
  const lateness = await fire(system, tasksAt(FIRINGS, (n) => start + n));
  const [least, middle, p99] = [0, 0.5, 0.99].map((share) => percentile(lateness, share));
  const figures = [costs?.set, costs?.cancel, least, middle, p99].map((value) => value?.toFixed(1) ?? "");
  row(label, whole(pending), whole(bytes / pending), ...figures);
  return { ...costs, least, p99 };
}

async function compareUnderLoad(ours, theirs) {
  row("", "pending", "bytes a task", "SET, µs", "CANCEL, µs", "least lateness, ms", "median", "p99");
  row(...Array(8).fill("---"));
  await measureUnderLoad("BullMQ", theirs, PENDING / 10);
  const few = await measureUnderLoad("lcnproxy", ours, PENDING / 10);
  const many = await measureUnderLoad("lcnproxy", ours, PENDING);
  return [
    ["p99 lateness under 5 ms", many.p99 < 5],
    ["none early", Math.min(few.least, many.least) >= 0],
    ["SET and CANCEL within 1.5x at ten times the tasks",
     many.set < 1.5 * few.set && many.cancel < 1.5 * few.cancel],
  ];
}

(async () => {
  const systems = [lcnproxy(PROXY_PORT, false), lcnproxy(PROXY_PORT, true), bullmq(REDIS_PORT)];
  const targets = await compareRates(systems);
  console.log();
  targets.push(...(await compareUnderLoad(systems[1], systems[2])));
  console.log();
  for (const [target, met] of targets) console.log(`${met ? "met   " : "MISSED"} ${target}`);
  await Promise.all([redis.quit(), ...systems.map((system) => system.close())]);
  process.exitCode = targets.every(([, met]) => met) ? 0 : 1;
})();
