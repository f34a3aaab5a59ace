// Tables. The gateway filters, sorts and pages a long one as the address says.

import { html } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { note } from "./common.js";
import { currentRoute, linkWith } from "../lib/route.js";

// A column has a `title` and a `cell(row)`, and may have a `sort` field and a `style`.
export function table(id, columns, rows, keyOf = (row) => row.name) {
  const line = (row) =>
    html(
      "tr",
      { key: keyOf(row) },
      columns.map((each) => cell(each, row)),
    );
  const head = html("thead", {}, html("tr", {}, columns.map(headCell)));
  const body = html("tbody", {}, rows.map(line));
  return rows.length > 0 && html("div", { class: "scroll" }, html("table", { id }, head, body));
}

export function figure(title, field, words = format.count, toneOf = () => null) {
  const cell = (row) => {
    const value = row[field];
    return html(
      "span",
      { "data-tone": value ? toneOf(row) : "plain" },
      value === null ? "–" : words(value),
    );
  };
  return { title, sort: field, style: "figure", cell };
}

export const unsorted = (column) => ({ ...column, sort: null });

// On a phone each row is a block, whose cells carry their own labels.
const cell = (column, row) =>
  html("td", { class: column.style, "data-label": column.title }, column.cell(row));

function headCell({ title, sort, style }) {
  if (!sort) return html("th", { class: style, scope: "col" }, title);
  const { parameters } = currentRoute();
  const isSorted = (parameters.sort ?? "name") === sort;
  const wasDescending = parameters.order === "desc";
  const isDescending = isSorted ? !wasDescending : style === "figure";
  const href = linkWith({ sort, order: isDescending && "desc", page: null });
  const state = isSorted && (wasDescending ? "descending" : "ascending");
  return html("th", { class: style, scope: "col", "aria-sort": state }, html("a", { href }, title));
}

export function filterBox(what) {
  // Replacing the address keeps each letter out of the browser's history.
  const oninput = ({ target }) => location.replace(linkWith({ q: target.value, page: null }));
  const value = currentRoute().parameters.q ?? "";
  const words = { placeholder: "Filter by name", "aria-label": `Filter the ${what}` };
  return html("input", {
    id: "filter",
    type: "search",
    autocomplete: "off",
    value,
    oninput,
    ...words,
  });
}

export function pager(words, ...steps) {
  const step = ([text, href]) =>
    html("a", { class: "button", href, "aria-disabled": !href && "true" }, text);
  const links = steps.some(([, href]) => href) && steps.map(step);
  return html("nav", { class: "pager", "aria-label": "Pages" }, html("span", {}, words), links);
}

// `ifNone` is shown when there is nothing to filter.
export function pagedTable(id, columns, { rows, first, page, pages, matching, total }, ifNone) {
  if (!rows.length) return note(total ? "None has that in its name." : ifNone);
  const range = `${format.count(first)}–${format.count(first + rows.length - 1)}`;
  const previous = ["Previous", page > 1 && linkWith({ page: page - 1 })];
  const next = ["Next", page < pages && linkWith({ page: page + 1 })];
  const words = `${range} of ${format.count(matching)}`;
  return [table(id, columns, rows), pages > 1 && pager(words, previous, next)];
}

export function listCard(title, ...content) {
  const header = html("header", {}, html("h1", {}, title), filterBox(title.toLowerCase()));
  return html("section", { class: "card" }, header, content);
}
