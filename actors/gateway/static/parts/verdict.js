// The banner: whether the data is safe and the nodes are up, the warnings, and how far repair is.

import { byId, draw, html } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { warningList } from "./warnings.js";

const TAKEOVER_SECONDS_SHOWN = 300;

let lastHeard = null;
let leader = null;
let takeoverTime = -Infinity;
// The master counts every byte since its start, but the bar is about this repair alone.
let copiedBefore = null;

export function showVerdict(status) {
  lastHeard = status.time;
  say(...judge(status), takeover(status), warningList(status.warnings), repair(status.repair));
}

function judge({ nodes, safe, unavailable, under_replicated, warnings }) {
  const down = nodes.filter(({ state }) => state === "dead" || state === "suspect").length;
  const all = format.counted(nodes.length, "node");
  const up = `${nodes.length - down} of ${all} up.`;
  if (unavailable) {
    const lost = format.counted(unavailable, "message has", "messages have");
    return ["bad", "The data is not safe", `${lost} no living copy. ${up}`];
  }
  if (under_replicated) {
    return ["warn", "The data is not safe", `Copies are missing, but no message is lost. ${up}`];
  }
  // The copies on a node that has only just gone silent still count for `safe`.
  const isSure = safe && !nodes.some(({ state }) => state === "suspect");
  const risk = isSure ? "No data is at risk" : "It is not yet known whether data is at risk";
  if (down === nodes.length) {
    return ["bad", "No node is up", `${risk}, and nothing can be enqueued. ${up}`];
  }
  if (down) return ["warn", `${down} of ${all} ${down === 1 ? "is" : "are"} down`, `${risk}.`];
  if (!safe)
    return ["warn", "The data is not known to be safe", `Some nodes have yet to report. ${up}`];
  const tone = warnings.length ? "warn" : "good";
  return [tone, "The data is safe", `Every message has all its copies. ${up}`];
}

function takeover({ masters: [{ id, address }], time }) {
  if (leader !== null && leader !== id) takeoverTime = time;
  leader = id;
  const words = `The master at ${address} took over at ${format.clock(takeoverTime)}.`;
  return time < takeoverTime + TAKEOVER_SECONDS_SHOWN && html("p", { id: "takeover" }, words);
}

export function showSilence(failure) {
  const since = lastHeard ? ` Below is what was known at ${format.clock(lastHeard)}.` : "";
  if (failure.status === 503) {
    say("bad", "The master cannot be reached", `It is down, or cut off from this gateway.${since}`);
  } else if (failure.status === 0) {
    say("bad", "The gateway cannot be reached", `The cluster itself may be well.${since}`);
  } else {
    say("bad", "The status cannot be read", `${failure.message}.${since}`);
  }
}

function say(tone, title, detail, ...more) {
  byId("verdict").dataset.tone = tone;
  draw(byId("verdict-title"), title);
  draw(byId("verdict-detail"), detail);
  draw(byId("verdict-more"), more);
}

function repair({ bytes_left: left, bytes_copied: copied }) {
  if (!left || copiedBefore === null || copied < copiedBefore) copiedBefore = copied;
  if (!left) return null;
  const done = copied - copiedBefore;
  const bar = html("progress", { value: done / (done + left), "aria-label": "Repair" });
  const words = `Repair: ${format.bytes(done)} copied, ${format.bytes(left)} left`;
  return html("div", { id: "repair" }, bar, words);
}
