// Builds elements. A string is always text, never markup.

/**
 * @typedef {Node | string | false | null | undefined} Child
 * @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Attributes} attributes Classes, or attributes and listeners such as `onclick`.
 * @param {...(Child | Child[])} children
 */
export function el(tag, attributes = "", ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...(Child | Child[])} children
 */
export function svg(tag, attributes, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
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
 * The policy forbids style attributes, but not this.
 * @template {HTMLElement} E
 * @param {E} element
 * @param {Record<string, string | number>} properties
 */
export function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, String(value));
  return element;
}

/**
 * Replaces only the children that differ, so that a selection, a focus or a click survives. Listeners
 * are not compared: children that look the same must do the same.
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function show(parent, ...children) {
  const fresh = nodesOf(children);
  while (parent.childNodes.length > fresh.length) parent.lastChild?.remove();
  fresh.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
}

/**
 * Makes `nodes` the children, without moving those that stay.
 * @param {Element} parent
 * @param {Element[]} nodes
 */
export function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Has `draw` run once in the next frame, however often it is asked for.
 * @param {() => void} draw
 */
export function perFrame(draw) {
  let isAsked = false;
  return () => {
    if (isAsked) return;
    isAsked = true;
    requestAnimationFrame(() => {
      isAsked = false;
      draw();
    });
  };
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {string | Attributes} attributes
 */
export function setAttributes(element, attributes) {
  const entries = Object.entries(
    typeof attributes === "string" ? { class: attributes || undefined } : attributes,
  );
  for (const [name, value] of entries) {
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
function furnish(element, attributes, children) {
  for (const node of nodesOf(children)) element.append(node);
  return setAttributes(element, attributes);
}

/** @param {(Child | Child[])[]} children */
function nodesOf(children) {
  return children.flat().flatMap((it) => (!it ? [] : typeof it === "string" ? new Text(it) : it));
}
