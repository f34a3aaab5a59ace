// The processes that hold messages or wait for them.

import { get } from "../lib/api.js";
import { html } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { queueLink } from "../parts/common.js";
import { linkTo } from "../lib/route.js";
import { figure, listCard, pagedTable } from "../parts/table.js";
import { visible } from "../lib/text.js";

function some(items, total) {
  const rest = total > items.length && `and ${format.count(total - items.length)} more`;
  return total
    ? html(
        "ul",
        { class: "names" },
        [...items, rest].map((item) => item && html("li", {}, item)),
      )
    : "–";
}

function holding([queue, count]) {
  return [
    html("a", { href: linkTo("queues", queue, { tab: "leased" }) }, queue),
    ` (${format.count(count)})`,
  ];
}

const COLUMNS = [
  { title: "Worker", sort: "name", cell: ({ name }) => html("b", {}, visible(name)) },
  {
    title: "Holds messages of",
    style: "long",
    cell: (row) => some(row.holds.map(holding), row.queues_held),
  },
  {
    title: "Waits on",
    style: "long",
    cell: (row) => some(row.awaits.map(queueLink), row.queues_awaited),
  },
  { title: "Release", cell: ({ release }) => (release ? visible(release) : "–") },
  figure("Held", "leased"),
];
const NONE = "No process holds a message or waits for one.";

export const load = ({ parameters }) => get("workers", parameters);
export const show = (data) => listCard("Workers", pagedTable("workers", COLUMNS, data, NONE));
