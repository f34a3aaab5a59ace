// Every topic.

import { get } from "../lib/api.js";
import * as format from "../lib/format.js";
import { code, pill, topicLink } from "../parts/common.js";
import { figure, listCard, pagedTable } from "../parts/table.js";

const nameCell = ({ name, replaying }) => [
  topicLink(name),
  replaying > 0 && pill("blue", "replaying"),
];
const COLUMNS = [
  { title: "Topic", sort: "name", cell: nameCell },
  figure("Subscriptions", "subscriptions"),
  figure("Published", "published"),
  figure("Missed", "missed", format.count, () => "bad"),
  figure("Retained", "retained"),
  figure("Size", "bytes", format.bytes),
];
const NONE = ["There are none. Make one with ", code("blizzard topic create orders")];

export const load = ({ parameters }) => get("topics", parameters);
export const show = (data) => listCard("Topics", pagedTable("topics", COLUMNS, data, NONE));
