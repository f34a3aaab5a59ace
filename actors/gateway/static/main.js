// Asks every second for the cluster's state and for the data of the view that the address names.

import { dismiss } from "./parts/actions.js";
import { get } from "./lib/api.js";
import { byId, draw, html } from "./lib/dom.js";
import { empty } from "./parts/common.js";
import { currentRoute, linkTo } from "./lib/route.js";
import { showSilence, showVerdict } from "./parts/verdict.js";
import * as cluster from "./views/cluster.js";
import * as message from "./views/message.js";
import * as queue from "./views/queue.js";
import * as queues from "./views/queues.js";
import * as schedules from "./views/schedules.js";
import * as topic from "./views/topic.js";
import * as topics from "./views/topics.js";
import * as workers from "./views/workers.js";

const POLL_MILLISECONDS = 1000;
// Each has its title, the view of its list, and the view of one item. A view has `show`, and may
// have `load`, for its data, and `missing`, for a name that is not found.
const SECTIONS = new Map([
  ["queues", ["Queues", queues, queue]],
  ["topics", ["Topics", topics, topic]],
  ["schedules", ["Schedules", schedules]],
  ["workers", ["Workers", workers]],
  ["cluster", ["Cluster", cluster]],
  ["messages", ["", null, message]],
]);
const NO_VIEW = { show: () => empty("No such page", "Choose one of the sections above.") };

let route, view, data, failure, status, silence;
let latestLoad = 0;

function navigate() {
  const before = route;
  route = currentRoute();
  const [, list, item] = SECTIONS.get(route.section) ?? [];
  view = (route.name ? item : list) ?? NO_VIEW;
  if (before?.section !== route.section || before.name !== route.name) {
    data = failure = undefined;
    dismiss();
    if (before) byId("view").focus({ preventScroll: true });
    scrollTo(0, 0);
  } else if (["page", "after"].some((key) => before.parameters[key] !== route.parameters[key])) {
    scrollTo(0, 0);
  }
  show();
  return load();
}

async function load() {
  const turn = ++latestLoad;
  try {
    const answer = view.load ? await view.load(route) : {};
    if (turn === latestLoad) [data, failure] = [answer, undefined];
  } catch (error) {
    if (turn === latestLoad) failure = error;
  }
  show();
}

async function loadStatus() {
  try {
    [status, silence] = [await get("cluster"), undefined];
  } catch (error) {
    silence = error;
  }
  if (silence) showSilence(silence);
  else showVerdict(status);
  show();
}

function content() {
  if (failure?.status === 404 && view.missing) return view.missing(route, failure);
  if (failure && (data === undefined || failure.status === 400)) {
    return empty("This cannot be shown", `${failure.message}.`);
  }
  if (data === undefined || !status) return html("p", { class: "loading" }, "Loading…");
  return view.show(data, route, status);
}

function show() {
  const links = [...SECTIONS].filter(([, [title]]) => title);
  const link = ([name, [title]]) =>
    html("a", { href: linkTo(name), "aria-current": name === route.section && "page" }, title);
  draw(byId("sections"), links.map(link));
  draw(byId("view"), html("div", { key: `${route.section}/${route.name}` }, content()));
  const isOutage = (error) => error !== undefined && (error.status === 0 || error.status >= 500);
  byId("view").classList.toggle("stale", data !== undefined && (!!silence || isOutage(failure)));
  const { key, read_only } = status?.visitor ?? {};
  document.body.classList.toggle("read-only", Boolean(read_only));
  draw(byId("visitor"), key && `Signed in as ${key}${read_only ? ", read-only" : ""} · `);
  const title = route.name || SECTIONS.get(route.section)?.[0];
  const mark = ["warn", "bad"].includes(byId("verdict").dataset.tone) ? "⚠ " : "";
  document.title = `${mark}${title ? `${title} · ` : ""}Blizzard`;
}

// A page that nobody sees asks for nothing.
async function repeat(step) {
  if (!document.hidden) await step().catch(reportError);
  setTimeout(() => repeat(step), POLL_MILLISECONDS);
}

byId("lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = linkTo("messages", byId("lookup-id").value.trim());
  event.target.reset();
});
byId("skip").addEventListener("click", () => byId("view").focus());
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input") || byId("question").open) return;
  event.preventDefault();
  (byId("filter") ?? byId("lookup-id")).focus();
});
addEventListener("hashchange", navigate);
addEventListener("reload", load);
addEventListener("redraw", show);
navigate().finally(() => setTimeout(() => repeat(load), POLL_MILLISECONDS));
repeat(loadStatus);
