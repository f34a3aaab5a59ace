// Where a message is, by its id.

import { get } from "./api.js";
import { byId, html, setText } from "./dom.js";
import * as format from "./format.js";

const TONES = { ready: "blue", leased: "violet", done: "good", dead: "bad", expired: "warn" };
const FACTS = [
  ["queue", "Queue", String],
  ["attempts", "Attempts", String],
  ["key", "Key", String],
  ["holder", "Holder", String],
  ["nodes", "Stored on", (nodes) => nodes.join(", ")],
  ["enqueued_at", "Enqueued", format.moment],
  ["ready_at", "Ready", format.moment],
  ["expires_at", "Expires", format.moment],
  ["leased_at", "Leased", format.moment],
  ["leased_until", "Leased until", format.moment],
  ["finished_at", "Finished", format.moment],
  ["error", "Last error", String],
];

let latest = 0;

byId("lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  lookUp(byId("lookup-id").value.trim());
});
byId("message-close").addEventListener("click", () => (byId("message").hidden = true));

export async function lookUp(id) {
  const turn = ++latest;
  let message = {};
  let problem = "";
  try {
    message = await get("message", { id });
  } catch (failure) {
    problem = failure.message;
  }
  if (turn !== latest) return;
  setText(byId("message-id"), id);
  setText(byId("message-problem"), problem);
  setText(byId("message-state"), message.state ?? "");
  byId("message-state").dataset.tone = TONES[message.state] ?? "plain";
  byId("message-facts").replaceChildren(...FACTS.flatMap((fact) => describe(message, ...fact)));
  byId("message").hidden = false;
  byId("message").scrollIntoView({ block: "nearest" });
}

function describe(message, field, label, words) {
  const text = (message[field] ?? null) === null ? "" : words(message[field]);
  const layout = { class: field === "error" ? "long" : "" };
  return text ? [html("div", layout, html("dt", {}, label), html("dd", {}, text))] : [];
}
