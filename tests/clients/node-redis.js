// Usage: node node-redis.js URL PROTOCOL
const assert = require('node:assert/strict');
const { setTimeout: sleep } = require('node:timers/promises');
const { createClient, WatchError } = require('redis');

async function checkCommands(app, other) {
  await Promise.all(Array.from({ length: 100 }, (_, n) => app.hSet(`key:${n}`, { n })));
  assert.deepEqual({ ...(await app.hGetAll('key:7')) }, { n: '7' });
  assert.equal(await app.sendCommand(['LCN', 'GET', 'key:99']), 100);
  assert.equal(await app.dbSize(), 100);
  assert.deepEqual(await app.multi().zAdd('z', { score: 1.5, value: 'm' }).zScore('z', 'm').exec(), [1, 1.5]);
  await app.watch('watched');
  await other.set('watched', 'v');
  await assert.rejects(app.multi().del('watched').exec(), WatchError);
}

async function checkWaiting(app, other) {
  const job = other.brPop('jobs', 0);
  await app.lPush('jobs', 'one');
  assert.equal((await job).element, 'one');
  let hear;
  const message = new Promise((resolve) => { hear = resolve; });
  await other.subscribe('news', hear);
  await app.publish('news', 'hello');
  assert.equal(await message, 'hello');
}

async function checkCache(app) {
  const cached = await app.duplicate({ clientSideCache: {} }).connect();
  assert.equal(await cached.get('cached'), null);
  await app.set('cached', 'new');
  while ((await cached.get('cached')) !== 'new') await sleep(1);
  await cached.close();
}

async function main(url, RESP) {
  const app = await createClient({ url, RESP, name: 'app', socket: { reconnectStrategy: false } }).connect();
  const other = await app.duplicate().connect();
  await checkCommands(app, other);
  await checkWaiting(app, other);
  if (RESP === 3) await checkCache(app);
  await Promise.all([app.close(), other.close()]);
  console.log('done');
}

main(process.argv[2], Number(process.argv[3]));
