// Clean: from a family and a duration to a plan, and from the plan to a sweep. Also what binds every sweep.

import { familiesIn, followReport, keyList, passProgress } from "./keys.js";
import { outcomeOf, runningPass } from "./history.js";
import { run, session } from "./redis.js";
import { count, counted, firstWord, lineOf, size } from "./text.js";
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
  failure,
  field,
  figure,
  fill,
  form,
  input,
  loading,
  notice,
  poll,
  row,
  select,
  table,
  tag,
  toast,
} from "./ui.js";

/** @typedef {{pattern: string, unusedFor: string, db: number}} Choice */

/**
 * @typedef {object} Plan One map of LCN PLAN.
 * @property {number} keys
 * @property {number} bytes
 * @property {string[]} sample
 * @property {Record<string, number>} kept
 * @property {string[]} notes
 */

/**
 * The reasons whose names say too little.
 * @type {Record<string, string>}
 */
const REASONS = {
  never: "protected",
  used: "used too recently",
  written: "written too recently",
  "more-specific-rule": "kept by a more specific rule",
  "job-queue": "part of a job queue",
  "idle-clock": "last use not known",
  "cannot-judge": "this Redis has no idle times",
  "too-large": "too large to archive",
};

/** @type {Plan} */
const NO_KEYS = { keys: 0, bytes: 0, sample: [], kept: {}, notes: [] };

/** @param {Choice} choice */
function conditionsOf({ unusedFor }) {
  return ["UNUSED-FOR", unusedFor, "UNSTAMPED"];
}

/** @param {Choice} choice */
function ruleOf(choice) {
  return lineOf([choice.pattern, "DB", choice.db, ...conditionsOf(choice)]);
}

/**
 * LIMIT holds the sweep to the count that the person saw. It would also lift sweep-max-deletes, so it is left
 * out where that cap is the lower.
 * @param {Choice} choice @param {Plan} plan
 */
function sweepOf(choice, plan) {
  const isCapped = plan.notes.some((note) => note.includes("sweep-max-deletes"));
  return [
    "LCN",
    "SWEEP",
    "MATCH",
    choice.pattern,
    ...conditionsOf(choice),
    ...(isCapped ? [] : ["LIMIT", plan.keys]),
    "ASYNC",
  ];
}

async function wayBack() {
  const settings = await run(["PROXY", "CONFIG", "GET", "sweep-archive"]).catch(() => ({}));
  if (settings["sweep-archive"] === "none") {
    return notice("warn", "This cannot be undone", "This proxy has the setting sweep-archive none.");
  }
  return el(
    "p.soft",
    {},
    settings["sweep-archive"]
      ? "Each key is archived first, and History can bring it back."
      : "History can bring the keys back, unless this proxy's archive is turned off.",
  );
}

/** @param {Choice} choice @param {Plan} plan */
async function confirmSweep(choice, plan) {
  const keys = counted(plan.keys, "key");
  return confirmAndRun({
    title: `Delete ${keys}?`,
    text: [
      el(
        "p",
        {},
        "They match ",
        code(choice.pattern),
        ` in database ${choice.db}, have been unused for ` +
          `${choice.unusedFor}, and take ${size(plan.bytes)}. A key that is used meanwhile stays.`,
      ),
      await wayBack(),
    ],
    action: `Delete ${keys}`,
    words: sweepOf(choice, plan),
    db: choice.db,
    destroys: true,
  });
}

/** @param {Choice} choice @param {Plan} plan @param {() => unknown} sweep */
function planCard(choice, plan, sweep) {
  const kept = Object.entries(plan.kept).filter(([, keys]) => keys > 0);
  const keptCount = kept.reduce((sum, [, keys]) => sum + keys, 0);
  return card(
    "The plan",
    el(
      "div.figures",
      {},
      figure("Would be deleted", counted(plan.keys, "key")),
      figure("Would be freed", size(plan.bytes)),
      figure("Would be kept", counted(keptCount, "key")),
    ),
    plan.notes.map((note) => notice("warn", "", note)),
    plan.keys + keptCount === 0 && el("p", {}, `No key of database ${choice.db} matches this pattern.`),
    el(
      "div.halves",
      {},
      plan.keys > 0 && el("div", {}, el("h4", {}, "Some that would go"), keyList(plan.sample)),
      keptCount > 0 &&
        el(
          "div",
          {},
          el("h4", {}, "Why the others stay"),
          table(
            ["reason", "#keys"],
            kept,
            ([reason]) => reason,
            ([reason, keys]) => [
              el("div.wraps", {}, REASONS[reason] ?? reason.replaceAll("-", " ")),
              count(keys),
            ],
          ),
        ),
    ),
    plan.keys > 0 && row(button(`Delete ${counted(plan.keys, "key")}…`, sweep, "danger")),
    el("h4", {}, "To keep it clean, add this line to the proxy's settings"),
    copyable(`sweep ${ruleOf(choice)}`),
  );
}

