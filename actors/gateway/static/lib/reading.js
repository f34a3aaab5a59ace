// Data that is read beside a view's own, and less often: messages come from the nodes in whole
// batches, and the counts must go on while those are slow or down.

import { get } from "./api.js";
import { redraw } from "./route.js";

const POLLS_BETWEEN_MIN = 2;
const POLLS_BETWEEN_MAX = 15;

let generation = 0;
addEventListener("reload", () => generation++, { capture: true });

export class Reading {
  #read = {};

  get data() {
    return this.#read.data;
  }

  get failure() {
    return this.#read.failure;
  }

  forget() {
    this.#read = {};
  }

  // Call it with each poll. `version` is anything that changes when the answer is likely to.
  follow(name, query, version) {
    const address = JSON.stringify([name, query]);
    if (this.#read.address !== address) this.#read = { address };
    const read = this.#read;
    const polls = read.version === version && !read.failure ? POLLS_BETWEEN_MAX : POLLS_BETWEEN_MIN;
    if (read.generation === generation && (read.isBusy || ++read.polls < polls)) return;
    const turn = Symbol();
    Object.assign(read, { version, generation, turn, polls: 0, isBusy: true });
    const end = (outcome) => {
      if (read.turn === turn) Object.assign(read, outcome, { isBusy: false });
      redraw();
    };
    get(name, query).then(
      (data) => end({ data, failure: undefined }),
      (failure) => end({ failure }),
    );
  }
}
