// The banner: whether the data is safe, the master's warnings, and how far repair has come.

import { byId, html, setText, syncChildren } from "./dom.js";
import * as format from "./format.js";

let lastHeard = null;
// The master counts every byte since its start, but the bar is about this repair alone.
let copiedBefore = null;

export function showVerdict(status) {
  lastHeard = status.time;
  const up = status.nodes.filter((node) => node.state === "up").length;
  const nodes = `${up} of ${format.counted(status.nodes.length, "node")} up.`;
  if (status.safe) {
    const tone = status.warnings.length ? "warn" : "good";
    say(tone, "The data is safe", `Every message has all its copies. ${nodes}`);
  } else if (status.unavailable) {
    const lost = format.counted(status.unavailable, "message has", "messages have");
    say("bad", "The data is not safe", `${lost} no living copy. ${nodes}`);
  } else if (status.under_replicated) {
    say("warn", "The data is not safe", `Copies are missing, but no message is lost. ${nodes}`);
  } else {
    say("warn", "The data is not known to be safe", `Some nodes have yet to report. ${nodes}`);
  }
  showWarnings(status.warnings);
  showRepair(status.repair);
}

export function showSilence(failure) {
  const since = lastHeard ? ` Below is what was known at ${format.clock(lastHeard)}.` : "";
  if (failure.status === 503) {
    const detail = `It is down, or cut off from this gateway.${since}`;
    say("bad", "The master cannot be reached", detail);
  } else if (failure.status === 0) {
    say("bad", "The gateway cannot be reached", `The cluster itself may be well.${since}`);
  } else {
    say("bad", "The status cannot be read", `${failure.message}.${since}`);
  }
  showWarnings([]);
  byId("repair").hidden = true;
}

function say(tone, title, detail) {
  byId("verdict").dataset.tone = tone;
  setText(byId("verdict-title"), title);
  setText(byId("verdict-detail"), detail);
  document.title = tone === "good" ? "Blizzard" : `⚠ ${title} · Blizzard`;
}

function showWarnings(warnings) {
  const withCode = (text) =>
    text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));
  syncChildren(byId("warnings"), warnings, String, (text) => html("li", {}, ...withCode(text)));
}

function showRepair({ bytes_left: left, bytes_copied: copied }) {
  if (!left || copiedBefore === null || copied < copiedBefore) copiedBefore = copied;
  const done = copied - copiedBefore;
  byId("repair").hidden = !left;
  byId("repair-bar").value = left ? done / (done + left) : 0;
  const text = `Repair: ${format.bytes(done)} copied, ${format.bytes(left)} left`;
  setText(byId("repair-text"), text);
}
