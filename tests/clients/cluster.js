// Usage: node cluster.js PORT LIBRARY...
// Each library's Cluster client does the same work twice. In between the script prints "connected" and waits
// for a line on its input, so that a test can move slots.
const assert = require('node:assert/strict');
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');

const host = '127.0.0.1';
const password = 'pw';

// Each returns: send(words), pipeline(commands), transaction(commands) and close(). `hear` gets the messages.
const libraries = {
  async ioredis(port, channel, hear) {
    const { Cluster } = require('ioredis');
    const open = () => new Cluster([{ host, port }], { redisOptions: { password }, scaleReads: 'all' });
    const [app, subscriber] = [open(), open()];
    subscriber.on('message', (_, message) => hear(message));
    await subscriber.subscribe(channel);
    const lower = (commands) => commands.map(([name, ...rest]) => [name.toLowerCase(), ...rest]);
    const values = (results) => results.map(([error, value]) => error ?? value);
    return {
      send: (words) => app.call(...words),
      pipeline: async (commands) => values(await app.pipeline(lower(commands)).exec()),
      transaction: async (commands) => values(await app.multi(lower(commands)).exec()),
      close: () => Promise.all([app.quit(), subscriber.quit()]),
    };
  },

  async 'node-redis'(port, channel, hear) {
    const options = { rootNodes: [{ socket: { host, port } }], defaults: { password }, useReplicas: true };
    const app = await require('redis').createCluster(options).connect();
    await app.subscribe(channel, hear);
    const send = (words) => app.sendCommand(words[1], false, words);
    const queue = (multi, words) => multi.addCommand(words[1], false, words);
    return {
      send,
      pipeline: (commands) => Promise.all(commands.map(send)),
      transaction: (commands) => commands.reduce(queue, app.multi()).exec(),
      close: () => app.close(),
    };
  },

  async glide(port, channel, hear) {
    const { ClusterBatch, ClusterScanCursor, GlideClusterClient, GlideClusterClientConfiguration } =
      require('@valkey/valkey-glide');
    const app = await GlideClusterClient.createClient({
      addresses: [{ host, port }],
      credentials: { password },
      requestTimeout: 20000,
      advancedConfiguration: { connectionTimeout: 20000 },
      pubsubSubscriptions: {
        channelsAndPatterns: {
          [GlideClusterClientConfiguration.PubSubChannelModes.Exact]: new Set([channel]),
        },
        callback: ({ message }) => hear(message),
      },
    });
    await app.set('glide:scanned', '1');
    const found = [];
    for (let cursor = new ClusterScanCursor(), keys; !cursor.isFinished(); found.push(...keys)) {
      [cursor, keys] = await app.scan(cursor, { match: '*scanned', count: 1000 });
    }
    assert.deepEqual(found, ['glide:scanned']);
    const batch = (isAtomic) => (commands) =>
      app.exec(commands.reduce((all, words) => all.customCommand(words), new ClusterBatch(isAtomic)), true);
    return {
      send: (words) => app.customCommand(words),
      pipeline: batch(false),
      transaction: batch(true),
      close: () => app.close(),
    };
  },
};

async function work({ name, client, heard }, round) {
  const keys = Array.from({ length: 50 }, (_, n) => `${name}:${n}`);
  assert.deepEqual(await client.pipeline(keys.map((key) => ['INCR', key])), keys.map(() => round));
  const pair = [`{moving}${name}:a`, `{moving}${name}:b`];
  assert.deepEqual(await client.transaction(pair.map((key) => ['INCR', key])), [round, round]);
  assert.ok((await client.send(['LCN', 'GET', pair[0]])) > 0);
  assert.equal(await client.send(['TIMEOUT', 'SET', name, 'PX', '1', 'QUEUE', `${name}:jobs`]), 'OK');
  assert.equal(JSON.parse((await client.send(['BRPOP', `${name}:jobs`, '20']))[1]).id, name);
  await client.send(['PUBLISH', name, `round ${round}`]);
  while (heard.length < round) await sleep(2);
  assert.equal(heard.at(-1), `round ${round}`);
}

async function main(port, names) {
  const users = await Promise.all(names.map(async (name) => {
    const heard = [];
    return { name, heard, client: await libraries[name](port, name, (message) => heard.push(message)) };
  }));
  await Promise.all(users.map((user) => work(user, 1)));
  console.log('connected');
  await once(process.stdin, 'data');
  process.stdin.destroy();
  await Promise.all(users.map((user) => work(user, 2)));
  await Promise.all(users.map(({ client }) => client.close()));
  console.log('done');
}

main(Number(process.argv[2]), process.argv.slice(3));
