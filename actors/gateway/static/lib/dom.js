// Building the page. Whatever comes from the cluster goes in as text, never as markup.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

export const byId = (id) => document.getElementById(id);

const isShown = (child) => child !== null && child !== undefined && child !== false && child !== "";

// Describes an element. An attribute named `on…` is a handler, and `key` tells siblings apart.
export function html(tag, attributes = {}, ...children) {
  const flat = children.flat(Infinity).filter(isShown);
  return { tag, attributes, children: flat.map((child) => (child.tag ? child : String(child))) };
}

export const svg = (...description) => ({ ...html(...description), namespace: SVG });

// Changes only what differs, so focus, selection, typing and scrolling survive an update.
export function draw(parent, ...children) {
  const wanted = html("", {}, children).children;
  const spare = new Map();
  for (const node of parent.childNodes) {
    const identity = identityOf(drawn.get(node));
    if (!spare.has(identity)) spare.set(identity, []);
    spare.get(identity).push(node);
  }
  const nodes = wanted.map((child) => spare.get(identityOf(child))?.shift() ?? create(child));
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index]);
    update(node, wanted[index]);
  });
}

function identityOf(child) {
  if (child?.tag === undefined) return typeof child;
  return `${child.tag} ${child.attributes.key ?? child.attributes.id ?? ""}`;
}

function create({ tag, namespace }) {
  if (!tag) return document.createTextNode("");
  return namespace ? document.createElementNS(namespace, tag) : document.createElement(tag);
}

function update(node, child) {
  const before = drawn.get(node);
  drawn.set(node, child);
  if (!child.tag) {
    if (before !== child) node.data = child;
    return;
  }
  for (const name of Object.keys({ ...before?.attributes, ...child.attributes })) {
    const value = child.attributes[name];
    if (name === "key" || value === before?.attributes[name]) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (name === "value" && child.tag === "input") node.value = value ?? "";
    else if (value === null || value === undefined || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  draw(node, child.children);
}
