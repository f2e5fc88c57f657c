// A list of any length that has elements only for the visible rows, and a cursor for the keyboard.

/** @import { Attributes, Child } from "./dom.js" */
import { closestToTarget, el, setAttributes, setChildElements, setStyles, updateChildren } from "./dom.js";

/** How many pixels past each edge are rendered, so that scrolling shows no gap. */
const OVERSCAN = 160;
let lastRowId = 0;

/** @typedef {{attributes: Attributes, children: Child[]}} RenderedRow */

/**
 * @template Item
 * @typedef {object} ListOptions
 * @property {Attributes} attributes The attributes of the list's element, such as its role.
 * @property {(item: Item) => string} key
 * @property {(item: Item) => number} height
 * @property {(item: Item, isCursor: boolean) => RenderedRow} renderRow
 * @property {(item: Item) => boolean} [isSkipped] Whether the cursor passes over the item.
 * @property {(item: Item, event: MouseEvent) => void} [onClick]
 * @property {(item: Item, event: KeyboardEvent) => boolean} [onKey] Returns whether it handled the key.
 * @property {(item: Item) => void} [onOpen] Called on a click, and on Enter.
 * @property {() => void} [onCursorMove]
 * @property {boolean} [followsEnd] Whether the list stays scrolled to its end as it grows.
 */

/** @template Item */
export class VirtualList {
  /** @type {Item[]} */
  items = [];
  #options;
  #content = el("div", { class: "list-content", role: "presentation" });
  /** The top of each row, followed by the bottom of the last row. */
  #offsets = [0];
  /** @type {Map<string, HTMLElement>} The rows that have elements, by key. */
  #rows = new Map();
  /** The index of the item under the cursor, or -1. */
  #cursor = -1;
  #isAtEnd = true;

