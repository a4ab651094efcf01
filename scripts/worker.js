#!/usr/bin/env node
// A worker for TIMEOUT tasks, with a heartbeat, a clean stop and reconnection. Copy `work` into your program.
//
// As a command it runs a program for each task:  worker.js redis://127.0.0.1:6380 orders ./expire-order
// The program gets the task's JSON as its input. Status 0 acknowledges the task, 65 fails it for good, and
// any other has it retried. `--lease-ms N`, before the URL, says how soon a dead worker is noticed.

const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { setTimeout: sleep } = require("node:timers/promises");
const { Redis } = require("ioredis");

/** @typedef {{id: string, ttl: number, payload?: string, token?: string, attempt?: number}} Task */
/**
 * @callback Handler
 * @param {Task} task
 * @param {AbortSignal} lost The task is no longer this worker's: it was cancelled, or the lease ran out.
 * @returns {Promise<void>}
 */

const PAUSE_MS = 200;
const LASTING_ERROR = /NOPERM|NOAUTH|WRONGPASS|WRONGTYPE|unknown command/;
const EX_DATAERR = 65;

/** For a handler to throw if another attempt would not help. */
class Hopeless extends Error {}

/** @param {unknown} error */
const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Returns null if Redis stays out of reach. A worker's answers are safe to repeat.
 * @param {Redis} client @param {(string | number)[]} words
 */
async function send(client, words, patienceMs = 0) {
  const giveUp = performance.now() + patienceMs;
  do {
    try {
      return await client.call("TIMEOUT", words);
    } catch (error) {
      if (LASTING_ERROR.test(messageOf(error))) throw error;
      console.error(`worker: TIMEOUT ${words[0]} failed: ${messageOf(error)}`);
      await sleep(PAUSE_MS);
    }
  } while (performance.now() < giveUp);
  return null;
}

/** @param {Redis} client @param {Task} task @param {Handler} handle @param {number} leaseMs */
async function attempt(client, task, handle, leaseMs) {
  const [done, lost] = [new AbortController(), new AbortController()];

  /**
   * A task without RETRY takes no answer.
   * @param {string[]} answer
   */
  const say = ([verb, ...words], patienceMs = 0) =>
    task.token && send(client, [verb, task.id, task.token, ...words], patienceMs);

  async function beat() {
    while (await sleep(leaseMs / 3, true, { signal: done.signal }).catch(() => false))
      if ((await say(["EXTEND", `${leaseMs}ms`])) === 0) return lost.abort();
  }

  const heart = beat().catch(() => lost.abort());
  let answer = ["ACK"];
  try {
    await handle(task, lost.signal);
  } catch (error) {
    console.error(`worker: task ${task.id} failed: ${messageOf(error)}`);
    answer = [error instanceof Hopeless ? "FAIL" : "NACK", "REASON", messageOf(error).slice(0, 1000)];
  }
  done.abort();
  await heart; // an EXTEND after a NACK would take the task back
  await say(answer, leaseMs);
}

/** @param {string} element @returns {Task | undefined} */
function readTask(element) {
  try {
    const task = JSON.parse(element);
    return "id" in task ? task : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Handles one task at a time. Once `stop` is aborted, it finishes the one in hand and returns. For more at
 * once, call it several times, each with a client of its own.
 * @param {Redis} client @param {string} queue @param {Handler} handle
 * @param {AbortSignal} stop @param {number} leaseMs
 */
async function work(client, queue, handle, stop, leaseMs) {
  while (!stop.aborted) {
    const popped = await send(client, ["POP", queue, "BLOCK", 500, "LEASE", `${leaseMs}ms`]);
    if (!Array.isArray(popped)) continue;
    const task = readTask(popped[1]);
    if (task) await attempt(client, task, handle, leaseMs);
    else console.error(`worker: dropped an element that is no task: ${popped[1]}`);
  }
}

/** @param {string[]} program @param {Task} task @param {AbortSignal} lost */
async function runProgram([name, ...words], task, lost) {
  // In a session of its own, it is spared by the Ctrl-C that asks the worker to stop.
  const child = spawn(name, words, { stdio: ["pipe", "inherit", "inherit"], detached: true });
  lost.onabort = () => child.pid && process.kill(-child.pid);
  child.stdin.on("error", () => {}).end(JSON.stringify(task)); // it need not read its input
  const [status, signal] = await once(child, "exit").finally(() => (lost.onabort = null));
  const Failure = status === EX_DATAERR ? Hopeless : Error;
  if (status !== 0) throw new Failure(`${name} ended with status ${status ?? signal}`);
}

async function main() {
  const words = process.argv.slice(2);
  const leaseMs = words[0] === "--lease-ms" ? Number(words.splice(0, 2)[1]) : 30000;
  const [url, queue, ...program] = words;
  if (program.length === 0 || !Number.isInteger(leaseMs) || leaseMs < 1)
    throw new Error("usage: worker.js [--lease-ms N] URL QUEUE PROGRAM...");
  const stop = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => stop.abort());
  // Commands fail while it reconnects, and `send` reports that.
  const client = new Redis(url, { maxRetriesPerRequest: 0, commandTimeout: 10000, enableReadyCheck: false });
  client.on("error", () => {});
  try {
    await work(client, queue, (task, lost) => runProgram(program, task, lost), stop.signal, leaseMs);
  } finally {
    client.disconnect();
  }
}

if (require.main === module) {
  main().catch((error) => {
    console.error(`worker: ${messageOf(error)}`);
    process.exitCode = 1;
  });
}

module.exports = { Hopeless, work };
