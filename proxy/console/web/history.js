// History: every proxy's passes, and bringing back what one of them deleted.

import { run } from "./redis.js";
import { count, counted, size } from "./text.js";
import {
  act,
  button,
  card,
  code,
  confirmAndRun,
  draw,
  el,
  empty,
  facts,
  failure,
  field,
  fill,
  input,
  loading,
  notice,
  openDialog,
  poll,
  progress,
  table,
  tag,
  time,
  toast,
} from "./ui.js";

/**
 * @typedef {object} Pass One map of LCN PASSES.
 * @property {string} id
 * @property {string} kind
 * @property {string} why
 * @property {string} user
 * @property {string} proxy
 * @property {string} host
 * @property {string} state
 * @property {number} started_at
 * @property {number} checked
 * @property {number} deleted
 * @property {number} bytes
 * @property {number} skipped
 * @property {string | null} archive
 * @property {number | null} db
 * @property {number} [percent_done]
 * @property {string} [summary]
 */

const MOST_PASSES = 300;
/** @type {Record<string, string>} */
const TONES = { running: "accent", done: "good", stopped: "warn", failed: "bad", lost: "bad" };

/** @param {Pass} pass @param {() => unknown} refresh */
function stopButton(pass, refresh) {
  return button("Stop", () => act(["LCN", "STOP", pass.id], () => "The pass has stopped").then(refresh));
}

/** @param {Pass} pass @param {() => unknown} refresh */
export function runningPass(pass, refresh) {
  return el(
    "section.card",
    { "data-id": pass.id },
    el(
      "div.row.apart",
      {},
      el(
        "div",
        {},
        el("b", {}, `Sweeping: ${counted(pass.deleted, "key")} deleted, ${size(pass.bytes)} freed`),
        el("p.soft", {}, code(pass.why)),
      ),
      stopButton(pass, refresh),
    ),
    progress("The sweep", pass.percent_done),
  );
}

/** @param {Pass} pass */
export function outcomeOf(pass) {
  const title =
    `The sweep ${["done", "lost"].includes(pass.state) ? "is" : "has"} ${pass.state}: ` +
    `${counted(pass.deleted, "key")} deleted, ${size(pass.bytes)} freed`;
  return notice(
    pass.state === "done" ? "good" : "warn",
    title,
    pass.state !== "done" && pass.summary,
    el("a", { href: "#history" }, pass.archive ? "See it in History, or undo it" : "See it in History"),
  );
}

/**
 * @param {Pass} pass
 * @param {number} keys
 * @param {import("./redis.js").Words} words
 * @param {() => unknown} done
 */
function restoreOffer(pass, keys, words, done) {
  if (keys === 0)
    return notice(
      "plain",
      "Nothing to bring back",
      "Its keys exist again, have expired, or are past the archive's retention.",
    );
  const restore = async () => {
    const restored = await confirmAndRun({
      title: `Restore ${counted(keys, "key")}?`,
      text: el("p", {}, `They took up to ${size(pass.bytes)}. A key that exists now is left as it is.`),
      action: `Restore ${counted(keys, "key")}`,
      words,
    });
    if (restored === undefined) return;
    done();
    toast(`${counted(restored, "key")} restored`);
  };
  return notice(
    "plain",
    `${counted(keys, "key")} can be brought back`,
    "If a rule deleted them, change or protect against it first.",
    button("Restore…", restore, "primary"),
  );
}

/** @param {Pass} pass @param {() => unknown} refresh */
function openPass(pass, refresh) {
  const { body, signal, close } = openDialog("drawer", `Pass ${pass.id}`);
  const undo = el("div");
  const words = ["LCN", "RESTORE", "PASS", pass.id, "ALL"];
  const done = () => {
    close();
    refresh();
  };
  const preview = async () => {
    fill(undo, loading("Reading the archive…"));
    fill(
      undo,
      await run([...words, "DRYRUN"], { signal }).then(
        (keys) => restoreOffer(pass, keys, words, done),
        failure,
      ),
    );
  };
  if (pass.archive && pass.deleted > 0) preview();
  else if (pass.deleted > 0) fill(undo, notice("warn", "This pass kept no archive, so it cannot be undone."));
  fill(
    body,
    undo,
    facts({
      Kind: pass.kind,
      State: tag(pass.state, TONES[pass.state]),
      Why: pass.why && code(pass.why),
      Started: time(pass.started_at * 1000),
      User: pass.user,
      Proxy: [code(pass.proxy), ` on ${pass.host}`],
      Database: String(pass.db ?? "all"),
      Checked: counted(pass.checked, "key"),
      Deleted: pass.deleted > 0 && `${counted(pass.deleted, "key")}, ${size(pass.bytes)}`,
      Skipped: pass.skipped > 0 && counted(pass.skipped, "key"),
      Archive: pass.archive && code(pass.archive),
      Summary: pass.summary,
    }),
  );
}

/** @param {Pass[]} passes @param {() => unknown} refresh */
function passTable(passes, refresh) {
  return table(
    ["started", "what and why", "who", "state", "#deleted", "#freed", "#"],
    passes,
    (pass) => pass.id,
    (pass) => [
      time(pass.started_at * 1000),
      el("div.wraps", {}, el("b", {}, pass.kind), " ", el("span.soft", {}, code(pass.why ?? ""))),
      pass.user,
      tag(pass.state === "running" ? `running, ${pass.percent_done ?? 0}%` : pass.state, TONES[pass.state]),
      pass.deleted ? count(pass.deleted) : "–",
      pass.deleted ? size(pass.bytes) : "–",
      el(
        "div.row.end.whole",
        {},
        pass.state === "running" && stopButton(pass, refresh),
        button(
          pass.archive && pass.deleted && pass.state !== "running" ? "Undo…" : "Details",
          () => openPass(pass, refresh),
          "quiet",
        ),
      ),
    ],
  );
}

/** @param {HTMLElement} root @param {import("./ui.js").Visit} visit */
export function showHistory(root, { signal }) {
  const list = el("div.stack", {}, loading());
  const onlyDeleting = input({ type: "checkbox", name: "deleting", onchange: () => refresh() });
  let anyRuns = false;
  const listPasses = async () => {
    /** @type {Pass[]} */
    const passes = await run(["LCN", "PASSES", MOST_PASSES]);
    const shown = passes.filter((pass) => !onlyDeleting.checked || pass.deleted > 0);
    anyRuns = passes.some((pass) => pass.state === "running");
    if (shown.length) return passTable(shown, refresh);
    return empty(
      "No pass to show",
      "Sweeps, reports and restores appear here.",
      el("a", { href: "#clean" }, "Plan a sweep"),
    );
  };
  const refresh = poll(
    signal,
    () => (anyRuns ? 1000 : 4000),
    () => draw(list, listPasses),
  );
  root.append(
    card("Passes of every proxy", field("Only those that deleted keys", onlyDeleting, "inline"), list),
  );
}
