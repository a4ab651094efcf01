// Overview: whether all is well, how full Redis is, and how busy.

import { fieldsOf, run } from "./redis.js";
import { count, counted, duration, size } from "./text.js";
import {
  button,
  card,
  code,
  confirmAndRun,
  draw,
  el,
  facts,
  failure,
  figure,
  loading,
  notice,
  poll,
  redraw,
  table,
  toast,
  unreachable,
} from "./ui.js";

/** @typedef {Record<string, string>} Fields */

const CHART_SECONDS = 300;
const CHART_HEIGHT = 100;
const SERIES = { redis: "All of Redis", commands: "Through this proxy", writes: "Stamped writes" };

/** @param {Fields} memory */
function fullness(memory) {
  return Number(memory.maxmemory) > 0 ? Number(memory.used_memory) / Number(memory.maxmemory) : null;
}

/** @param {Fields} memory */
function memoryFigure(memory) {
  const share = fullness(memory);
  const used = size(Number(memory.used_memory));
  if (share === null) return figure("Memory", used, "Redis has no maxmemory");
  return figure("Memory", `${Math.round(100 * share)}% full`, [
    el("meter", { value: share, low: 0.8, high: 0.9, optimum: 0, "aria-label": "Memory in use" }),
    `${used} of ${size(Number(memory.maxmemory))}`,
  ]);
}

/** @param {Fields} stats */
function proxyFigures(stats) {
  return [
    figure(
      "Clients",
      count(stats.connected_clients),
      `on ${counted(Number(stats.upstream_connections), "connection")} to Redis`,
    ),
    figure("Stamps", count(stats.stamps_stored), `taking ${size(Number(stats.stamp_memory_bytes))}`),
    figure(
      "Keys swept",
      count(stats.keys_swept),
      `${size(Number(stats.sweep_bytes_freed))} freed by this proxy`,
    ),
  ];
}

/** @param {Fields} stats */
function faults(stats) {
  const down = Number(stats.upstream_masters_down);
  if (stats.upstream_up !== "1") return [unreachable(stats.upstream_problem)];
  return [
    stats.health_problem && notice("bad", "The proxy cannot do one of its jobs", stats.health_problem),
    down > 0 &&
      notice(
        "bad",
        `${counted(down, "master")} of ${stats.upstream_masters} cannot be reached`,
        "Their keys are not served. Start them again, or fail over to their replicas.",
      ),
    stats.eviction_warning && notice("warn", "Redis may evict the proxy's keys", stats.eviction_warning),
  ];
}

/** @param {Fields} memory */
function memoryWarning(memory) {
  return (
    (fullness(memory) ?? 0) > 0.9 &&
    notice("warn", "Redis is nearly full", [
      "Above 90% new keys get no stamp. ",
      el("a", { href: "#keys" }, "See what fills it"),
      ", or raise maxmemory.",
    ])
  );
}

/** @param {string} holds @param {() => unknown} refresh */
function holdWarning(holds, refresh) {
  // Only the hold on idle times needs to be named, since ending it can cost keys that are in use.
  const cause = /LCN RESUME (stop|max-deletes|absence)|LCN RESUME(?! idle-clock)/.test(holds)
    ? []
    : ["idle-clock"];
  const resume = async () => {
    const reply = await confirmAndRun({
      title: "End the hold?",
      text: [el("p", {}, holds), el("p", {}, "Sweeps may delete again at once, on every proxy.")],
      action: "End the hold",
      words: ["LCN", "RESUME", ...cause],
      destroys: true,
    });
    if (reply) toast("The hold has ended");
    refresh();
  };
  return holds && notice("warn", "Deleting is held back", holds, button("End the hold…", resume));
}