/** @param {Element | undefined} page @param {() => void} start @param {(pattern: string) => void} pick */
function familyPicker(page, start, pick) {
  if (!page)
    return row(
      button("List the families", start),
      el("span.soft", {}, "This runs the report, which changes nothing."),
    );
  const families = familiesIn(page).sort((a, b) => b.staleBytes - a.staleBytes);
  return row(
    families
      .slice(0, 12)
      .map(({ pattern, staleBytes, overlaps }) =>
        button(
          [
            code(pattern),
            staleBytes > 0 && el("span.soft", {}, `${size(staleBytes)} unused`),
            overlaps && tag("overlaps", "warn"),
          ],
          () => pick(pattern),
          "chip",
        ),
      ),
  );
}

/** @param {() => unknown} refresh */
async function ruleTable(refresh) {
  /** @type {{rule: string, source: string}[]} */
  const rules = await run(["LCN", "RULES"]);
  if (!rules.length)
    return empty("No rule and no protection yet", "Nothing is deleted unless you ask for it.");
  const unprotect = async (/** @type {string} */ pattern) => {
    const reply = await confirmAndRun({
      title: "End this protection?",
      text: el("p", {}, "Rules and sweeps may then delete keys that match ", code(pattern), "."),
      action: "Unprotect",
      words: ["LCN", "UNPROTECT", pattern],
      destroys: true,
    });
    if (reply !== undefined)
      toast(
        reply ? "The protection has ended" : "A running proxy's settings have this rule. Remove it there.",
      );
    refresh();
  };
  return table(
    ["rule", "from", "#"],
    rules,
    ({ rule, source }) => rule + source,
    ({ rule, source }) => [
      code(rule),
      source,
      rule.endsWith(" never") && button("Unprotect…", () => unprotect(firstWord(rule)), "quiet"),
    ],
  );
}

/**
 * Shows the sweeps that run, and the outcome of those that ended in sight.
 * @param {HTMLElement} parent @param {AbortSignal} signal
 */
function followSweeps(parent, signal) {
  /** @type {Set<string> | undefined} */
  let endedBefore;
  let anyRuns = false;
  const refresh = poll(
    signal,
    () => (anyRuns ? 700 : 5000),
    () =>
      draw(parent, async () => {
        /** @type {import("./history.js").Pass[]} */
        const passes = await run(["LCN", "PASSES", 20]);
        endedBefore ??= new Set(passes.filter((pass) => pass.state !== "running").map((pass) => pass.id));
        const sweeps = passes.filter((pass) => pass.kind === "sweep" && !endedBefore?.has(pass.id));
        anyRuns = sweeps.some((pass) => pass.state === "running");
        return sweeps
          .slice(0, 3)
          .map((pass) => (pass.state === "running" ? runningPass(pass, refresh) : outcomeOf(pass)));
      }),
  );
  return refresh;
}

/** @param {HTMLElement} root @param {import("./ui.js").Visit} visit */
export function showClean(root, { parameters, signal }) {
  const pattern = input({
    name: "pattern",
    placeholder: "session:*",
    required: true,
    value: parameters.get("pattern") ?? "",
  });
  const amount = input({ name: "amount", type: "number", min: 1, required: true, value: 30 });
  const unit = select("unit", { d: "days", w: "weeks", h: "hours" });
  const [sweeps, families, result] = Array.from({ length: 3 }, () => el("div.stack"));
  const rules = el("div", {}, loading());
  const refreshSweeps = followSweeps(sweeps, signal);
  const refreshRules = () => draw(rules, () => ruleTable(refreshRules));

  // A plan stands only for the choice that it was made for.
  let planning = new AbortController();
  const dropPlan = () => {
    planning.abort();
    planning = new AbortController();
    fill(result);
  };
  const sweep = async (/** @type {Choice} */ choice, /** @type {Plan} */ plan) => {
    if (!(await confirmSweep(choice, plan))) return;
    dropPlan();
    refreshSweeps();
    scrollTo(0, 0);
  };
  const makePlan = async () => {
    dropPlan();
    const choice = { pattern: pattern.value, unusedFor: amount.valueAsNumber + unit.value, db: session.db };
    const answered = new AbortController();
    const wanted = AbortSignal.any([signal, planning.signal]);
    fill(
      result,
      el(
        "div.card",
        {},
        passProgress("plan", "Making the plan", AbortSignal.any([wanted, answered.signal]), dropPlan),
      ),
    );
    const content = await run(["LCN", "PLAN", "RULE", ruleOf(choice)], { signal: wanted }).then(
      ([plan = NO_KEYS]) => planCard(choice, plan, () => sweep(choice, plan)),
      failure,
    );
    answered.abort();
    if (!wanted.aborted) fill(result, content);
  };
  const protect = async () => {
    if (!pattern.reportValidity()) return;
    dropPlan();
    await act(["LCN", "PROTECT", pattern.value], () => `No sweep will delete ${pattern.value}`);
    refreshRules();
  };

  const choices = form(
    makePlan,
    field("Family or pattern", pattern, "wide"),
    field("Unused for", amount),
    field("Unit", unit),
    el("button.primary", {}, "Show the plan"),
    button("Protect", protect),
  );
  choices.oninput = dropPlan;
  root.append(
    sweeps,
    card(
      "What to clean",
      el("p.soft", {}, "You see a plan first. Nothing is deleted until you confirm it."),
      choices,
      families,
    ),
    result,
    card("Rules and protections in force", rules),
  );
  followReport(families, signal, (page, start) =>
    familyPicker(page, start, (picked) => {
      pattern.value = picked;
      choices.requestSubmit();
    }),
  );
  refreshRules();
}
