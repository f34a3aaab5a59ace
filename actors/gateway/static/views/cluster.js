// A tile for each master and node, and how far an upgrade has come.

import { html } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { card, facts, note, pill } from "../parts/common.js";
import { visible } from "../lib/text.js";

const NODE_TONES = { up: "good", suspect: "warn", retiring: "warn", dead: "bad" };

export function show(_data, _route, { masters, nodes, clients, upgrade }) {
  const tiles = (items) => html("ul", { class: "tiles" }, items);
  return [
    html("h1", { class: "unseen" }, "Cluster"),
    upgrade.waits_for.length > 0 && upgradeCard(upgrade),
    card("masters", "Masters", tiles(masters.map(masterTile))),
    card("nodes", "Nodes", nodes.length ? tiles(nodes.map(nodeTile)) : note("None has joined.")),
    clients.length > 0 && card("clients", "Clients", tiles(clients.map(clientsTile))),
  ];
}

function upgradeCard({ waits_for, features }) {
  const pairs = [
    ["Waiting for", waits_for.join(", ")],
    ["Not available until then", features.join("; ")],
  ];
  return card("upgrade", "Upgrade", facts(pairs));
}

const releaseLine = (release) => (release ? ["Release ", visible(release)] : "Release not known");

function clientsTile({ release, count, names }) {
  const some = ["Such as ", visible(names.join(", "))];
  return tile("blue", releaseLine(release), format.counted(count, "client"), [some]);
}

function tile(tone, name, state, lines, bar) {
  const words = lines.map((line) => html("p", {}, line));
  return html("li", { "data-tone": tone }, html("h3", {}, name), pill(tone, state), words, bar);
}

function masterTile({ id, address, role, in_sync, lag, release }) {
  const name = id ? `Master ${id}` : "Master";
  if (role === "leader") {
    const lines = [address, "Keeps the order of the queues", releaseLine(release)];
    return tile("blue", name, role, lines);
  }
  const behind = lag ? `, ${format.counted(lag, "record")} behind` : "";
  const state = (in_sync ? "In sync" : "Not in sync") + behind;
  return tile(in_sync ? "good" : "warn", name, role, [address, state, releaseLine(release)]);
}

function nodeTile({ id, address, zone, state, bytes, free_bytes, release }) {
  const isDead = state === "dead";
  const space = `${format.bytes(bytes)} stored · ${format.bytes(free_bytes)} free`;
  const lines = [zone ? `${address} · ${zone}` : address, isDead ? "Not answering" : space];
  const used = bytes / Math.max(1, bytes + free_bytes);
  const bar = !isDead && html("progress", { value: used, "aria-label": "Space used" });
  return tile(NODE_TONES[state], `Node ${id}`, state, [...lines, releaseLine(release)], bar);
}
