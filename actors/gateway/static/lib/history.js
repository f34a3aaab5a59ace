// The last minutes of what has been on the page. They begin when it is first shown.

export const SECONDS_KEPT = 300;
export const ALL = "";
const RATE_SECONDS = 3;

const histories = new Map();

export const samplesOf = (name) => histories.get(name) ?? [];

// Each of `queues` has a queue's counts, or the totals under the name `ALL`.
export function record(time, queues) {
  const isRecent = (sample) => sample.time < time && sample.time >= time - SECONDS_KEPT;
  for (const queue of queues) {
    const earlier = samplesOf(queue.name).filter(isRecent);
    histories.set(queue.name, [...earlier, measure(queue, time, earlier)]);
  }
  for (const [name, samples] of histories) {
    if (samples.at(-1).time < time - SECONDS_KEPT) histories.delete(name);
  }
}

function measure(queue, time, earlier) {
  const { ready, leased, delayed, enqueued, done } = queue;
  const before = earlier.findLast((sample) => sample.time <= time - RATE_SECONDS) ?? earlier[0];
  // A count goes down only when its queue is deleted and made again.
  const perSecond = (key) =>
    before?.[key] === undefined
      ? null
      : Math.max(0, queue[key] - before[key]) / (time - before.time);
  return {
    time,
    ready,
    leased,
    delayed,
    enqueued,
    done,
    depth: ready + leased + delayed,
    oldest: Math.max(0, queue.oldest_age ?? 0),
    added: queue.added ?? perSecond("enqueued"),
    finished: queue.finished ?? perSecond("done"),
  };
}
