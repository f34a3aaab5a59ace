// A page of a queue's messages.

import { html } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { messageLink, note } from "../parts/common.js";
import { linkWith } from "../lib/route.js";
import { pager } from "../parts/table.js";
import { block, inline, visible } from "../lib/text.js";
import { buttonsFor, statePill } from "./message-actions.js";

export function messageList({ data, failure }, after, count) {
  const problem = failure && note(`The messages cannot be read: ${failure.message}.`);
  const first = ["First", after && linkWith({ after: null })];
  const next = ["Next", data?.next && linkWith({ after: data.next })];
  if (!data) return problem ? [problem, after && pager("", first)] : note("Loading…");
  return [
    problem,
    !data.messages.length && note(absence(after, count)),
    html("ol", { class: "messages" }, data.messages.map(item)),
    (after || data.next) && pager(after ? `After ${after}` : "Oldest first", first, next),
  ];
}

// The master looks only so far for held messages, or for one queue's letters among others'.
function absence(after, count) {
  if (after) return "No more were found.";
  return count ? "None was found near the front of the queue." : "There are none.";
}

function item(message) {
  const { id, task, key, tenant, priority, attempts, holder, error, headers } = message;
  const about = [
    task && ["task ", visible(task)],
    holder && ["by ", visible(holder), ` since ${format.clock(message.leased_at)}`],
    message.state === "delayed" && message.ready_at && `until ${format.moment(message.ready_at)}`,
    message.waiting_for_count > 0 &&
      `waits for ${format.counted(message.waiting_for_count, "other")}`,
    message.progress && ["progress ", visible(message.progress)],
    attempts > 0 && format.counted(attempts, "attempt"),
    key && ["key ", visible(key)],
    tenant && ["tenant ", visible(tenant)],
    priority !== 0 && `priority ${priority}`,
    format.bytes(message.bytes),
  ].filter(Boolean);
  const header = ([name, value]) =>
    html("li", {}, html("b", {}, visible(name)), " ", inline(value));
  return html(
    "li",
    { key: id },
    html(
      "p",
      { class: "about" },
      messageLink(id),
      statePill(message),
      about.map((each) => html("span", {}, each)),
    ),
    html("div", { class: "buttons" }, buttonsFor(message)),
    error && html("p", { class: "error" }, visible(error.split("\n", 1)[0])),
    headers.length > 0 &&
      html("ul", { class: "headers", "aria-label": "Headers" }, headers.map(header)),
    message.bytes > 0 && block({ ...message, text: message.body }),
  );
}
