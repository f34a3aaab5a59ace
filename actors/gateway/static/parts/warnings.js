// The master's warnings, with those of one kind folded into a line.

import { html } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { code } from "./common.js";

const LINES_MAX = 4;
const KINDS = [
  [/have no living copy/, "messages with no living copy"],
  [/^node \S+ is full/, "full nodes"],
  [/^node \S+ is slow/, "slow nodes"],
  [/^node \S+ has not been heard from/, "nodes that have yet to report"],
  [/^node \S+ has \d+ batches/, "batches that the master never knew"],
  [/^(the|\d+) schedule|^the clock/, "schedules"],
  [/subscri|replay/, "subscriptions"],
];

const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? code(part) : part));
const line = (text) => html("li", {}, withCode(text));

function folded(key, texts, title) {
  const list = html("ul", { tabindex: 0 }, texts.map(line));
  return html("li", { key }, html("details", {}, html("summary", {}, title), list));
}

export function warningList(warnings) {
  const groups = new Map();
  for (const text of warnings) {
    const kind = KINDS.find(([pattern]) => pattern.test(text))?.[1] ?? text;
    groups.set(kind, [...(groups.get(kind) ?? []), text]);
  }
  const lines = [...groups]
    .slice(0, LINES_MAX)
    .map(([kind, texts]) =>
      texts.length === 1
        ? line(texts[0])
        : folded(kind, texts, `${texts.length} warnings about ${kind}`),
    );
  const rest = [...groups.values()].slice(LINES_MAX).flat();
  const more = rest.length > 0 && folded("rest", rest, format.counted(rest.length, "more warning"));
  return lines.length > 0 && html("ul", { id: "warnings", "aria-label": "Warnings" }, lines, more);
}
