// A tile for each master and node.

import { byId, html, setText, syncChildren } from "./dom.js";
import * as format from "./format.js";

const NODE_TONES = { up: "good", suspect: "warn", retiring: "warn", dead: "bad" };

export function showCluster({ masters, nodes }) {
  syncChildren(byId("masters"), masters, (master) => master.address, () => tile(), showMaster);
  syncChildren(byId("nodes"), nodes, (node) => node.id, () => tile(html("progress")), showNode);
}

function tile(...extra) {
  const state = html("span", { class: "pill" });
  return html("li", {}, html("h3"), state, html("p"), html("p"), ...extra);
}

function fill(item, tone, ...texts) {
  item.dataset.tone = tone;
  texts.forEach((text, index) => setText(item.children[index], text));
}

function showMaster(item, { id, address, role, in_sync, lag }) {
  const name = id ? `Master ${id}` : "Master";
  if (role === "leader") {
    fill(item, "blue", name, role, address, "Keeps the order of the queues");
  } else {
    const behind = lag ? `, ${format.counted(lag, "record")} behind` : "";
    const state = (in_sync ? "In sync" : "Not in sync") + behind;
    fill(item, in_sync ? "good" : "warn", name, role, address, state);
  }
}

function showNode(item, { id, address, zone, state, bytes, free_bytes }) {
  const isDead = state === "dead";
  const space = `${format.bytes(bytes)} stored · ${format.bytes(free_bytes)} free`;
  const place = zone ? `${address} · ${zone}` : address;
  fill(item, NODE_TONES[state], `Node ${id}`, state, place, isDead ? "Not answering" : space);
  const bar = item.lastChild;
  bar.hidden = isDead;
  bar.value = bytes / Math.max(1, bytes + free_bytes);
  bar.ariaLabel = "Space used";
}
