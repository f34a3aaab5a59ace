// What holds a queue back, its limits, and its tenants.

import { actionButton } from "../parts/actions.js";
import { html } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { callout, facts, messageLink, note, pill } from "../parts/common.js";
import { figure, table, unsorted } from "../parts/table.js";
import { visible } from "../lib/text.js";

const REASONS = {
  pause: "It is paused, so nothing is handed out.",
  key: "Every ready message waits for an earlier one with the same key.",
  window: "Every ready message is outside the window.",
  concurrency: "As many messages are held as its concurrency allows.",
  tenant_concurrency: "Each tenant with ready messages holds as many as it may.",
  rate: "It has handed out as many as its rate allows.",
  tenant_rate: "Each tenant with ready messages has had as many as its rate allows.",
};
const LIMITS = {
  concurrency: "Held at once",
  tenant_concurrency: "Held by a tenant",
  rate: "Deliveries",
  tenant_rate: "Deliveries to a tenant",
};
const isRate = (name) => name.endsWith("rate");
const reasonOf = (queue) => (queue.paused ? "pause" : queue.held_back_by);

export function marksOf(queue) {
  const reason = reasonOf(queue);
  if (reason === "pause") return pill("warn", "paused");
  if (reason) return pill("warn", `held back by ${reason.replace("_", " ")}`);
  return queue.blocked_by && pill("warn", "blocked");
}

export function obstacle(queue) {
  const blocker = queue.blocked_by && [
    " Others wait for message ",
    messageLink(queue.blocked_by),
    ".",
  ];
  const reason = REASONS[reasonOf(queue)];
  if (reason || blocker) return callout("obstacle", "warn", reason, blocker);
  // A busy worker does not count as waiting, but then it holds something.
  const isDeserted = queue.oldest_ready_age > 10 && !queue.leased && !queue.waiting_consumers;
  const words = "Messages are ready, but no worker holds one or is asking for one.";
  return isDeserted && callout("obstacle", "plain", words);
}

export const limitsOf = (queue) => [
  ...Object.entries(LIMITS).map(([name, label]) => [
    label,
    queue[name] && (isRate(name) ? format.pace : format.count)(queue[name]),
  ]),
  ["Window", queue.window && format.count(queue.window)],
  ["Size at most", queue.max_bytes && format.bytes(queue.max_bytes)],
];

function field(queue, name) {
  const number = (name, value, more) => html("input", { name, type: "number", value, ...more });
  const label = LIMITS[name];
  const count = isRate(name) ? queue[name]?.[0] : queue[name];
  const span = { min: 0, step: "any", required: true, "aria-label": `${label}: seconds` };
  return html(
    "div",
    { class: "field" },
    html("label", { for: name }, label),
    number(name, count, { id: name, min: 1, placeholder: "No limit" }),
    isRate(name) && ["in", number(`${name}_seconds`, queue[name]?.[1] ?? 1, span), "s"],
  );
}

// Only what was changed is sent, so a colleague's change to another limit stands.
function changesIn(form, queue) {
  const entered = Object.keys(LIMITS).map((name) => {
    const count = form.get(name) ? Number(form.get(name)) : null;
    return [name, count && isRate(name) ? [count, Number(form.get(`${name}_seconds`))] : count];
  });
  const changed = entered.filter(([name, value]) => String(value) !== String(queue[name] ?? null));
  return Object.fromEntries(changed);
}

export function limitsButton(queue) {
  return actionButton("Set limits", {
    name: "limit",
    query: (form) => ({ queue: queue.name, limits: JSON.stringify(changesIn(form, queue)) }),
    question: [`Limits of ${queue.name}`, "They count over all workers, and apply at once."],
    fields: Object.keys(LIMITS).map((name) => field(queue, name)),
    report: () => `Set the limits of ${queue.name}.`,
  });
}

export function limitsAndTenants(queue) {
  const limits = limitsOf(queue);
  const columns = [
    { title: "Largest tenants", cell: ({ name }) => visible(name) },
    unsorted(figure("Unfinished", "unfinished")),
    unsorted(figure("Held", "leased")),
  ];
  return [
    limits.some(([, value]) => value) ? facts(limits) : note("It has no limits."),
    table("tenants", columns, queue.tenants ?? []),
  ];
}
