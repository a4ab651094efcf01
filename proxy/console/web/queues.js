// Queues: each queue's tasks by state, and finding and handling one task.

import { run, scan, session } from "./redis.js";
import { count, counted, date, duration } from "./text.js";
import {
  act,
  button,
  card,
  code,
  confirmAndRun,
  copyable,
  draw,
  el,
  empty,
  facts,
  failure,
  field,
  fill,
  form,
  input,
  loading,
  openDialog,
  poll,
  row,
  select,
  table,
  tag,
  time,
  toast,
} from "./ui.js";

/** @typedef {Record<string, any>} Task One map of TIMEOUT GET, with its id. */
/** @typedef {Record<string, any>} Queue One map of TIMEOUT QUEUES. */

const PAGE = 25;
const MOST_QUEUES_SHOWN = 200;
const LONGEST_PAYLOAD_SHOWN = 20000;
const COUNTS = ["scheduled", "waiting", "running", "retrying", "dead"];
/** @type {Record<string, string>} */
const TONES = { pending: "plain", delivered: "accent", dead: "bad" };

// One task

/** @param {Task} task */
function stateOf(task) {
  if (task.backing_off) return tag("retrying", "warn");
  return [tag(task.state, TONES[task.state]), task.failed ? [" ", tag("last run failed", "bad")] : null];
}

/** @param {Task} task */
function scheduleOf(task) {
  if (task.cron) return [code(task.cron), ` in ${task.tz ?? "UTC"}`];
  return task.every ? `every ${duration(Number(task.every))}` : null;
}

/**
 * It is shown as it is stored: formatting JSON would round its large numbers.
 * @param {string} payload
 */
function payloadBlock(payload) {
  const lines = payload.slice(0, LONGEST_PAYLOAD_SHOWN).split("\n");
  return [
    el(
      "pre",
      {},
      lines.map((line, i) => [i > 0 && el("br"), line]),
    ),
    payload.length > LONGEST_PAYLOAD_SHOWN &&
      el("p.soft", {}, "This is its start. TIMEOUT GET shows all of it."),
  ];
}

/** @param {Record<string, any>[]} failures */
function failureTable(failures) {
  return table(
    ["when", "#attempt", "reason"],
    failures,
    (each) => `${each.time} ${each.attempt}`,
    (each) => [time(each.time), count(each.attempt), el("div.wraps", {}, each.reason ?? "none given")],
  );
}

/** @param {Task} task @param {() => unknown} changed */
function taskActions(task, changed) {
  const outcome = (/** @type {string} */ text) => (/** @type {number} */ tasks) =>
    tasks ? text : "Nothing changed: the task is gone, is in its queue, or a worker has it";
  const cancel = async () => {
    const cancelled = await confirmAndRun({
      title: "Cancel this task?",
      text: el("p", {}, code(task.id), " is removed for good, with its payload and its schedule."),
      action: "Cancel the task",
      words: ["TIMEOUT", "CANCEL", task.id],
      destroys: true,
    });
    if (cancelled !== undefined) toast(outcome("The task is cancelled")(cancelled));
    changed();
  };
  return row(
    button(
      "Run now",
      () => act(["TIMEOUT", "RUN", task.id], outcome("The task is due now")).then(changed),
      "primary",
    ),
    task.state === "dead" &&
      button("Requeue", () =>
        act(["TIMEOUT", "REQUEUE", task.id], outcome("The task is requeued")).then(changed),
      ),
    button("Cancel…", cancel),
  );
}

/** @param {Task} task @param {() => unknown} changed */
function taskDetails(task, changed) {
  return [
    taskActions(task, changed),
    facts({
      State: stateOf(task),
      Queue: code(task.queue),
      "Next firing": task.next_at && [time(task.next_at), el("span.soft", {}, ` · ${date(task.next_at)}`)],
      Deadline: task.deadline !== task.next_at && date(task.deadline),
      Repeats: scheduleOf(task),
      Attempts:
        task.retry && `${task.attempt} of ${task.attempts}, retried after ${duration(Number(task.retry))}`,
      "Last failure": !task.failures?.length && task.reason,
    }),
    task.payload && [el("h3", {}, "Payload"), ...payloadBlock(task.payload)],
    task.failures?.length > 0 && [el("h3", {}, "Failures"), failureTable(task.failures)],
  ];
}

/** @param {string} id @param {() => unknown} changed */
function openTask(id, changed) {
  const { body, signal } = openDialog("drawer", code(id));
  fill(body, loading());
  const refresh = poll(
    signal,
    () => 3000,
    () =>
      draw(body, async () => {
        const task = await run(["TIMEOUT", "GET", id]);
        if (!task) return empty("This task is gone", "It was delivered, acknowledged or cancelled.");
        return taskDetails({ ...task, id }, () => [refresh(), changed()]);
      }),
  );
}

// Finding tasks

/** @param {Task[]} tasks @param {() => unknown} changed */
function taskTable(tasks, changed) {
  return table(
    ["task", "queue", "state", "next firing", "payload or last failure"],
    tasks,
    (task) => task.id,
    (task) => [
      el(
        "div.wraps",
        {},
        button(code(task.id), () => openTask(task.id, changed), "link"),
      ),
      code(task.queue),
      stateOf(task),
      task.next_at ? time(task.next_at) : "–",
      el("div.clipped.soft", {}, (task.reason ?? task.payload ?? "").slice(0, 120)),
    ],
  );
}

/**
 * An id is tried as it stands first, which is quick among a million tasks and needs no escaping.
 * @param {{id: string, queue: string, state: string}} wanted
 * @param {string} cursor
 * @param {AbortSignal} signal
 */
