// The address's fragment says what is shown, as in #/queues/orders?tab=dead, so any view is a link.

export function currentRoute() {
  const fragment = location.hash.slice(1);
  // The first release's links were #orders.
  const full = fragment.startsWith("/") ? fragment : `/queues/${fragment}`;
  const [, section, name, query] = full.match(/^\/([^/?]*)\/?([^?]*)\??(.*)$/s);
  const parameters = Object.fromEntries(new URLSearchParams(query));
  return { section: section || "queues", name: decoded(name), parameters };
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function linkTo(section, name = "", parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return `#/${section}${name && "/"}${encodeURIComponent(name)}${query.size ? `?${query}` : ""}`;
}

export function linkWith(changes) {
  const { section, name, parameters } = currentRoute();
  return linkTo(section, name, { ...parameters, ...changes });
}

// The dead letters of a queue are a tab of its page.
export function linkToQueue(name) {
  const owner = name.replace(/\.dead$/, "");
  return linkTo("queues", owner, { tab: owner !== name && "dead" });
}

// `reload` reads the view's data again, and `redraw` shows what is known.
export const reload = () => dispatchEvent(new Event("reload"));
export const redraw = () => dispatchEvent(new Event("redraw"));
