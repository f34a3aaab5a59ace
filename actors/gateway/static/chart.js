// Line charts. They are drawn on a square that CSS stretches, so resizing needs no script.

import { html, setText, svg } from "./dom.js";
import * as format from "./format.js";
import { SECONDS_KEPT } from "./history.js";

const SIDE = 100;
const SECONDS_SHOWN_MIN = 30;
const GAP_SECONDS = 5;
const ROUND_AGES = [1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200];

export function roundCount(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value);
}

export function roundAge(seconds) {
  return ROUND_AGES.find((age) => age >= seconds) ?? 86400 * roundCount(seconds / 86400);
}

function canvas(...children) {
  const box = { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none", "aria-hidden": true };
  return svg("svg", box, ...children);
}

function trace(tone) {
  const paths = ["area", "line"].map((kind) => svg("path", { class: kind }));
  return svg("g", { "data-tone": tone }, ...paths);
}

function secondsShown(samples) {
  const seconds = samples.at(-1).time - samples[0].time;
  return Math.min(SECONDS_KEPT, Math.max(SECONDS_SHOWN_MIN, seconds));
}

function xOf(sample, samples) {
  return SIDE * (1 - (samples.at(-1).time - sample.time) / secondsShown(samples));
}

// The line has a gap wherever the master did not answer.
function draw(group, samples, key, ceiling) {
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
  group.firstChild.setAttribute("d", stretches.map(area).join(""));
  group.lastChild.setAttribute("d", stretches.map(line).join(""));
}

export const sparkline = () => canvas(trace("blue"));

export function drawSparkline(node, samples) {
  draw(node.firstChild, samples, "depth", Math.max(1, ...samples.map(({ depth }) => depth)));
}

export class Chart {
  #samples = [];
  #pointer = null;

  // Each of `series` has the `key` of a sample's field, a `label` and a `tone`.
  constructor(title, series, words, round) {
    Object.assign(this, { words, round });
    this.series = series.map((each) => ({ ...each, value: html("b"), trace: trace(each.tone) }));
    [this.ceiling, this.start, this.end] = ["ceiling", "", ""].map((name) =>
      html("span", { class: name }),
    );
    this.cursor = svg("path", { class: "cursor" });
    const lines = [0, SIDE / 2, SIDE].map((y) => `M0,${y}H${SIDE}`).join("");
    const traces = this.series.map((each) => each.trace).reverse();
    const picture = canvas(svg("path", { class: "grid", d: lines }), ...traces, this.cursor);
    const plot = html("div", { class: "plot" }, this.ceiling, picture);
    const legend = this.series.map(({ tone, value, label }) =>
      html("span", { "data-tone": tone }, value, label),
    );
    this.node = html(
      "figure",
      { class: "chart", "aria-label": title },
      html("h3", {}, title),
      html("div", { class: "legend" }, ...legend),
      plot,
      html("div", { class: "axis" }, this.start, this.end),
    );
    plot.addEventListener("pointermove", ({ clientX }) => {
      const { left, width } = plot.getBoundingClientRect();
      this.#point((SIDE * (clientX - left)) / width);
    });
    plot.addEventListener("pointerleave", () => this.#point(null));
  }

  show(samples) {
    this.#samples = samples;
    const values = this.series.flatMap(({ key }) => samples.map((sample) => sample[key] ?? 0));
    const ceiling = this.round(Math.max(...values));
    for (const { trace, key } of this.series) draw(trace, samples, key, ceiling);
    setText(this.ceiling, this.words(ceiling));
    setText(this.start, `${format.duration(secondsShown(samples))} ago`);
    this.#point(this.#pointer);
  }

  // The legend reads the sample under the pointer, or else the latest.
  #point(x) {
    this.#pointer = x;
    const samples = this.#samples;
    const distance = (sample) => Math.abs(xOf(sample, samples) - (x ?? SIDE));
    const sample = samples.reduce((best, each) => (distance(each) < distance(best) ? each : best));
    for (const { value, key } of this.series) {
      setText(value, sample[key] === null ? "–" : this.words(sample[key]));
    }
    this.cursor.setAttribute("d", x === null ? "" : `M${xOf(sample, samples)},0V${SIDE}`);
    setText(this.end, x === null ? "now" : format.clock(sample.time));
  }
}
