// Keys: the report, a family's sample keys, and why one key is kept.

import { run, scan, session } from "./redis.js";
import { counted, decodeHex, duration } from "./text.js";
import {
  button,
  card,
  code,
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
  notice,
  openDialog,
  poll,
  progress,
  redraw,
  row,
  tag,
  time,
} from "./ui.js";

/** @typedef {{pattern: string, staleBytes: number, overlaps: boolean, example?: string}} Family */
/** @typedef {{ended: Promise<void>, abort: AbortController, page?: Element, error?: Error}} Report */

/** The latest report of each database. One that is running goes on while other screens are shown. */
const reports = /** @type {Map<number, Report>} */ (new Map());

export function forgetReports() {
  for (const report of reports.values()) report.abort.abort();
  reports.clear();
}

/**
 * The proxy draws the report, as it does for a file, and has escaped every name in it.
 * @param {string} html
 */
function contentOf(html) {
  const template = document.createElement("template");
  template.innerHTML = html.slice(html.indexOf("<main"), html.lastIndexOf("</main>"));
  return el("div.cards", {}, [...template.content.children[0].children]);
}

function startReport() {
  const abort = new AbortController();
  /** @type {Report} */
  const report = {
    abort,
    ended: run(["LCN", "REPORT", "HTML"], { signal: abort.signal }).then(
      (html) => {
        report.page = contentOf(html);
      },
      (error) => {
        report.error = error;
      },
    ),
  };
  reports.set(session.db, report);
}

/** @param {HTMLElement} name @returns {Family} */
function familyOf(name) {
  const { stale, overlaps, key } = name.dataset;
  return {
    pattern: name.textContent ?? "",
    staleBytes: Number(stale),
    overlaps: overlaps !== undefined,
    example: key && decodeHex(key),
  };
}

/** @param {Element} page */
export function familiesIn(page) {
  return Array.from(page.querySelector(".families")?.querySelectorAll("code") ?? [], familyOf);
}

/**
 * Shows how far a command's pass has come, until `signal` ends.
 * @param {string} kind @param {string} title @param {AbortSignal} signal @param {() => void} stop
 */
export function passProgress(kind, title, signal, stop) {
  const box = el("div.stack");
  /** @param {any} [pass] */
  const show = (pass) =>
    redraw(
      box,
      el(
        "div.row.apart",
        {},
        el(
          "div",
          {},
          el("b", {}, title),
          el("p.soft", {}, pass ? `${counted(pass.keys_checked, "key")} so far` : "Starting…"),
        ),
        button("Stop", stop),
      ),
      progress(title, pass?.percent_done),
    );
  show();
  poll(
    signal,
    () => 700,
    async () => {
      const status = await run(["LCN", "STATUS"]).catch(() => null);
      if (status?.pass === kind) show(status);
    },
  );
  return box;
}

/**
 * Fills `parent` with the state of this database's report, and with `present`'s result once there is one.
 * @param {HTMLElement} parent @param {AbortSignal} signal
 * @param {(page: Element | undefined, start: () => void) => import("./ui.js").Content} present
 */
export function followReport(parent, signal, present) {
  const report = reports.get(session.db);
  const again = () => signal.aborted || followReport(parent, signal, present);
  const start = () => {
    startReport();
    again();
  };
  if (!report || report.page || report.error) {
    fill(parent, report?.error && failure(report.error), present(report?.page, start));
    return;
  }
  const running = new AbortController();
  const meter = passProgress("report", "Measuring the keys", AbortSignal.any([signal, running.signal]), () =>
    report.abort.abort(),
  );
  fill(parent, el("div.card", {}, meter));
  report.ended.then(() => {
    running.abort();
    again();
  });
}

/** @param {string} key */
async function explanation(key) {
  const found = await run(["LCN", "EXPLAIN", key]);
  const at = (/** @type {number | null} */ seconds) => typeof seconds === "number" && time(seconds * 1000);
  const verdicts = {
    keep: "This key is kept",
    delete: "The rules would delete this key",
    absent: "There is no such key",
  };
  const title = verdicts[/** @type {keyof verdicts} */ (found.verdict)];
  return [
    notice(found.verdict === "delete" ? "warn" : "plain", title, found.reason),
    facts({
      Rule: found.rule && code(found.rule),
      "Last used": at(found.used_at),
      "Idle in Redis for": typeof found.idle_seconds === "number" && duration(found.idle_seconds * 1000),
      "Last stamped write": at(found.written_at),
      "Change number": found.lcn && String(found.lcn),
      "Due for deletion": at(found.due_at),
    }),
  ];
}

/** @param {string} key */
export function openKey(key) {
  const { body } = openDialog("drawer", code(key));
  fill(body, loading());
  draw(body, () => explanation(key));
}

/** @param {string[]} keys */
export function keyList(keys) {
  return el(
    "ul.keys",
    {},
    keys.map((key) =>
      el(
        "li",
        {},
        button(code(key), () => openKey(key), "link"),
      ),
    ),
  );
}

/** @param {Family} family */
function openFamily({ pattern, overlaps, example }) {
  const { body, signal } = openDialog("drawer", code(pattern));
  const samples = el("div.stack");
  const keys = new Set(example ? [example] : []);
  const look = (/** @type {string} */ from) => {
    fill(samples, keyList([...keys]), loading("Looking for keys…"));
    draw(samples, async () => {
      const { cursor, found } = await scan((at, count) => ["SCAN", at, "MATCH", pattern, "COUNT", count], {
        cursor: from,
        wanted: 20,
        signal,
      });
      for (const key of found.slice(0, 40)) keys.add(key);
      return [keyList([...keys]), cursor !== "0" && row(button("Look for more", () => look(cursor)))];
    });
  };
  fill(
    body,
    row(
      el(
        "a.button.primary",
        { href: `#clean?${new URLSearchParams({ pattern })}` },
        "Clean or protect this family",
      ),
    ),
    overlaps && el("p", {}, tag("overlaps", "warn"), " This pattern also matches keys of other families."),
    el("h3", {}, "Sample keys"),
    el("p.soft", {}, "Open one to see why it is kept. Looking does not count as use."),
    samples,
  );
  look("0");
}

/**
 * Returns a copy of the report in which names are buttons.
 * @param {Element} page
 */
function withButtons(page) {
  const copy = /** @type {Element} */ (page.cloneNode(true));
  for (const name of copy.querySelectorAll("code")) {
    const { family, key } = name.dataset;
    const open = () => (family === undefined ? openKey(decodeHex(key ?? "")) : openFamily(familyOf(name)));
    if (family !== undefined || key !== undefined)
      name.replaceWith(button(name.cloneNode(true), open, "link"));
  }
  return copy;
}

/** @param {HTMLElement} root @param {import("./ui.js").Visit} visit */
export function showKeys(root, { signal }) {
  const key = input({
    name: "key",
    placeholder: "Look up a key by its name",
    "aria-label": "A key's name",
    required: true,
  });
  const lookUp = form(() => openKey(key.value), field("", key, "wide"), el("button", {}, "Why is it kept?"));
  const again = el("span");
  const report = el("div.stack");
  root.append(el("div.row.tools", {}, lookUp, again), report);
  followReport(report, signal, (page, start) => {
    const restart = () => {
      fill(again);
      start();
    };
    fill(again, page && button("Run the report again", restart));
    return page
      ? withButtons(page)
      : card(
          `Database ${session.db}`,
          empty(
            "See what fills this database",
            "The report groups keys into families and shows how much nobody uses. It changes nothing.",
            button("Run the report", start, "primary"),
          ),
        );
  });
}
