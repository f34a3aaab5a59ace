// Line charts. They are drawn on a square that CSS stretches, so resizing needs no script.

import { html, svg } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { SECONDS_KEPT } from "../lib/history.js";
import { redraw } from "../lib/route.js";

const SIDE = 100;
const SECONDS_SHOWN_MIN = 30;
// With thousands of queues, samples come several seconds apart.
const GAP_SECONDS = 15;
const ROUND_AGES = [1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200];
// Each is the key of a sample's field, a label and a tone.
const DEPTH = [
  ["ready", "ready", "blue"],
  ["leased", "held", "violet"],
  ["delayed", "delayed", "plain"],
];
const FLOW = [
  ["added", "in", "blue"],
  ["finished", "done", "good"],
];
const AGE = [["oldest", "", "warn"]];

let pointer = null;

function roundCount(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value);
}

function roundAge(seconds) {
  return ROUND_AGES.find((age) => age >= seconds) ?? 86400 * roundCount(seconds / 86400);
}

function canvas(...children) {
  const box = { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none", "aria-hidden": true };
  return svg("svg", box, children);
}

function secondsShown(samples) {
  const seconds = samples.at(-1).time - samples[0].time;
  return Math.min(SECONDS_KEPT, Math.max(SECONDS_SHOWN_MIN, seconds));
}

function xOf(sample, samples) {
  return SIDE * (1 - (samples.at(-1).time - sample.time) / secondsShown(samples));
}

// The line has a gap wherever the master did not answer.
function trace(samples, key, tone, ceiling) {
  const stretches = [];
  let last = -Infinity;
  for (const sample of samples.filter((each) => each[key] !== null)) {
    if (sample.time - last > GAP_SECONDS) stretches.push([]);
    const point = [xOf(sample, samples), SIDE * (1 - sample[key] / ceiling)];
    stretches.at(-1).push(point.map((value) => value.toFixed(2)));
    last = sample.time;
  }
  const line = (points) => `M${points.join("L")}`;
  const area = (points) => `${line(points)}V${SIDE}H${points[0][0]}Z`;
  const path = (kind, shape) => svg("path", { class: kind, d: stretches.map(shape).join("") });
  return svg("g", { "data-tone": tone }, path("area", area), path("line", line));
}

export function sparkline(samples) {
  return canvas(trace(samples, "depth", "blue", Math.max(1, ...samples.map(({ depth }) => depth))));
}

export function charts(samples) {
  return html(
    "div",
    { class: "charts" },
    chart("Depth", DEPTH, samples, format.short, roundCount),
    chart("Messages a second", FLOW, samples, format.short, roundCount),
    chart("Oldest message", AGE, samples, format.duration, roundAge),
  );
}

function onpointermove({ clientX, currentTarget }) {
  const { left, width } = currentTarget.getBoundingClientRect();
  pointer = (SIDE * (clientX - left)) / width;
  redraw();
}

function onpointerleave() {
  pointer = null;
  redraw();
}

function chart(title, series, samples, words, round) {
  const values = series.flatMap(([key]) => samples.map((sample) => sample[key] ?? 0));
  const ceiling = round(Math.max(...values));
  // The legend reads the sample under the pointer, or else the latest.
  const distance = (sample) => Math.abs(xOf(sample, samples) - (pointer ?? SIDE));
  const read = samples.reduce((best, each) => (distance(each) < distance(best) ? each : best));
  const legend = series.map(([key, label, tone]) =>
    html(
      "span",
      { "data-tone": tone },
      html("b", {}, read[key] === null ? "–" : words(read[key])),
      label,
    ),
  );
  const picture = canvas(
    svg("path", { class: "grid", d: [0, SIDE / 2, SIDE].map((y) => `M0,${y}H${SIDE}`).join("") }),
    series.map(([key, , tone]) => trace(samples, key, tone, ceiling)).reverse(),
    pointer !== null && svg("path", { class: "cursor", d: `M${xOf(read, samples)},0V${SIDE}` }),
  );
  const top = html("span", { class: "ceiling" }, words(ceiling));
  const start = `${format.duration(secondsShown(samples))} ago`;
  const end = pointer === null ? "now" : format.clock(read.time);
  return html(
    "figure",
    { class: "chart", "aria-label": title },
    html("figcaption", {}, title),
    html("div", { class: "legend" }, legend),
    html("div", { class: "plot", onpointermove, onpointerleave }, top, picture),
    html("div", { class: "axis" }, html("span", {}, start), html("span", {}, end)),
  );
}
