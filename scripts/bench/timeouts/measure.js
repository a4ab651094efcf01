// Usage: node measure.js REDIS_PORT PROXY_PORT TASKS ROUNDS PENDING
// Prints two tables. TASKS of 0 leaves out the first, and PENDING of 0 the second.

const { Redis } = require("ioredis");
const { HOST, bullmq, lcnproxy } = require("./contenders");
const { compareWithPending } = require("./pending");
const { compareRates } = require("./rates");

async function main() {
  const [redisPort, proxyPort, tasks, rounds, pending] = process.argv.slice(2).map(Number);
  const redis = new Redis(redisPort, HOST);
  const systems = {
    plain: lcnproxy(proxyPort, false, "list"),
    acknowledged: lcnproxy(proxyPort, true, "list"),
    popped: lcnproxy(proxyPort, true, "proxy"),
    bullmq: bullmq(redisPort),
  };
  if (tasks > 0) await compareRates(redis, systems, { tasks, rounds });
  console.log();
  if (pending > 0) await compareWithPending(redis, systems, { pending, rounds });
  await Promise.all([redis.quit(), ...Object.values(systems).map((system) => system.close())]);
}

main();