async function findTasks({ id, queue, state }, cursor, signal) {
  const task =
    id &&
    cursor === "0" &&
    (await run(["TIMEOUT", "GET", id], { signal }).catch((error) => {
      if (!/[*?[]/.test(id)) throw error;
    }));
  if (task) return { cursor: "0", found: [{ ...task, id }] };
  const glob = /[*?[]/.test(id) ? id : `*${id}*`;
  const filters = [id && ["MATCH", glob], queue && ["QUEUE", queue], state && ["STATE", state]].flatMap(
    (words) => words || [],
  );
  return scan((at, size) => ["TIMEOUT", "SCAN", at, ...filters, "COUNT", size], {
    cursor,
    wanted: PAGE,
    signal,
  });
}

/** @param {AbortSignal} signal @param {() => unknown} changed */
function taskFinder(signal, changed) {
  const id = input({ name: "id", placeholder: "order:42, or order:*" });
  const queue = input({ name: "queue", placeholder: "any" });
  const state = select("state", {
    "": "any",
    pending: "pending",
    delivered: "delivered",
    dead: "dead",
    failed: "dead, or last run failed",
  });
  const results = el("div.stack");
  let searching = new AbortController();

  const search = async (from = "0") => {
    searching.abort();
    searching = new AbortController();
    const wanted = AbortSignal.any([signal, searching.signal]);
    fill(results, loading("Searching…"));
    const content = await findTasks(
      { id: id.value, queue: queue.value, state: state.value },
      from,
      wanted,
    ).then(
      ({ cursor, found }) => [
        found.length
          ? taskTable(found, () => [search(from), changed()])
          : empty(
              cursor === "0" ? "No task matches" : "None found so far",
              "An exact id is found at once. A pattern takes * and ?.",
            ),
        cursor !== "0" && row(button(found.length ? "Next tasks" : "Search further", () => search(cursor))),
      ],
      failure,
    );
    if (!wanted.aborted) fill(results, content);
  };
  const element = card(
    "Tasks",
    form(
      () => search(),
      field("Id or pattern", id, "wide"),
      field("Queue", queue),
      field("State", state),
      el("button", {}, "Find"),
    ),
    results,
  );
  const showQueue = (/** @type {string} */ name, wantedState = "") => {
    [id.value, queue.value, state.value] = ["", name, wantedState];
    element.scrollIntoView({ block: "nearest" });
    search();
  };
  return { element, search, showQueue };
}

// Queues

/** @param {Queue} queue @param {() => unknown} changed */
function queueActions({ queue, paused, dead }, changed) {
  const requeue = async () => {
    const requeued = await confirmAndRun({
      title: `Requeue ${counted(dead, "dead task")}?`,
      text: el("p", {}, "Each is delivered to ", code(queue), " again, with fresh attempts."),
      action: "Requeue",
      words: ["TIMEOUT", "REQUEUEALL", "QUEUE", queue],
    });
    if (requeued !== undefined) toast(`${counted(requeued, "task")} requeued`);
    changed();
  };
  const toggle = () =>
    act(
      ["TIMEOUT", paused ? "RESUME" : "PAUSE", queue],
      () => `The queue is ${paused ? "resumed" : "paused"}`,
    ).then(changed);
  return el(
    "div.row.end.whole",
    {},
    dead > 0 && button("Requeue dead…", requeue, "quiet"),
    button(paused ? "Resume" : "Pause", toggle, "quiet"),
  );
}

/**
 * @param {Queue[]} queues
 * @param {(queue: string, state?: string) => void} show
 * @param {() => unknown} changed
 */
function queueTable(queues, show, changed) {
  if (!queues.length) {
    return empty(
      `No queue of database ${session.db} has tasks`,
      "A queue appears here with its first task. Try one:",
      copyable("TIMEOUT SET order:42 EX 60 QUEUE orders PAYLOAD unpaid"),
    );
  }
  /** @param {Queue} queue @param {string} state */
  const cell = (queue, state) => {
    if (!queue[state]) return el("span.soft", {}, "0");
    return state === "dead"
      ? button(tag(count(queue.dead), "bad"), () => show(queue.queue, "dead"), "link")
      : count(queue[state]);
  };
  const headings = ["queue", ...COUNTS.map((state) => `#${state}`), "#longest wait", "#"];
  return [
    table(
      headings,
      queues.slice(0, MOST_QUEUES_SHOWN),
      (queue) => queue.queue,
      (queue) => [
        el(
          "div.wraps",
          {},
          button(code(queue.queue), () => show(queue.queue), "link"),
          " ",
          queue.paused ? tag("paused", "warn") : null,
        ),
        ...COUNTS.map((state) => cell(queue, state)),
        queue.waiting && queue.oldest_waiting_ms ? duration(queue.oldest_waiting_ms) : "–",
        queueActions(queue, changed),
      ],
    ),
    queues.length > MOST_QUEUES_SHOWN &&
      el(
        "p.soft",
        {},
        `These are ${MOST_QUEUES_SHOWN} of ${count(queues.length)} queues. Find the others' tasks below.`,
      ),
  ];
}

/** @param {HTMLElement} root @param {import("./ui.js").Visit} visit */
export function showQueues(root, { signal }) {
  const queues = el("div.stack", {}, loading());
  const finder = taskFinder(signal, () => refresh());
  let pauseMs = 3000;
  const refresh = poll(
    signal,
    () => pauseMs,
    () =>
      draw(queues, async () => {
        /** @type {Queue[]} */
        const found = await run(["TIMEOUT", "QUEUES"]);
        pauseMs = Math.min(3000 + 1000 * found.length, 60000); // each queue costs Redis a few commands
        return queueTable(found, finder.showQueue, () => [refresh(), finder.search()]);
      }),
  );
  root.append(card("Tasks by queue", queues), finder.element);
  finder.search();
}
