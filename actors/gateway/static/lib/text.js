// Users' text, with whatever is invisible, or would turn its neighbours around, spelled out.

import { html } from "./dom.js";
import * as format from "./format.js";

const HIDDEN = /([\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]+)/;

function spelled(character) {
  if (character === "\r") return "\\r";
  const point = character.charCodeAt(0);
  return point < 256 ? `\\x${point.toString(16).padStart(2, "0")}` : `\\u${point.toString(16)}`;
}

export function visible(text) {
  const escape = (part) => html("span", { class: "escape" }, [...part].map(spelled).join(""));
  return text && text.split(HIDDEN).map((part, index) => (index % 2 ? escape(part) : part));
}

// Takes what the gateway's `readable` gives.
export const inline = ({ text, cut }) => [visible(text), cut && "…"];

export function block({ form, text, cut, bytes }) {
  if (!bytes) return html("p", { class: "hint" }, "It is empty.");
  return html("pre", { class: form, tabindex: 0 }, inline({ text, cut }));
}

export function size({ form, bytes }) {
  return `${format.bytes(bytes)} of ${{ hex: "binary data", json: "JSON", text: "text" }[form]}`;
}