/**
 * The least of 1, 2, 5, 10, 20 and so on that is no less.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((factor) => factor * power >= value) ?? 10);
}

/** @param {Record<string, number[]>} traffic Commands a second, the latest last. */
function chart(traffic) {
  const top = roundUp(Math.max(10, ...Object.values(traffic).flat()));
  const seconds = Math.min(Math.max(Math.ceil(traffic.commands.length / 60) * 60, 60), CHART_SECONDS);
  const paths = Object.keys(SERIES).map((name) => {
    const start = seconds + 1 - traffic[name].length;
    const points = traffic[name].map((rate, i) => `${start + i},${CHART_HEIGHT * (1 - rate / top)}`);
    return (
      points.length > 1 && [
        name === "commands" &&
          el("path.area", { d: `M${start},${CHART_HEIGHT}L${points.join("L")}V${CHART_HEIGHT}` }),
        el(`path.${name}`, { d: `M${points.join("L")}` }),
      ]
    );
  });
  return [
    el(
      "p.legend",
      {},
      Object.entries(SERIES).map(([name, label]) =>
        el("span", {}, el(`i.${name}`), `${label} `, el("b", {}, count(traffic[name].at(-1) ?? 0))),
      ),
    ),
    el(
      "div.chart",
      {},
      el(
        "div.scale",
        {},
        [top, top / 2, 0].map((rate) => el("span", {}, count(rate))),
      ),
      el(
        "svg",
        { viewBox: `1 0 ${seconds - 1} ${CHART_HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
        el("path.grid", { d: [0, 50, 100].map((y) => `M0,${y}H${seconds}`).join("") }),
        paths,
      ),
      el("div.times", {}, el("span", {}, `${duration(seconds * 1000)} ago`), el("span", {}, "now")),
    ),
  ];
}

/** @param {Fields} stats */
function serverFacts(stats) {
  const masters = counted(Number(stats.upstream_masters), "master");
  return facts({
    Server: stats.upstream_version,
    Address: stats.upstream_address && code(stats.upstream_address),
    Mode: stats.upstream_mode === "cluster" ? `Cluster of ${masters}` : stats.upstream_mode,
    Eviction: stats.eviction_policy,
    Latency: `99% of commands within ${(Number(stats.latency_p99_usec) / 1000).toFixed(1)} ms`,
    "This proxy": `${stats.version}, up for ${duration(Number(stats.uptime_in_seconds) * 1000)}`,
  });
}

async function peerTable() {
  /** @type {Fields[]} */
  const peers = await run(["PROXY", "PEERS"]);
  return table(
    ["host", "version", "id"],
    peers,
    (peer) => peer.id,
    (peer) => [peer.host, peer.version, code(peer.id)],
  );
}

/** @param {HTMLElement} root @param {import("./ui.js").Visit} visit */
export function showOverview(root, { signal }) {
  const [notices, traffic, server, peers] = Array.from({ length: 4 }, () => el("div.stack", {}, loading()));
  const figures = el("div.figures");
  root.append(
    notices,
    figures,
    card("Commands a second", traffic),
    el("div.halves", {}, card("Redis", server), card("Proxies that run", peers)),
  );

  // Each part stands without the others, since the user may lack a right and Redis may be down.
  /** @type {{stats?: Fields | Error, memory?: Fields, holds?: string}} */
  const known = {};
  const redrawTop = () => {
    const { stats, memory, holds } = known;
    if (!stats) return;
    const problems = [
      ...(stats instanceof Error ? [failure(stats)] : faults(stats)),
      holds && holdWarning(holds, refresh),
      memory && memoryWarning(memory),
    ].filter(Boolean);
    redraw(notices, problems.length ? problems : notice("good", "All is well"));
    redraw(figures, memory && memoryFigure(memory), !(stats instanceof Error) && proxyFigures(stats));
    redraw(server, stats instanceof Error ? el("p.soft", {}, "Not known; see above.") : serverFacts(stats));
  };

  poll(
    signal,
    () => 2000,
    async () => {
      const sections = ["server", "clients", "upstream", "stamps", "sweeper", "health"];
      known.stats = await fieldsOf(["PROXY", "STATS", ...sections]).catch((error) => error);
      redrawTop();
      await draw(traffic, async () => chart(await run(["PROXY", "TRAFFIC"])));
    },
  );
  const refresh = poll(
    signal,
    () => 5000,
    async () => {
      [known.memory, known.holds] = await Promise.all([
        fieldsOf(["INFO", "memory"]).catch(() => undefined),
        run(["LCN", "STATUS"]).then(
          (status) => status.holds,
          () => undefined,
        ),
      ]);
      redrawTop();
    },
  );
  poll(
    signal,
    () => 15000,
    () => draw(peers, peerTable),
  );
}
