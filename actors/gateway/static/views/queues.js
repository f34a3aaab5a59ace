// Every queue: the totals' charts, and a table to filter, sort and page.

import { get } from "../lib/api.js";
import { charts, sparkline } from "../parts/chart.js";
import { html } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { ALL, record, samplesOf } from "../lib/history.js";
import { card, code, empty, pill, queueLink, tabs } from "../parts/common.js";
import { linkWith } from "../lib/route.js";
import { figure, filterBox, pagedTable } from "../parts/table.js";
import { limitsOf, marksOf } from "./limits.js";

const FILTERS = { all: "All", blocked: "Held back", dead: "Dead letters", limited: "Limits" };
const nameCell = (queue) => [
  queueLink(queue.name),
  marksOf(queue),
  queue.takes_dead_letters && pill("plain", "dead letters"),
];
const NAME = { title: "Queue", sort: "name", cell: nameCell };
const DEPTH = [
  figure("Ready", "ready", format.count, (queue) => queue.takes_dead_letters && "bad"),
  figure("Held", "leased"),
  figure("Delayed", "delayed"),
  figure("Dead", "dead", format.count, () => "bad"),
];
const COLUMNS = [
  NAME,
  { title: "Depth", style: "trend", cell: ({ name }) => sparkline(samplesOf(name)) },
  ...DEPTH,
  figure("In/s", "added", format.rate),
  figure("Done/s", "finished", format.rate),
  figure("Oldest", "oldest_age", format.duration),
  figure("Size", "bytes", format.bytes),
];
const limitsCell = (queue) =>
  limitsOf(queue)
    .filter(([, value]) => value)
    .map(([label, value]) => html("div", {}, `${label}: ${value}`));
const tenantCell = ({ tenants: [largest] = [] }) =>
  largest && `${largest.name} (${format.count(largest.unfinished)})`;
const LIMIT_COLUMNS = [
  NAME,
  { title: "Limits", style: "long", cell: limitsCell },
  { title: "Largest tenant", style: "long", cell: tenantCell },
  ...DEPTH,
];

export async function load({ parameters }) {
  const data = await get("queues", parameters);
  record(data.time, [{ name: ALL, ...data.totals }, ...data.rows]);
  return data;
}

export function show(data, { parameters: { show: shown = "all" } }) {
  if (!data.counts.all) {
    return empty("There are no queues yet", "Make one with ", code("blizzard queue create orders"));
  }
  const filters = Object.entries(FILTERS).map(([name, label]) => [
    label,
    format.count(data.counts[name]),
    linkWith({ show: name !== "all" && name, page: null }),
    name === shown,
  ]);
  const header = html("header", {}, tabs("Which queues", filters), filterBox("queues"));
  const columns = shown === "limited" ? LIMIT_COLUMNS : COLUMNS;
  return [
    html("h1", { class: "unseen" }, "Queues"),
    card("totals", "", charts(samplesOf(ALL))),
    card("queue-list", "", header, pagedTable("queues", columns, data, "There are none.")),
  ];
}
