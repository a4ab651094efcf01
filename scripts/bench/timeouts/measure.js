// Usage: node measure.js REDIS_PORT PROXY_PORT TASKS ROUNDS PENDING
// Prints two tables, and exits 1 if a target is missed.

const Redis = require("ioredis");
const { HOST, bullmq, lcnproxy } = require("./contenders");
const { compareWithPending } = require("./pending");
const { compareRates } = require("./rates");

async function main(redisPort, proxyPort, tasks, rounds, pending) {
  const redis = new Redis(redisPort, HOST);
  const systems = {
    plain: lcnproxy(proxyPort, false),
    acknowledged: lcnproxy(proxyPort, true),
    bullmq: bullmq(redisPort),
  };
  const targets = [];
  for (const compare of [compareRates, compareWithPending]) {
    targets.push(...(await compare(redis, systems, { tasks, rounds, pending })));
    console.log();
  }
  for (const [target, met] of targets) console.log(`${met ? "met   " : "MISSED"} ${target}`);
  await Promise.all([redis.quit(), ...Object.values(systems).map((system) => system.close())]);
  process.exitCode = targets.every(([, met]) => met) ? 0 : 1;
}

main(...process.argv.slice(2).map(Number));
