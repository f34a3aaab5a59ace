// Calls to the gateway that served this page.

// The gateway gives up on the cluster sooner, so only a lost gateway takes this long.
const READ_MILLISECONDS_MAX = 10_000;

class Failure extends Error {
  // `status` is 0 if the gateway itself did not answer.
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

export function urlOf(name, query) {
  // Built anew, because fetch refuses an address that has a password in it.
  const url = new URL(`api/${name}`, location.origin + location.pathname);
  url.search = new URLSearchParams(query);
  return url.href;
}

async function call(name, query, options) {
  let response, text;
  try {
    response = await fetch(urlOf(name, query), options);
    text = await response.text();
  } catch {
    throw new Failure(0, "the gateway did not answer");
  }
  if (!response.ok) throw new Failure(response.status, text.trim());
  return JSON.parse(text);
}

export function get(name, query = {}) {
  return call(name, query, { signal: AbortSignal.timeout(READ_MILLISECONDS_MAX) });
}

export const post = (name, query) => call(name, query, { method: "POST" });
