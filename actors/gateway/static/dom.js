// Building the page. Whatever comes from the cluster goes in as text, never as markup.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Writing the same text again would drop the reader's selection.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const keys = new WeakMap();

// Give `parent` a child for each item. Children are kept, so focus and clicks survive an update.
export function syncChildren(parent, items, keyOf, create, update = () => {}) {
  const wanted = new Set(items.map(keyOf));
  const kept = new Map();
  for (const child of [...parent.children]) {
    const key = keys.get(child);
    if (wanted.has(key) && !kept.has(key)) kept.set(key, child);
    else child.remove();
  }
  items.forEach((item, index) => {
    const child = kept.get(keyOf(item)) ?? create(item);
    kept.delete(keyOf(item));
    keys.set(child, keyOf(item));
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index]);
    update(child, item);
  });
}
