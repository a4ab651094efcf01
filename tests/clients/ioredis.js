// Usage: node ioredis.js URL
const assert = require('node:assert/strict');
const { once } = require('node:events');
const Redis = require('ioredis');

async function main(url) {
  const app = new Redis(url, { connectionName: 'app', enableAutoPipelining: true, retryStrategy: null });
  await Promise.all(Array.from({ length: 100 }, (_, n) => app.set(`key:${n}`, n)));
  assert.equal(await app.call('LCN', 'GET', 'key:99'), 100);
  assert.equal(new Set((await app.scanStream().toArray()).flat()).size, 100);
  assert.equal(await app.client('GETNAME'), 'app');

  assert.deepEqual(await app.multi().incr('key:1').get('key:2').exec(), [[null, 2], [null, '2']]);
  const lua = "return redis.call('INCRBY', KEYS[1], redis.call('GET', KEYS[1]))";
  app.defineCommand('double', { numberOfKeys: 1, lua });
  assert.equal(await app.double('key:4'), 8);
  assert.equal(await app.call('LCN', 'GET', 'key:4'), 102);
  await assert.rejects(app.lpush('key:1', 'v'), /WRONGTYPE/);

  const subscriber = app.duplicate();
  const worker = app.duplicate();
  await subscriber.psubscribe('news:*');
  const [message, job] = [once(subscriber, 'pmessage'), worker.brpop('jobs', 0)];
  await Promise.all([app.publish('news:a', 'hello'), app.lpush('jobs', 'one')]);
  assert.deepEqual(await message, ['news:*', 'news:a', 'hello']);
  assert.deepEqual(await job, ['jobs', 'one']);

  await Promise.all([app, subscriber, worker].map((client) => client.quit()));
  console.log('done');
}

main(process.argv[2]);
