// One message, followed from its queue to its end.

import { get, urlOf } from "../lib/api.js";
import { html } from "../lib/dom.js";
import * as format from "../lib/format.js";
import {
  card, empty, facts, heading, messageLink, note, queueLink, topicLink,
} from "../parts/common.js";
import { Reading } from "../lib/reading.js";
import { table } from "../parts/table.js";
import { block, inline, size, visible } from "../lib/text.js";
import { buttonsFor, statePill } from "./message-actions.js";

const ENDED = ["done", "expired", "cancelled"];
const content = new Reading();
const outcome = new Reading();
// What was read stays on the page once the message has ended, and the cluster has dropped it.
let readId = null;

export async function load({ name }) {
  const message = await get("message", { id: name });
  if (readId !== message.id) for (const reading of [content, outcome]) reading.forget();
  readId = message.id;
  if (!ENDED.includes(message.state) && !content.data)
    content.follow("content", { id: message.id });
  if (message.state === "done" && !outcome.data) outcome.follow("outcome", { id: message.id });
  return message;
}

export const missing = (_, failure) => empty("No such message", visible(failure.message), ".");

export function show(message) {
  const { data } = content;
  const when = (seconds) => seconds && format.moment(seconds);
  const known = facts([
    ["Queue", queueLink(message.queue)],
    ["Task", visible(data?.task ?? outcome.data?.task)],
    ["Topic", data?.topic && topicLink(data.topic)],
    ["Attempts", message.attempts],
    ["Key", visible(message.key)],
    ["Tenant", visible(data?.tenant)],
    ["Priority", data?.priority || null],
    ["Progress", visible(message.progress)],
    ["Holder", visible(message.holder)],
    ["Stored on", message.nodes.join(", ")],
    ["Enqueued", when(message.enqueued_at)],
    ["Ready", when(message.ready_at)],
    ["Expires", when(message.expires_at)],
    ["Held since", when(message.leased_at)],
    ["Held until", when(message.leased_until)],
    ["Finished", when(message.finished_at)],
  ]);
  const headers = [
    { title: "Name", cell: ([name]) => visible(name) },
    { title: "Value", style: "long value", cell: ([, value]) => inline(value) },
  ];
  const error =
    message.error && html("pre", { class: "error", tabindex: 0 }, visible(message.error));
  return [
    heading(
      queueLink(message.queue),
      `Message ${message.id}`,
      statePill(message),
      buttonsFor(message),
    ),
    card("tracking", "", known),
    message.waiting_for_count > 0 && awaitedCard(message),
    message.state === "done" && resultCard(message),
    error && card("error", "Last error", error),
    data?.headers.length > 0 &&
      card(
        "headers",
        "Headers",
        table(null, headers, data.headers, ([name]) => name),
      ),
    bodyCard(message),
  ];
}

function awaitedCard({ waiting_for: ids, waiting_for_count: count }) {
  const rest = count > ids.length && `and ${format.count(count - ids.length)} more`;
  return card(
    "awaited",
    "Waits for",
    note(
      ids.map((id) => [messageLink(id), " "]),
      rest,
    ),
  );
}

function resultCard({ id }) {
  const { data, failure } = outcome;
  if (data?.bytes) return bytesCard("result", "Result", data, id);
  return card("result", "Result", note(data ? "It gave none." : pending(failure)));
}

const pending = (failure) => (failure ? `It cannot be read: ${failure.message}.` : "Loading…");

function bodyCard({ id, state }) {
  const { data, failure } = content;
  const hasEnded = ENDED.includes(state);
  if (data) return bytesCard("body", "Body", { ...data, text: data.body }, !hasEnded && id);
  if (hasEnded)
    return card("body", "Body", note("A message's body is not kept once it has ended."));
  return card("body", "Body", note(pending(failure)));
}

// `part` is also the name of the request that gives the bytes as they are.
function bytesCard(part, title, readable, id) {
  const link = id && { class: "button", href: urlOf(part, { id }), download: `${id}.${part}` };
  const hint = html(
    "span",
    { class: "hint" },
    size(readable),
    readable.cut && ", of which this is the start",
  );
  const header = html(
    "header",
    {},
    html("h2", {}, title),
    hint,
    link && html("a", link, "Download"),
  );
  return card(part, "", header, block(readable));
}
