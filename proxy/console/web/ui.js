// The parts that screens are made of. Every string becomes a text node, so users' text is never markup.

import { run } from "./redis.js";
import { date, fromNow, lineOf, printable } from "./text.js";

/** @typedef {Node | string | null | undefined | false} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Content */
/** @typedef {{parameters: URLSearchParams, signal: AbortSignal}} Visit The signal ends with the visit. */

/** @param {Content[]} contents @returns {Node[]} */
function nodesOf(contents) {
  return contents.flat(2).flatMap((leaf) => {
    if (typeof leaf === "string") return new Text(printable(leaf));
    return leaf || [];
  });
}

/**
 * Makes an element from "tag.class.class". A function is a handler, and a false attribute is left out.
 * @param {string} selector
 * @param {Record<string, any>} [attributes]
 * @param {Content[]} contents
 * @returns {any}
 */
export function el(selector, attributes = {}, ...contents) {
  const [tag, ...classes] = selector.split(".");
  const element = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodesOf(contents));
  return element;
}

/** @param {Node} old @param {Node} fresh */
function update(old, fresh) {
  if (
    !(old instanceof Element && fresh instanceof Element) ||
    old.tagName !== fresh.tagName ||
    old.getAttribute("data-id") !== fresh.getAttribute("data-id")
  ) {
    if (!old.isEqualNode(fresh)) old.parentNode?.replaceChild(fresh, old);
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) old.onclick = fresh.onclick;
  redraw(old, [...fresh.childNodes]);
}

/**
 * Changes only what differs, so that focus, a selection and a click in progress outlast a poll. An element
 * with another data-id is replaced, so that a button never comes to stand for something else.
 * @param {Element} parent @param {Content[]} contents
 */
export function redraw(parent, ...contents) {
  const old = [...parent.childNodes];
  const fresh = nodesOf(contents);
  fresh.forEach((node, i) => (old[i] ? update(old[i], node) : parent.append(node)));
  for (const node of old.slice(fresh.length)) node.remove();
}

/** @param {Element} parent @param {Content[]} contents */
export function fill(parent, ...contents) {
  parent.replaceChildren(...nodesOf(contents));
}

/**
 * Runs `work` now, and again after each pause while the tab is in sight. Returns a way to run it sooner.
 * @param {AbortSignal} signal @param {() => number} pauseMs @param {() => Promise<unknown>} work
 */
export function poll(signal, pauseMs, work) {
  let timer = 0;
  let last = Promise.resolve();
  const again = () =>
    (last = last.then(async () => {
      clearTimeout(timer);
      if (signal.aborted || document.hidden) return;
      await work().catch(reportError);
      timer = setTimeout(again, pauseMs());
    }));
  document.addEventListener("visibilitychange", again, { signal });
  again();
  return again;
}

/**
 * Draws what `make` comes to, or why it failed.
 * @param {Element} parent @param {() => Promise<Content>} make
 */
export async function draw(parent, make) {
  redraw(parent, await make().catch(failure));
}

// Blocks

/** @param {string} title @param {Content[]} contents */
export function card(title, ...contents) {
  return el("section.card", {}, el("h3", {}, title), ...contents);
}

/** @param {string} label @param {string} value @param {Content} [detail] */
export function figure(label, value, detail) {
  return el("div.figure", {}, el("span", {}, label), el("b", {}, value), el("span", {}, detail));
}

/** @param {"good" | "warn" | "bad" | "plain"} tone @param {string} title @param {Content[]} contents */
export function notice(tone, title, ...contents) {
  return el(
    `div.notice.${tone}`,
    { role: tone === "bad" ? "alert" : "status" },
    el("b", {}, title),
    ...contents.map((content) => content && el("div", {}, content)),
  );
}

/** @param {string} reason */
export function unreachable(reason) {
  const remedy = "Check that it runs, and the setting upstream. The proxy keeps trying.";
  return notice("bad", "Redis cannot be reached", reason, remedy);
}

/** @param {Error} error */
export function failure(error) {
  if (error.name === "AbortError") return notice("plain", "Stopped");
  if (error.message.includes("cannot reach Redis")) return unreachable(error.message.replace("LOADING ", ""));
  if (!error.message.startsWith("NOPERM")) return notice("bad", "That did not work", error.message);
  return notice(
    "warn",
    "Your Redis user may not do this",
    error.message,
    "Sign in as a user who has that right.",
  );
}

/** @param {string} title @param {Content[]} contents */
export function empty(title, ...contents) {
  return el("div.empty", {}, el("b", {}, title), ...contents.map((content) => el("div", {}, content)));
}

export function loading(text = "Loading…") {
  return el("p.loading", { role: "status" }, text);
}

/**
 * A heading that starts with "#" is that of a column of numbers.
 * @template Item
 * @param {string[]} headings @param {Item[]} items
 * @param {(item: Item) => string} idOf @param {(item: Item) => Content[]} cellsOf
 */
export function table(headings, items, idOf, cellsOf) {
  const side = (/** @type {number} */ i) => (headings[i].startsWith("#") ? "" : ".left");
  return el(
    "div.scroll",
    {},
    el(
      "table",
      {},
      el(
        "thead",
        {},
        el(
          "tr",
          {},
          headings.map((text, i) => el(`th${side(i)}`, {}, text.replace("#", ""))),
        ),
      ),
      el(
        "tbody",
        {},
        items.map((item) =>
          el(
            "tr",
            { "data-id": idOf(item) },
            cellsOf(item).map((cell, i) => el(`td${side(i)}`, {}, cell)),
          ),
        ),
      ),
    ),
  );
}

