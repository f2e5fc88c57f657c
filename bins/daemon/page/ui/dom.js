// Builds elements. A string is always text, never markup.

/**
 * @typedef {Node | string | false | null | undefined} Child
 * @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes
 */

/**
 * Creates an HTML element. Falsy children are skipped.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Attributes} attributes Classes, or attributes and listeners such as `onclick`.
 * @param {...(Child | Child[])} children
 */
export function el(tag, attributes = "", ...children) {
  return populate(document.createElement(tag), attributes, children);
}

/**
 * Creates an SVG element.
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function svg(tag, attributes, ...children) {
  return populate(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {string} classes
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {...Child} children
 */
export function button(classes, onclick, ...children) {
  return el("button", { type: "button", class: classes, onclick }, children);
}

/**
 * Returns the event's target, or its closest ancestor, that matches the selector.
 * @param {Event} event
 * @param {string} selector
 */
export function closestToTarget(event, selector) {
  return /** @type {Element} */ (event.target).closest(selector);
}

/**
 * Sets CSS properties. The content security policy allows this, but forbids `style` attributes.
 * @template {HTMLElement} E
 * @param {E} element
 * @param {Record<string, string | number>} properties
 */
export function setStyles(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, String(value));
  return element;
}

/**
 * Replaces only the children that differ, so that a selection, a focus or a click survives. Listeners
 * are not compared: children that look the same must do the same.
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function updateChildren(parent, ...children) {
  const newNodes = toNodes(children);
  while (parent.childNodes.length > newNodes.length) parent.lastChild?.remove();
  for (const [index, node] of newNodes.entries()) {
    const oldNode = parent.childNodes[index];
    if (!oldNode) parent.append(node);
    else if (!oldNode.isEqualNode(node)) oldNode.replaceWith(node);
  }
}

/**
 * Makes `nodes` the children, without moving the children that stay.
 * @param {Element} parent
 * @param {Element[]} nodes
 */
export function setChildElements(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) {
    if (!wanted.has(child)) child.remove();
  }

  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Returns a function that schedules `draw` for the next frame, once however often it is called.
 * @param {() => void} draw
 */
export function oncePerFrame(draw) {
  let isScheduled = false;
  return () => {
    if (isScheduled) return;
    isScheduled = true;
    requestAnimationFrame(() => {
      isScheduled = false;
      draw();
    });
  };
}

/**
 * Sets attributes and adds listeners. An undefined value removes its attribute.
 * @template {Element} E
 * @param {E} element
 * @param {string | Attributes} attributes
 */
export function setAttributes(element, attributes) {
  const byName = typeof attributes === "string" ? { class: attributes || undefined } : attributes;
  for (const [name, value] of Object.entries(byName)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (typeof value === "boolean" && !name.startsWith("aria-")) element.toggleAttribute(name, value);
    else if (value === undefined) element.removeAttribute(name);
    else if (element.getAttribute(name) !== String(value)) element.setAttribute(name, String(value));
  }
  return element;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {string | Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function populate(element, attributes, children) {
  for (const node of toNodes(children)) element.append(node);
  return setAttributes(element, attributes);
}

/** @param {(Child | Child[])[]} children */
function toNodes(children) {
  const nodes = [];
  for (const child of children.flat()) {
    if (child) nodes.push(typeof child === "string" ? new Text(child) : child);
  }
  return nodes;
}
