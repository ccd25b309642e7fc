// Views build fresh elements, and patch() copies the differences into the
// document, so focus, selection and open details outlast every update.

const shapes = new Set(["svg", "g", "rect", "title"]);

/** Makes an element. Strings become text, never markup; absent attributes and children are left out. */
export function h(tag, attributes, ...children) {
  const element = shapes.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

const present = (value) => value !== undefined && value !== null && value !== false && value !== "";

const keyOf = (node) => node.dataset?.key ?? node.nodeName;

/** Makes parent's children look like the given nodes, matching them by data-key or else by tag. */
export function patch(parent, nodes) {
  const unused = [...parent.childNodes];
  const wanted = nodes.filter(present).map((node) => {
    const i = unused.findIndex((old) => keyOf(old) === keyOf(node));
    return i < 0 ? node : update(unused.splice(i, 1)[0], node);
  });
  unused.forEach((node) => node.remove());

  // Moving a node drops its focus, so the others move around the one that has it.
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, node) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, [...node.childNodes]);
  return old;
}
