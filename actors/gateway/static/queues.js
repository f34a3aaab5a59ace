// The charts and the table of queues. The address's fragment names the chosen queue.

import { Chart, drawSparkline, roundAge, roundCount, sparkline } from "./chart.js";
import { byId, html, setText, syncChildren } from "./dom.js";
import * as format from "./format.js";
import { ALL, samplesOf } from "./history.js";

const ROWS_MAX = 50;
const ROWS_WITHOUT_FILTER = 8;

const series = (key, label, tone) => ({ key, label, tone });
const depth = [
  series("ready", "ready", "blue"),
  series("leased", "leased", "violet"),
  series("delayed", "delayed", "plain"),
];
const flow = [series("added", "in", "blue"), series("finished", "done", "good")];
const charts = [
  new Chart("Depth", depth, format.short, roundCount),
  new Chart("Messages a second", flow, format.short, roundCount),
  new Chart("Oldest message", [series("oldest", "", "warn")], format.duration, roundAge),
];
byId("charts").append(...charts.map((chart) => chart.node));
byId("show-all").addEventListener("click", () => (location.hash = ALL));

export const chosenQueue = (queues) => queues.find(({ name }) => `#${name}` === location.hash);

export function showQueues(queues) {
  const chosen = chosenQueue(queues);
  setText(byId("queue-title"), chosen?.name ?? "All queues");
  setText(byId("queue-settings"), chosen ? describe(chosen, queues) : "");
  byId("show-all").hidden = !chosen;
  byId("queue-hint").hidden = Boolean(chosen) || !queues.length;
  byId("charts").hidden = !queues.length;
  for (const chart of charts) chart.show(samplesOf(chosen?.name ?? ALL));

  const filter = byId("queue-filter");
  filter.hidden = queues.length <= ROWS_WITHOUT_FILTER && !filter.value;
  const wanted = filter.value.trim().toLowerCase();
  const matching = queues.filter(({ name }) => name.toLowerCase().includes(wanted));
  byId("queue-table").hidden = !matching.length;
  const targets = new Set(queues.map((queue) => queue.dead_queue));
  const update = (line, queue) => showRow(line, queue, targets.has(queue.name));
  syncChildren(byId("queues"), matching.slice(0, ROWS_MAX), ({ name }) => name, row, update);
  setText(byId("queue-note"), footnote(queues.length, matching.length));
}

const describeRate = ([count, seconds]) =>
  `${format.counted(count, "delivery", "deliveries")} in ${seconds} s`;

function describe(queue, queues) {
  const sources = queues.filter((each) => each.dead_queue === queue.name).map(({ name }) => name);
  const parts = [
    format.counted(queue.tolerate + 1, "copy", "copies"),
    queue.max_attempts ? `up to ${format.counted(queue.max_attempts, "attempt")}` : null,
    queue.window && `a window of ${format.count(queue.window)}`,
    queue.max_bytes && `at most ${format.bytes(queue.max_bytes)}`,
    queue.concurrency && `${format.count(queue.concurrency)} held at once`,
    queue.tenant_concurrency && `${format.count(queue.tenant_concurrency)} held at once a tenant`,
    queue.rate && describeRate(queue.rate),
    queue.tenant_rate && `${describeRate(queue.tenant_rate)} a tenant`,
    queue.jitter && `${Math.round(100 * queue.jitter)}% jitter`,
    `${format.counted(queue.waiting_consumers, "consumer")} waiting`,
    sources.length && `takes the dead letters of ${sources.join(", ")}`,
    queue.blocked_by && `blocked by message ${queue.blocked_by}`,
    queue.held_back_by && `held back by ${queue.held_back_by.replace("_", " ")}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function footnote(all, matching) {
  if (!all) return "There are no queues yet. Make one with: blizzard queue create orders";
  if (!matching) return "No queue has that in its name.";
  if (matching <= ROWS_MAX) return "";
  return `These are the first ${ROWS_MAX} of ${format.count(matching)}. Filter to find the others.`;
}

function row({ name }) {
  // Each cell takes its heading's class, which says on what screens the column is shown.
  const headings = [...byId("queue-table").tHead.rows[0].cells];
  const cells = headings.map((heading) => html("td", { class: heading.className }));
  const pills = ["warn", "plain"].map((tone) => html("span", { class: "pill", "data-tone": tone }));
  cells[0].append(html("a", { href: `#${name}` }, name), ...pills);
  cells[1].append(sparkline());
  const line = html("tr", {}, ...cells);
  line.addEventListener("click", () => (location.hash = name));
  return line;
}

function showRow(line, queue, takesDeadLetters) {
  const [name, trend, ...cells] = line.cells;
  const samples = samplesOf(queue.name);
  const { added, finished } = samples.at(-1);
  line.ariaCurrent = `#${queue.name}` === location.hash;
  setText(name.children[1], queue.paused ? "paused" : "");
  setText(name.children[2], takesDeadLetters ? "dead letters" : "");
  drawSparkline(trend.firstChild, samples);
  const figures = [
    [queue.ready, format.count, takesDeadLetters && "bad"],
    [queue.leased, format.count],
    [queue.delayed, format.count],
    [queue.dead, format.count, "bad"],
    [added, format.rate],
    [finished, format.rate],
    [queue.oldest_age, format.duration],
    [queue.bytes, format.bytes],
  ];
  figures.forEach(([value, words, tone], index) => {
    setText(cells[index], value === null ? "–" : words(value));
    if (value && !tone) delete cells[index].dataset.tone;
    else cells[index].dataset.tone = value ? tone : "plain";
  });
}
