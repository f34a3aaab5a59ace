// A message's state, and what can be done to it in that state.

import { actionButton } from "../parts/actions.js";
import { pill } from "../parts/common.js";

const TONES = { ready: "blue", leased: "violet", done: "good", dead: "bad", expired: "warn" };

export const statePill = ({ state }) =>
  pill(TONES[state] ?? "plain", state === "leased" ? "held" : state);

export function buttonsFor({ id, state }) {
  if (state === "leased") return revoke(id);
  if (state === "dead") return [retry(id), cancel(id, "Discard", "Discarded")];
  return ["ready", "delayed"].includes(state) && cancel(id, "Cancel", "Cancelled");
}

function revoke(id) {
  const detail = "It is handed out again. Its holder is not stopped, but can no longer finish it.";
  return actionButton("Revoke", {
    name: "revoke",
    query: { id },
    question: [`Take ${id} back from its holder?`, detail],
    report: ({ done }) => (done ? `Revoked ${id}.` : `Nothing changed: nobody holds ${id} now.`),
  });
}

function retry(id) {
  return actionButton("Retry", {
    name: "retry",
    query: { id },
    question: [`Retry ${id}?`, "It goes to the back of its queue, with its attempts reset."],
    report: ({ moved, queue }) =>
      moved
        ? `Moved ${id} back to ${queue}.`
        : `Nothing was moved: ${id} is no longer waiting as a dead letter.`,
  });
}

function cancel(id, verb, past) {
  return actionButton(`${verb} message`, {
    name: "cancel",
    query: { id },
    style: "danger",
    question: [`${verb} ${id}?`, "It will never be handed out. This cannot be undone."],
    report: ({ done }) =>
      done ? `${past} ${id}.` : `Nothing changed: ${id} is held or has ended.`,
  });
}
