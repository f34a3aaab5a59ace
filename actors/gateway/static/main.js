// Asks for the status every second, and hands it to each panel.

import { get } from "./api.js";
import { showCluster } from "./cluster.js";
import { showDeadLetters } from "./dead.js";
import { byId } from "./dom.js";
import { record } from "./history.js";
import { chosenQueue, showQueues } from "./queues.js";
import { showSilence, showVerdict } from "./verdict.js";

const POLL_MILLISECONDS = 1000;

let status = null;

function showPanels() {
  if (status === null) return;
  byId("live").hidden = false;
  showQueues(status.queues);
  showDeadLetters(chosenQueue(status.queues), status);
  showCluster(status);
}

function onStatus(answer) {
  status = answer;
  record(status);
  byId("live").classList.remove("stale");
  showVerdict(status);
  showPanels();
}

function onSilence(failure) {
  byId("live").classList.add("stale");
  showSilence(failure);
}

function poll() {
  get("status")
    .then(onStatus, onSilence)
    .finally(() => setTimeout(poll, POLL_MILLISECONDS));
}

addEventListener("hashchange", showPanels);
byId("queue-filter").addEventListener("input", showPanels);
poll();
