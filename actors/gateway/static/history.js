// The last minutes of each queue. The gateway keeps no state, so they begin when the page opens.

export const SECONDS_KEPT = 300;
export const ALL = "";
const RATE_SECONDS = 3;
const SUMMED = ["ready", "leased", "delayed", "added", "finished"];

const histories = new Map();

export const samplesOf = (name) => histories.get(name) ?? [];

export function record({ time, queues }) {
  const total = { time, oldest: 0, depth: 0, ...Object.fromEntries(SUMMED.map((key) => [key, 0])) };
  const living = new Set([ALL]);
  for (const queue of queues) {
    const sample = measure(queue, time);
    append(queue.name, sample);
    living.add(queue.name);
    for (const key of [...SUMMED, "depth"]) total[key] += sample[key] ?? 0;
    total.oldest = Math.max(total.oldest, sample.oldest);
  }
  if (!samplesOf(ALL).length) total.added = total.finished = null;
  append(ALL, total);
  for (const name of histories.keys()) if (!living.has(name)) histories.delete(name);
}

function measure({ name, ready, leased, delayed, enqueued, done, oldest_age }, time) {
  const samples = samplesOf(name);
  const before = samples.findLast((sample) => sample.time <= time - RATE_SECONDS) ?? samples[0];
  // A count goes down only when its queue is deleted and made again.
  const perSecond = (now, then) => Math.max(0, now - then) / (time - before.time);
  const hasRate = before !== undefined && before.time < time;
  return {
    time, ready, leased, delayed, enqueued, done,
    depth: ready + leased + delayed,
    oldest: Math.max(0, oldest_age ?? 0),
    added: hasRate ? perSecond(enqueued, before.enqueued) : null,
    finished: hasRate ? perSecond(done, before.done) : null,
  };
}

function append(name, sample) {
  const isRecent = ({ time }) => time < sample.time && time >= sample.time - SECONDS_KEPT;
  histories.set(name, [...samplesOf(name).filter(isRecent), sample]);
}
