// One topic and its subscriptions.

import { actionButton } from "../parts/actions.js";
import { get } from "../lib/api.js";
import { html } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { card, code, empty, facts, heading, pill, queueLink } from "../parts/common.js";
import { linkTo } from "../lib/route.js";
import { figure, filterBox, pagedTable } from "../parts/table.js";
import { visible } from "../lib/text.js";

const TONES = { live: "good", replaying: "blue", paused: "warn" };
const allTopics = html("a", { href: linkTo("topics") }, "Topics");
const queueCell = ({ queue, state, queue_deleted }) => [
  queueLink(queue),
  queue_deleted ? pill("bad", "queue deleted") : pill(TONES[state], state),
];
const filterCell = ({ where, scope }) =>
  where ? [`On the ${scope}: `, code(visible(JSON.stringify(where)))] : "Every message";
const COLUMNS = [
  { title: "Queue", sort: "name", cell: queueCell },
  { title: "Filter", style: "long", cell: filterCell },
  { title: "Fallback", cell: ({ fallback }) => (fallback ? queueLink(fallback) : "–") },
  figure("Missed", "missed", format.count, () => "bad"),
  { title: "", style: "end", cell: unsubscribeButton },
];

function unsubscribeButton({ topic, queue }) {
  const detail = "It gets no more of the topic's messages. Those that it has stay.";
  return actionButton("Unsubscribe", {
    name: "unsubscribe",
    query: { topic, queue },
    style: "danger",
    question: [`Unsubscribe ${queue} from ${topic}?`, detail],
    report: ({ done }) => (done ? `Unsubscribed ${queue}.` : `${queue} was not subscribed.`),
  });
}

export const load = ({ name, parameters }) => get("topic", { ...parameters, topic: name });

export const missing = ({ name }) =>
  empty("No such topic", "No topic is named ", code(name), ". Look for it under ", allTopics, ".");

export function show(data) {
  const { topic } = data;
  const counts = facts([
    ["Published", format.count(topic.published)],
    ["Missed", format.count(topic.missed)],
    ["Retained", `${format.count(topic.retained)} (${format.bytes(topic.bytes)})`],
    ["Oldest retained", topic.oldest_at && format.moment(topic.oldest_at)],
    ["Retention", topic.retention === null ? "None" : format.duration(topic.retention)],
    ["Copies", topic.tolerate + 1],
    ["Deduplication", format.duration(topic.dedup_window)],
  ]);
  const header = html("header", {}, html("h2", {}, "Subscriptions"), filterBox("subscriptions"));
  const list = pagedTable("subscriptions", COLUMNS, data, "No queue is subscribed.");
  return [
    heading(allTopics, topic.name),
    card("topic", "", counts),
    card("list", "", header, list),
  ];
}
