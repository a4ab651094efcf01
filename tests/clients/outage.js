// Usage: node outage.js standalone|sentinel|cluster PORT NAME
// ioredis and node-redis do the same work twice. In between the script prints "connected" and waits for a
// line on its input, so that a test can take Redis away.
const assert = require('node:assert/strict');
const { once } = require('node:events');
const Redis = require('ioredis');
const { createClient, createCluster, createSentinel } = require('redis');

const [mode, , name] = process.argv.slice(2);
const [host, port, password] = ['127.0.0.1', Number(process.argv[3]), 'pw'];

/** @typedef {{send: (words: string[]) => Promise<unknown>, close: () => unknown}} Client */

/** @returns {Promise<Client>} */
async function ioredis() {
  const client = {
    standalone: () => new Redis({ host, port, password }),
    sentinel: () =>
      new Redis({ sentinels: [{ host, port }], name: 'main', password, failoverDetector: true }),
    cluster: () => new Redis.Cluster([{ host, port }], { redisOptions: { password } }),
  }[mode]();
  client.on('error', assert.ifError);
  return { send: (words) => client.call(...words), close: () => client.disconnect() };
}

/**
 * @param {2 | 3} RESP
 * @returns {Promise<Client>}
 */
async function nodeRedis(RESP) {
  const client = {
    standalone: () => createClient({ RESP, socket: { host, port }, password }),
    sentinel: () => createSentinel({
      RESP, name: 'main', sentinelRootNodes: [{ host, port }], nodeClientOptions: { password },
      replicaPoolSize: 1,
    }),
    cluster: () => createCluster({ RESP, rootNodes: [{ socket: { host, port } }], defaults: { password } }),
  }[mode]();
  await client.connect();
  const before = { standalone: [], sentinel: [false], cluster: [undefined, false] }[mode];
  return { send: (words) => client.sendCommand(...before, words), close: () => client.destroy() };
}

/**
 * @param {Client} client
 * @param {string} prefix
 */
async function work(client, prefix) {
  const keys = Array.from({ length: 10 }, (_, n) => `${prefix}:${n}`);
  assert.deepEqual(await Promise.all(keys.map((key) => client.send(['INCR', key]))), keys.map(() => 1));
  assert.ok((await client.send(['LCN', 'GET', keys[0]])) > 0);
  assert.equal(await client.send(['TIMEOUT', 'SET', keys[0], 'EX', '600']), 'OK');
  assert.equal(await client.send(['TIMEOUT', 'CANCEL', keys[0]]), 1);
  assert.ok(await client.send(['PROXY', 'STATS']));
}

async function main() {
  const clients = await Promise.all([ioredis(), nodeRedis(2), nodeRedis(3)]);
  const round = (number) => Promise.all(clients.map((client, n) => work(client, `${name}${n}:${number}`)));
  await round(1);
  console.log('connected');
  await once(process.stdin, 'data');
  process.stdin.destroy();
  await round(2);
  await Promise.all(clients.map((client) => client.close()));
  console.log('done');
}

main();
