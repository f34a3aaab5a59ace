// Every schedule.

import { actionButton } from "../parts/actions.js";
import { get } from "../lib/api.js";
import { html } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { code, messageLink, pill, queueLink } from "../parts/common.js";
import { listCard, pagedTable } from "../parts/table.js";
import { inline, visible } from "../lib/text.js";

const NONE = ["There are none. Make one with ", code("blizzard schedule set")];

function nameCell({ name, error, body }) {
  const detail = error
    ? html("p", { class: "error" }, visible(error))
    : html("p", { class: "hint" }, inline(body));
  return [html("b", {}, visible(name)), error && pill("bad", "cannot run"), detail];
}

function whenCell({ cron, every, timezone }) {
  return cron
    ? [code(cron), html("p", { class: "hint" }, timezone)]
    : `Every ${format.duration(every)}`;
}

function dueCell({ next_due: due }, now) {
  if (due === null) return "Never";
  if (Math.abs(due - now) < 1) return "Now";
  const span = format.duration(Math.round(Math.abs(due - now)));
  return [
    due < now ? `${span} ago` : `In ${span}`,
    html("p", { class: "hint" }, format.moment(due)),
  ];
}

function deleteButton({ name }) {
  return actionButton("Delete", {
    name: "unschedule",
    query: { schedule: name },
    style: "danger",
    question: [`Delete the schedule ${name}?`, "The messages that it has made stay."],
    report: ({ done }) => (done ? `Deleted the schedule ${name}.` : "It was already deleted."),
  });
}

export const load = ({ parameters }) => get("schedules", parameters);

export function show(data) {
  const columns = [
    { title: "Schedule", sort: "name", cell: nameCell },
    { title: "Queue", style: "half", cell: ({ queue }) => queueLink(queue) },
    { title: "When", style: "half", cell: whenCell },
    { title: "Next run", style: "half", sort: "next_due", cell: (row) => dueCell(row, data.time) },
    {
      title: "Last message",
      style: "half",
      cell: ({ last_message: id }) => (id ? messageLink(id) : "–"),
    },
    { title: "", style: "end", cell: deleteButton },
  ];
  return listCard("Schedules", pagedTable("schedules", columns, data, NONE));
}
