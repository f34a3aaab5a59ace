// Buttons that change something: the question before, and the report after.

import { post } from "../lib/api.js";
import { byId, draw, html } from "../lib/dom.js";
import { reload } from "../lib/route.js";

const underWay = new Set();

// `question` is [title, detail], or absent for what is harmless. `report` puts the answer in
// words; an answer with `done: false` changed nothing. `fields` go in the question's form, and
// `query` may be a function of what was entered there.
export function actionButton(label, action) {
  const style = `action ${action.style ?? ""}`;
  const onclick = () => (action.question ? ask(label, action) : perform(label, action));
  return html("button", { key: action.key ?? label, class: style, onclick }, label);
}

function ask(label, action) {
  const dialog = byId("question");
  const [title, detail] = action.question;
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    perform(label, action, new FormData(event.target));
  };
  const style = action.style === "danger" ? "primary danger" : "primary";
  const back = { type: "button", autofocus: !action.fields, onclick: () => dialog.close() };
  const buttons = [html("button", back, "Go back"), html("button", { class: style }, label)];
  const words = [html("h2", { id: "question-title" }, title), html("p", {}, detail)];
  draw(dialog);
  draw(dialog, html("form", { onsubmit }, words, action.fields, html("footer", {}, buttons)));
  dialog.showModal();
}

async function perform(label, { name, query, report }, form) {
  const parameters = typeof query === "function" ? query(form) : query;
  const call = JSON.stringify([name, parameters]);
  if (underWay.has(call)) return;
  underWay.add(call);
  tell("plain", `${label}: under way…`);
  try {
    const answer = await post(name, parameters);
    tell(answer.done === false || answer.moved === 0 ? "warn" : "good", report(answer));
  } catch (failure) {
    const isRefusal = failure.status >= 400 && failure.status < 500;
    tell(
      "bad",
      `${label} ${isRefusal ? "was refused" : "may not have finished"}: ${failure.message}.`,
    );
  }
  underWay.delete(call);
  reload();
}

function tell(tone, text) {
  const close = html("button", { "aria-label": "Dismiss", onclick: dismiss }, "×");
  draw(byId("report"), html("div", { "data-tone": tone }, html("p", {}, text), close));
}

export const dismiss = () => draw(byId("report"));