/**
 * Leaves out the entries that have no value.
 * @param {Record<string, Content>} entries
 */
export function facts(entries) {
  return el(
    "dl",
    {},
    Object.entries(entries).map(([term, value]) =>
      value ? [el("dt", {}, term), el("dd", {}, value)] : null,
    ),
  );
}

/**
 * @param {string} label
 * @param {number | undefined} percent Unknown, the bar only shows that work goes on.
 */
export function progress(label, percent) {
  return el("progress", { "aria-label": label, max: 100, value: percent ?? false });
}

/**
 * A line that can be copied.
 * @param {string} text
 */
export function copyable(text) {
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => toast("Copied"),
      () => toast("The browser refused to copy. Select the text instead."),
    );
  return el("div.copyable", {}, el("pre", {}, text), button("Copy", copy, "quiet"));
}

// Small parts

/** @param {string} text */
export function code(text) {
  return el("code", {}, text.length > 300 ? `${text.slice(0, 300)}…` : text);
}

/** @param {string} text @param {string} [tone] */
export function tag(text, tone = "plain") {
  return el(`span.tag.${tone}`, {}, text);
}

/** @param {number} unixMs */
export function time(unixMs) {
  return el("time", { title: date(unixMs) }, fromNow(unixMs));
}

/** @param {Content} label @param {() => unknown} onclick @param {string} [style] */
export function button(label, onclick, style = "plain") {
  return el(`button.${style}`, { type: "button", onclick }, label);
}

/** @param {Content[]} contents */
export function row(...contents) {
  return el("div.row", {}, ...contents);
}

/** @param {string} label @param {HTMLElement} input @param {string} [style] */
export function field(label, input, style = "plain") {
  return el(`label.${style}`, {}, el("span", {}, label), input);
}

/** @param {Record<string, any>} attributes @returns {HTMLInputElement} */
export function input(attributes) {
  return el("input", { spellcheck: "false", autocomplete: "off", autocapitalize: "off", ...attributes });
}

/** @param {string} name @param {Record<string, string>} labels By value. @returns {HTMLSelectElement} */
export function select(name, labels) {
  return el(
    "select",
    { name },
    Object.entries(labels).map(([value, label]) => el("option", { value }, label)),
  );
}

/** @param {() => unknown} submit @param {Content[]} contents @returns {HTMLFormElement} */
export function form(submit, ...contents) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    submit();
  };
  return el("form.row", { onsubmit }, ...contents);
}

// Above the screen

/** @param {string} text */
export function toast(text) {
  const element = el("div.toast", { role: "status", popover: "manual" }, text);
  document.querySelector(".toast")?.remove();
  document.body.append(element);
  element.showPopover?.();
  setTimeout(() => element.remove(), 4000);
}

/**
 * Opens a dialog, which Escape closes. The signal ends with it.
 * @param {"drawer" | "question"} style @param {Content} title
 */
export function openDialog(style, title) {
  const body = el("div.stack");
  const lifetime = new AbortController();
  /** @type {HTMLDialogElement} */
  const dialog = el(
    `dialog.${style}`,
    {},
    el(
      "header",
      {},
      el("h2", {}, title),
      button("Close", () => dialog.close(), "quiet"),
    ),
    body,
  );
  dialog.setAttribute("aria-label", dialog.querySelector("h2")?.textContent ?? "");
  dialog.onclose = () => {
    lifetime.abort();
    dialog.remove();
  };
  document.body.append(dialog);
  dialog.showModal();
  return { body, signal: lifetime.signal, close: () => dialog.close() };
}

/**
 * Shows a command and runs it once the person agrees. An error stays in the dialog.
 * @param {{title: string, text: Content, action: string, words: import("./redis.js").Words, db?: number,
 *          destroys?: boolean}} question
 * @returns {Promise<any>} Its reply, or undefined if it was not run.
 */
export function confirmAndRun({ title, text, action, words, db, destroys }) {
  const dialog = openDialog("question", title);
  const outcome = el("div");
  return new Promise((resolve) => {
    const agree = button(
      action,
      async () => {
        agree.disabled = true;
        fill(outcome, loading("Working… Closing this ends it."));
        try {
          resolve(await run(words, { db, signal: dialog.signal }));
          dialog.close();
        } catch (error) {
          fill(outcome, failure(/** @type {Error} */ (error)));
          agree.disabled = false;
        }
      },
      destroys ? "danger" : "primary",
    );
    dialog.signal.addEventListener("abort", () => resolve(undefined));
    fill(
      dialog.body,
      el("div.stack", {}, text),
      copyable(lineOf(words)),
      outcome,
      el("div.row.end", {}, button("Not now", dialog.close), agree),
    );
  });
}

/**
 * Runs a command that needs no question, and says how it went.
 * @param {import("./redis.js").Words} words @param {(reply: any) => string} describe
 */
export async function act(words, describe) {
  try {
    toast(describe(await run(words)));
  } catch (error) {
    fill(
      openDialog("question", "The command failed").body,
      copyable(lineOf(words)),
      failure(/** @type {Error} */ (error)),
    );
  }
}
