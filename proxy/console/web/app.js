// The frame of the console: signing in, the menu, and which screen is shown.

import { showClean } from "./clean.js";
import { showHistory } from "./history.js";
import { forgetReports, showKeys } from "./keys.js";
import { showOverview } from "./overview.js";
import { showQueues } from "./queues.js";
import { events, fieldsOf, session, signIn, signOut } from "./redis.js";
import { button, copyable, el, field, fill, form, input, notice, redraw } from "./ui.js";

const SCREENS = [
  { name: "overview", title: "Overview", show: showOverview, icon: "M2 10h4l2.5-6 3 12 2.5-6h4" },
  { name: "keys", title: "Keys", show: showKeys, icon: "M3 5h14M3 10h10M3 15h5" },
  { name: "clean", title: "Clean", show: showClean, icon: "M3 6h14M8 6V3h4v3M5 6l1 11h8l1-11" },
  { name: "history", title: "History", show: showHistory, icon: "M4 7a7 7 0 1 1-.5 5M3 3v4h4M10.5 7v4l2 1" },
  { name: "queues", title: "Queues", show: showQueues, icon: "M10 3l7 4-7 4-7-4zM3 12l7 4 7-4" },
];
const MOST_COMMANDS_SHOWN = 12;

const menu = el("nav", { "aria-label": "Screens" });
const main = el("main");
const commandList = el("div.stack");
/**
 * The commands of this visit, the latest last.
 * @type {Set<string>}
 */
const commands = new Set();
let visit = new AbortController();

function brand() {
  return el("div.brand", {}, el("img", { src: "icon.svg", alt: "" }), "lcnproxy");
}

function leaveScreen() {
  visit.abort();
  visit = new AbortController();
  commands.clear();
  fill(commandList);
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function showScreen() {
  if (session.user === null) return;
  leaveScreen();
  const [name, query] = location.hash.slice(1).split("?");
  const screen = SCREENS.find((each) => each.name === name) ?? SCREENS[0];
  const body = el("div.cards");
  const heading = el("h1", { tabindex: -1 }, screen.title);
  document.title = `${screen.title} · lcnproxy`;
  redraw(
    menu,
    SCREENS.map((each) =>
      el(
        "a",
        { href: `#${each.name}`, "aria-current": each === screen && "page" },
        el("svg", { viewBox: "0 0 20 20", "aria-hidden": "true" }, el("path", { d: each.icon })),
        each.title,
      ),
    ),
  );
  fill(
    main,
    heading,
    body,
    el("details.commands", {}, el("summary", {}, "Commands behind this screen"), commandList),
  );
  heading.focus();
  screen.show(body, { parameters: new URLSearchParams(query), signal: visit.signal });
}

/** Any number can be typed, since a user who may not run INFO is not told which databases have keys. */
function databaseField() {
  const known = el("datalist", { id: "databases" });
  const onchange = () => {
    if (!number.reportValidity()) return;
    session.db = number.valueAsNumber;
    showScreen();
    number.focus();
  };
  const number = input({
    name: "db",
    type: "number",
    min: 0,
    required: true,
    list: "databases",
    value: session.db,
    onchange,
  });
  fieldsOf(["INFO", "keyspace"]).then(
    (databases) =>
      fill(
        known,
        Object.keys(databases).map((db) => el("option", { value: db.slice(2) })),
      ),
    () => known.remove(),
  );
  return [field("Database", number, "inline"), known];
}

function showConsole() {
  const account = el(
    "div.account",
    {},
    databaseField(),
    el(
      "div.row",
      {},
      el("span.user", { title: "Your Redis user" }, session.user),
      button("Sign out", signOut, "quiet"),
    ),
  );
  fill(document.body, el("div.frame", {}, el("aside", {}, brand(), menu, account), main));
  showScreen();
}

/** @param {string} reason */
function explainRefusal(reason) {
  if (reason === "" || reason.startsWith("NOAUTH")) return null;
  if (reason.startsWith("WRONGPASS")) return notice("bad", "Redis does not accept this user and password.");
  return notice("warn", "You are not signed in", reason);
}

/** @param {string} reason */
function showSignIn(reason) {
  const user = input({ name: "user", placeholder: "default", autocomplete: "username" });
  const password = input({ name: "password", type: "password", autocomplete: "current-password" });
  const outcome = el("div", {}, explainRefusal(reason));
  const submit = () =>
    (user.value || password.value ? signIn(user.value || "default", password.value) : signIn()).then(
      showConsole,
      (error) => fill(outcome, explainRefusal(error.message) ?? notice("warn", "Redis needs a password.")),
    );
  leaveScreen();
  forgetReports();
  document.title = "Sign in · lcnproxy";
  fill(
    document.body,
    el(
      "main.card.sign-in",
      {},
      brand(),
      el("h1", {}, "Sign in with a Redis user"),
      el("p.soft", {}, "You can see and do here only what Redis allows that user."),
      outcome,
      form(submit, field("User", user), field("Password", password), el("button.primary", {}, "Sign in")),
    ),
  );
  user.focus();
}

events.addEventListener("command", (event) => {
  commands.add(/** @type {CustomEvent} */ (event).detail);
  if (commands.size > MOST_COMMANDS_SHOWN) commands.delete([...commands][0]);
  redraw(commandList, [...commands].map(copyable));
});
events.addEventListener("signed-out", (event) => showSignIn(/** @type {CustomEvent} */ (event).detail));
addEventListener("hashchange", showScreen);

if (session.user === null) signIn().then(showConsole, (error) => showSignIn(error.message));
else showConsole();
