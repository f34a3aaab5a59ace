// One queue: what holds it back, its charts, its messages and its settings.

import { actionButton } from "../parts/actions.js";
import { get } from "../lib/api.js";
import { charts } from "../parts/chart.js";
import { html } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { record, samplesOf } from "../lib/history.js";
import { card, code, empty, facts, heading, note, queueLink, tabs } from "../parts/common.js";
import { Reading } from "../lib/reading.js";
import { linkTo, linkToQueue } from "../lib/route.js";
import { limitsAndTenants, limitsButton, marksOf, obstacle } from "./limits.js";
import { messageList } from "./message-list.js";

const messages = new Reading();
const allQueues = html("a", { href: linkTo("queues") }, "Queues");
const unfinished = ({ ready, leased, delayed }) => ready + leased + delayed;
const tabOf = ({ tab }) => (["leased", "dead", "limits"].includes(tab) ? tab : "all");

export async function load({ name, parameters }) {
  if (name.endsWith(".dead")) location.replace(linkToQueue(name));
  const queue = await get("queue", { queue: name });
  record(queue.time, [queue]);
  const { ready, leased, delayed, dead, enqueued, done } = queue;
  const only = tabOf(parameters);
  const query = { queue: name, only, ...(parameters.after && { after: parameters.after }) };
  const version = only === "dead" ? dead : [ready, leased, delayed, enqueued, done].join();
  if (only !== "limits") messages.follow("peek", query, version);
  return queue;
}

export const missing = ({ name }) =>
  empty("No such queue", "No queue is named ", code(name), ". Look for it under ", allQueues, ".");

export function show(queue, { parameters }) {
  return [
    heading(allQueues, queue.name, marksOf(queue), [pauseButton(queue), purgeButton(queue)]),
    obstacle(queue),
    card("totals", "", charts(samplesOf(queue.name))),
    tabsCard(queue, tabOf(parameters), parameters.after),
    tabOf(parameters) === "limits" && settingsCard(queue),
  ];
}

function tabsCard(queue, tab, after) {
  const choices = [
    ["all", "Messages", unfinished(queue)],
    ["leased", "Held", queue.leased],
    ["dead", "Dead letters", queue.dead],
    ["limits", "Limits and settings", null],
  ].map(([name, label, count]) => [
    label,
    count !== null && format.count(count),
    linkTo("queues", queue.name, { tab: name !== "all" && name }),
    name === tab,
  ]);
  const header = (button) => html("header", {}, tabs("Parts of the queue", choices), button);
  if (tab === "limits")
    return card("parts", "", header(limitsButton(queue)), limitsAndTenants(queue));
  const redrive = tab === "dead" && queue.dead > 0 && redriveButton(queue);
  const shared = tab === "dead" && queue.dead_queue;
  return card(
    "parts",
    "",
    header(redrive),
    shared && note("They go to ", queueLink(shared), ". Only this queue's are listed here."),
    messageList(messages, after, tab === "all" ? unfinished(queue) : queue[tab]),
  );
}

function pauseButton({ name, paused }) {
  return actionButton(paused ? "Resume" : "Pause", {
    key: "pause",
    name: paused ? "resume" : "pause",
    query: { queue: name },
    report: () => `${paused ? "Resumed" : "Paused"} ${name}.`,
  });
}

function purgeButton(queue) {
  const count = format.counted(unfinished(queue), "message");
  const detail = `This cancels every message, held ones too: ${count} now. Dead letters stay.`;
  return actionButton("Purge", {
    name: "purge",
    query: { queue: queue.name },
    style: "danger",
    question: [`Purge ${queue.name}?`, `${detail} It cannot be undone.`],
    report: ({ cancelled }) =>
      `Cancelled ${format.counted(cancelled, "message")} of ${queue.name}.`,
  });
}

function redriveButton({ name, dead }) {
  const detail = `They go to the back of ${name}, with their attempts reset.`;
  const report = ({ moved }) => {
    if (!moved) return "Nothing was moved: the letters are held by a reader, or already gone.";
    const rest = moved < dead ? ` The other ${format.count(dead - moved)} were held or gone.` : "";
    return `Moved ${format.counted(moved, "message")} back to ${name}.${rest}`;
  };
  const question = [`Redrive ${format.counted(dead, "dead letter")}?`, detail];
  return actionButton("Redrive all", { name: "redrive", query: { queue: name }, question, report });
}

function settingsCard(queue) {
  const duration = (seconds) => seconds !== null && format.duration(seconds);
  const settings = facts([
    ["Copies", queue.tolerate + 1],
    ["Attempts", queue.max_attempts ? `Up to ${format.count(queue.max_attempts)}` : "No limit"],
    ["Backoff", queue.backoff.map(duration).join(" to ")],
    ["Jitter", queue.jitter > 0 && `${Math.round(100 * queue.jitter)}%`],
    ["Longest hold", duration(queue.max_hold)],
    ["Retention", duration(queue.retention)],
    ["History", duration(queue.history_cut_to ?? queue.history)],
    ["Deduplication", duration(queue.dedup_window)],
    ["Dead queue", queue.dead_queue && queueLink(queue.dead_queue)],
    ["Size", format.bytes(queue.bytes)],
    ["Ever enqueued", format.count(queue.enqueued)],
    ["Ever done", format.count(queue.done)],
    ["Consumers waiting", format.count(queue.waiting_consumers)],
  ]);
  return card("settings", "Settings and counts", settings);
}
