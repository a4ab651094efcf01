// Signing in, and running commands as the signed-in Redis user. Nothing else talks to the server.

import { decode, lineOf } from "./text.js";

/** @typedef {(string | number)[]} Words */

/** Tells of "command" (with its line as the detail) and of "signed-out" (with the reason). */
export const events = new EventTarget();

// These last as long as the tab, and no other tab or site can read them. The password is not kept.
export const session = {
  get user() {
    return sessionStorage.getItem("user");
  },
  get db() {
    return Number(sessionStorage.getItem("db"));
  },
  set db(number) {
    sessionStorage.setItem("db", String(number));
  },
};

/**
 * Reads one RESP3 reply. A map becomes an object, and an error is thrown.
 * @param {Uint8Array} bytes
 */
function parse(bytes) {
  let at = 0;
  /** @param {number} end */
  const take = (end) => {
    const text = decode(bytes.subarray(at, end));
    at = end + 2;
    return text;
  };
  /** @returns {any} */
  const next = () => {
    const type = String.fromCharCode(bytes[at++]);
    const line = take(bytes.indexOf(13, at));
    const length = Number(line);
    switch (type) {
      case "+":
        return line;
      case ":":
      case ",":
      case "(":
        return length;
      case "#":
        return line === "t";
      case "_":
        return null;
      case "$":
        return length < 0 ? null : take(at + length);
      case "=":
        return take(at + length).slice("txt:".length);
      case "*":
      case "~":
        return length < 0 ? null : Array.from({ length }, next);
      case "%":
        return Object.fromEntries(Array.from({ length }, () => [next(), next()]));
      default:
        throw new Error(type === "!" ? take(at + length) : line);
    }
  };
  return next();
}

/** @param {string} path @param {string} body @param {AbortSignal} [signal] */
async function post(path, body, signal) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const response = await fetch(path, { method: "POST", body, headers, signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("The proxy does not answer. Check that it is running.");
  });
  if (response.ok) return new Uint8Array(await response.arrayBuffer());
  const reason = (await response.text()).trim();
  if (response.status === 401 && session.user !== null) forget(reason);
  throw new Error(response.status === 413 ? "The command is too long for the console." : reason);
}

/** @param {string} reason */
function forget(reason) {
  sessionStorage.clear();
  events.dispatchEvent(new CustomEvent("signed-out", { detail: reason }));
}

/** @param {[] | [user: string, password: string]} credentials */
export async function signIn(...credentials) {
  sessionStorage.setItem("token", decode(await post("sign-in", lineOf(credentials))));
  sessionStorage.setItem("user", credentials[0] ?? "default");
}

export async function signOut() {
  try {
    await post("sign-out", "");
  } finally {
    forget("");
  }
}

/**
 * Aborting closes the command's connection, which ends a pass that it waits for.
 * @param {Words} words
 * @param {{db?: number, signal?: AbortSignal}} [options]
 * @returns {Promise<any>}
 */
export async function run(words, { db = session.db, signal } = {}) {
  const line = lineOf(words);
  events.dispatchEvent(new CustomEvent("command", { detail: line }));
  return parse(await post(`command/${db}`, line, signal));
}

/**
 * Runs a command that answers as INFO does.
 * @param {Words} words
 * @returns {Promise<Record<string, string>>}
 */
export async function fieldsOf(words) {
  /** @type {string} */
  const text = await run(words);
  return Object.fromEntries(Array.from(text.matchAll(/^(\w+):([^\r]*)/gm), (match) => match.slice(1)));
}

/**
 * Follows a cursor, with larger steps while they find little. It rests after a bounded number of steps, so
 * that a rare match among millions does not keep Redis busy unasked.
 * @param {(cursor: string, count: number) => Words} wordsOf
 * @param {{cursor: string, wanted: number, signal: AbortSignal}} options
 * @returns {Promise<{cursor: string, found: any[]}>}
 */
export async function scan(wordsOf, { cursor, wanted, signal }) {
  const found = [];
  let count = wanted;
  for (let step = 0; step < 50; step++) {
    const [next, page] = await run(wordsOf(cursor, count), { signal });
    cursor = String(next);
    found.push(...page);
    if (cursor === "0" || found.length >= wanted) break;
    if (page.length < wanted / 4) count = Math.min(count * 4, 2000);
  }
  return { cursor, found };
}
