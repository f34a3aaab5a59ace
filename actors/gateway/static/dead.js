// The chosen queue's dead letters, and the button that sends them back.

import { get, post } from "./api.js";
import { byId, html, setText, syncChildren } from "./dom.js";
import * as format from "./format.js";
import { lookUp } from "./lookup.js";

// Reading letters fetches whole batches from the nodes, so it is not done with every status.
const REREAD_SECONDS = 15;

let shown = { name: null };
let isReading = false;

byId("redrive").addEventListener("click", redrive);

export function showDeadLetters(queue, { queues, time }) {
  if (queue?.name !== shown.name) {
    shown = { name: queue?.name };
    byId("dead-letters").replaceChildren();
    setText(byId("dead-note"), "");
    report("plain", "");
  }
  byId("dead").hidden = !queue;
  if (!queue) return;
  // A queue named in `dead_queue` is an ordinary one. Others may share it; all of it is listed.
  const target = queues.find(({ name }) => name === queue.dead_queue);
  const inTarget = target ? target.ready + target.leased + target.delayed : 0;
  const count = Math.max(queue.dead, inTarget);
  setText(byId("dead-title"), `Dead letters of ${queue.name}`);
  setText(byId("redrive"), `Redrive ${format.counted(queue.dead, "message")}`);
  byId("redrive").hidden = !queue.dead;
  if (!isReading && (count !== shown.count || time > shown.time + REREAD_SECONDS)) {
    const sources = [queue.dead && `${queue.name}.dead`, inTarget && target.name].filter(Boolean);
    read(Object.assign(shown, { count, time }), sources, target ? about(queue, queues) : "");
  }
}

function about({ name, dead_queue }, queues) {
  const isShared = queues.some((each) => each.dead_queue === dead_queue && each.name !== name);
  const shared = " Other queues share it, so theirs are listed too. A redrive leaves those alone.";
  return `They go to ${dead_queue}.${isShared ? shared : ""}`;
}

async function read(view, sources, remark) {
  const messages = [];
  let note = "";
  isReading = true;
  try {
    for (const queue of sources) messages.push(...(await get("peek", { queue })).messages);
    if (!messages.length) note = "There are none.";
    else if (messages.length < view.count) note = `These are the oldest ${messages.length}.`;
  } catch (failure) {
    note = `They cannot be read: ${failure.message}.`;
  }
  isReading = false;
  if (view !== shown) return;
  setText(byId("dead-note"), `${remark} ${note}`.trim());
  syncChildren(byId("dead-letters"), messages, (each) => JSON.stringify(each), letter);
}

function letter({ id, key, attempts, error, body, bytes, cut }) {
  const link = html("a", { href: "#" }, id);
  link.addEventListener("click", (event) => {
    event.preventDefault();
    lookUp(id);
  });
  const facts = [format.counted(attempts, "attempt"), format.bytes(bytes), key && `key ${key}`];
  return html(
    "li",
    {},
    html("p", { class: "about" }, link, facts.filter(Boolean).join(" · ")),
    html("p", { class: "error" }, error ?? "No error was given."),
    ...(bytes ? [html("pre", {}, cut ? `${body}…` : body)] : []),
  );
}

async function redrive() {
  const { name } = shown;
  byId("redrive").disabled = true;
  try {
    const { moved } = await post("redrive", { queue: name });
    report("good", `Moved ${format.counted(moved, "message")} back to ${name}.`);
    shown.count = null;
  } catch (failure) {
    report("bad", `The redrive of ${name} did not finish: ${failure.message}.`);
  }
  byId("redrive").disabled = false;
}

function report(tone, text) {
  byId("redrive-result").dataset.tone = tone;
  setText(byId("redrive-result"), text);
}
