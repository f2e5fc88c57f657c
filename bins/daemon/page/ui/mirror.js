// Keeps one element for each item of a list, and redraws only the items that have changed.

import { arrange } from "./dom.js";

/** @typedef {{node: HTMLElement, update?: () => void}} Piece */

/** @template {{version: number}} Item */
export class Mirror {
  /** @type {Map<Item, Piece & {version: number}>} */
  #pieces = new Map();
  #build;

  /**
   * @param {HTMLElement} node
   * @param {(item: Item) => Piece} build
   */
  constructor(node, build) {
    this.node = node;
    this.#build = build;
  }

  /** @param {Item[]} items */
  show(items) {
    const known = this.#pieces;
    this.#pieces = new Map();
    for (const item of items) {
      const piece = known.get(item) ?? { ...this.#build(item), version: -1 };
      if (piece.version !== item.version) piece.update?.();
      piece.version = item.version;
      this.#pieces.set(item, piece);
    }
    arrange(
      this.node,
      Array.from(this.#pieces.values(), (it) => it.node),
    );
  }

  /** @param {Item} item */
  nodeOf(item) {
    return this.#pieces.get(item)?.node;
  }
}
