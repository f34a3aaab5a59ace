// Small pieces that every view uses.

import { html } from "../lib/dom.js";
import { linkTo, linkToQueue } from "../lib/route.js";

export const pill = (tone, text) => html("span", { class: "pill", "data-tone": tone }, text);
export const note = (...words) => html("p", { class: "note" }, words);
export const code = (text) => html("code", {}, text);
export const queueLink = (name) => html("a", { href: linkToQueue(name) }, name);
export const topicLink = (name) => html("a", { href: linkTo("topics", name) }, name);
export const messageLink = (id) => html("a", { class: "id", href: linkTo("messages", id) }, id);

export function empty(title, ...words) {
  return html("section", { class: "card empty" }, html("h2", {}, title), html("p", {}, words));
}

export function card(id, title, ...content) {
  const header = title && html("header", {}, html("h2", {}, title));
  return html("section", { id, class: "card" }, header, content);
}

export function heading(parent, title, pills, buttons) {
  const trail = html("p", { class: "trail" }, parent);
  const name = html("div", {}, trail, html("h1", {}, title), html("span", { id: "marks" }, pills));
  return html("header", { class: "heading" }, name, html("div", { class: "buttons" }, buttons));
}

// Each of `pairs` is [label, value], and is left out if it has no value.
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  const fact = ([label, value]) =>
    html("div", { key: label }, html("dt", {}, label), html("dd", {}, value));
  return html("dl", { class: "facts" }, known.map(fact));
}

// Each of `choices` is [label, count, href, isCurrent].
export function tabs(label, choices) {
  const tab = ([text, count, href, isCurrent]) =>
    html("a", { href, "aria-current": isCurrent && "true" }, text, " ", html("small", {}, count));
  return html("nav", { class: "tabs", "aria-label": label }, choices.map(tab));
}

export function callout(id, tone, ...words) {
  return html("p", { id, class: "callout", "data-tone": tone }, words);
}
