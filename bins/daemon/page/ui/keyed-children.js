// Keeps one child element for each item of a list, and updates only the items that have changed.

import { setChildElements } from "./dom.js";

/** @typedef {{node: HTMLElement, update?: () => void}} ItemView */

/** @template {{version: number}} Item An item's `version` changes whenever the item does. */
export class KeyedChildren {
  /** @type {Map<Item, {view: ItemView, version: number}>} */
  #children = new Map();
  #createView;

  /**
   * @param {HTMLElement} node The parent element.
   * @param {(item: Item) => ItemView} createView
   */
  constructor(node, createView) {
    this.node = node;
    this.#createView = createView;
  }

  /** @param {Item[]} items */
  setItems(items) {
    const previous = this.#children;
    this.#children = new Map();
    const nodes = [];
    for (const item of items) {
      const existing = previous.get(item);
      const view = existing?.view ?? this.#createView(item);
      if (existing?.version !== item.version) view.update?.();
      this.#children.set(item, { view, version: item.version });
      nodes.push(view.node);
    }
    setChildElements(this.node, nodes);
  }

  /** @param {Item} item */
  nodeFor(item) {
    return this.#children.get(item)?.view.node;
  }
}