  /** @param {ListOptions<Item>} options */
  constructor(options) {
    this.#options = options;
    this.node = el("div", { tabindex: 0, ...options.attributes }, this.#content);
    this.node.classList.add("list");
    this.node.addEventListener("scroll", () => this.#handleScroll());
    this.node.addEventListener("keydown", (event) => this.#handleKey(event));
    this.node.addEventListener("click", (event) => this.#handleClick(event));
    this.node.addEventListener("focus", () => this.#handleFocus());
    new ResizeObserver(() => this.#render({ refreshRows: false })).observe(this.node);
  }

  /**
   * The item under the cursor.
   * @returns {Item | undefined}
   */
  get current() {
    return this.items[this.#cursor];
  }

  /** @param {Item[]} items */
  setItems(items) {
    const { key, height, followsEnd } = this.#options;
    const cursorKey = this.current && key(this.current);
    this.items = items;
    if (cursorKey !== undefined) this.#restoreCursor(cursorKey);

    let bottom = 0;
    this.#offsets = [0];
    for (const item of items) {
      bottom += height(item);
      this.#offsets.push(bottom);
    }
    this.#content.style.height = `${bottom}px`;

    if (followsEnd && this.#isAtEnd && this.#cursor < 0) this.node.scrollTop = bottom;
    this.#render({ refreshRows: true });
  }

  /**
   * Moves the cursor, and scrolls its row into view.
   * @param {number} index
   * @param {1 | -1} direction Where to search first if that row is skipped.
   */
  moveCursor(index, direction = 1) {
    const cursor = this.#nearestSelectable(index, direction);
    this.#cursor = cursor;
    if (cursor < 0) return;

    // On the first selectable row, the heading above it comes into view too.
    const isFirst = cursor === this.#nearestSelectable(0, 1);
    const maxScrollTop = isFirst ? 0 : this.#offsets[cursor];
    const minScrollTop = this.#offsets[cursor + 1] - this.node.clientHeight;
    this.node.scrollTop = Math.min(maxScrollTop, Math.max(this.node.scrollTop, minScrollTop));
    this.#render({ refreshRows: true });
    this.#options.onCursorMove?.();
  }

  /**
   * Keeps the cursor on the item with this key, or near its old index if the item is gone.
   * @param {string} cursorKey
   */
  #restoreCursor(cursorKey) {
    const { key } = this.#options;
    if (this.current && key(this.current) === cursorKey) return;

    const index = this.items.findIndex((item) => key(item) === cursorKey);
    this.#cursor = index < 0 ? this.#nearestSelectable(this.#cursor, 1) : index;
  }

  /**
   * @param {number} target
   * @param {1 | -1} direction
   */
  #nearestSelectable(target, direction) {
    const start = Math.max(0, Math.min(target, this.items.length - 1));
    for (const step of [direction, -direction]) {
      for (let index = start; this.items[index]; index += step) {
        if (!this.#options.isSkipped?.(this.items[index])) return index;
      }
    }
    return -1;
  }

  /**
   * Finds the row at a vertical offset by binary search.
   * @param {number} offset
   */
  #indexAt(offset) {
    let low = 0;
    let high = this.items.length - 1;
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.#offsets[middle] <= offset) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** @param {{refreshRows: boolean}} options Whether rows that have elements are rendered again. */
  #render({ refreshRows }) {
    // Rounding makes rows come and go in batches, so most frames of a scroll need no layout.
    const top = OVERSCAN * Math.floor(this.node.scrollTop / OVERSCAN);
    const bottom = top + this.node.clientHeight + OVERSCAN;
    const firstIndex = this.#indexAt(top - OVERSCAN);
    const lastIndex = Math.min(this.#indexAt(bottom + OVERSCAN), this.items.length - 1);

    const previousRows = this.#rows;
    this.#rows = new Map();
    for (let index = firstIndex; index <= lastIndex; index++) {
      const key = this.#options.key(this.items[index]);
      const row = previousRows.get(key) ?? el("div", { id: `row-${++lastRowId}` });
      this.#rows.set(key, row);
      if (refreshRows || !previousRows.has(key)) this.#renderRow(row, index);
    }
    setChildElements(this.#content, [...this.#rows.values()]);

    const cursorRow = this.current && this.#rows.get(this.#options.key(this.current));
    setAttributes(this.node, { "aria-activedescendant": cursorRow?.id });
  }

  /**
   * @param {HTMLElement} row
   * @param {number} index
   */
  #renderRow(row, index) {
    const item = this.items[index];
    const isCursor = index === this.#cursor;
    const { attributes, children } = this.#options.renderRow(item, isCursor);
    setAttributes(row, { ...attributes, "data-index": index, "data-cursor": isCursor });
    updateChildren(row, children);
    setStyles(row, { top: `${this.#offsets[index]}px`, height: `${this.#options.height(item)}px` });
  }

  #handleScroll() {
    const { scrollTop, clientHeight, scrollHeight } = this.node;
    this.#isAtEnd = scrollTop + clientHeight >= scrollHeight - 4;
    this.#render({ refreshRows: false });
  }

  #handleFocus() {
    const isKeyboardFocus = this.node.matches(":focus-visible");
    if (this.#cursor < 0 && isKeyboardFocus) this.moveCursor(this.#indexAt(this.node.scrollTop));
  }

  /** @param {MouseEvent} event */
  #handleClick(event) {
    const row = closestToTarget(event, "[data-index]");
    const index = Number(row?.getAttribute("data-index") ?? -1);
    const item = this.items[index];
    if (!item || this.#options.isSkipped?.(item)) return;

    this.moveCursor(index);
    this.#options.onClick?.(item, event);
    this.#options.onOpen?.(item);
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;

    const { key } = event;
    const { onKey, onOpen } = this.#options;
    const pageHeight = this.node.clientHeight;
    const cursorTop = this.#offsets[Math.max(this.#cursor, 0)];
    if (key === "ArrowDown" || key === "j") this.moveCursor(this.#cursor + 1);
    else if (key === "ArrowUp" || key === "k") this.moveCursor(this.#cursor - 1, -1);
    else if (key === "PageDown") this.moveCursor(this.#indexAt(cursorTop + pageHeight));
    else if (key === "PageUp") this.moveCursor(this.#indexAt(cursorTop - pageHeight), -1);
    else if (key === "Home") this.moveCursor(0);
    else if (key === "End") this.moveCursor(this.items.length, -1);
    else if (!this.current) return;
    else if (key === "Enter" && onOpen) onOpen(this.current);
    else if (!onKey?.(this.current, event)) return;
    event.preventDefault();
  }
}
