// A list of any length that has elements only for the rows in sight, and a cursor for the keyboard.

/** @import { Attributes, Child } from "./dom.js" */
import { arrange, el, setAttributes, show, styled } from "./dom.js";

/** How far past the edges rows are drawn, so that scrolling shows no gap. */
const MARGIN = 160;
let lastId = 0;

/**
 * @template Item
 * @typedef {object} Terms
 * @property {Attributes} attributes The list's own, such as its role.
 * @property {(item: Item) => string} key
 * @property {(item: Item) => number} height
 * @property {(item: Item, isCursor: boolean) => [Attributes, ...Child[]]} draw A row's attributes and content.
 * @property {(item: Item) => boolean} [skips] Whether the cursor passes over it.
 * @property {(item: Item, event: MouseEvent) => void} [clicked]
 * @property {(item: Item, event: KeyboardEvent) => boolean} [pressed] Says whether it took the key.
 * @property {() => void} [moved]
 * @property {boolean} [followsEnd] Whether it stays at its end as it grows.
 */

/** @template Item */
export class List {
  /** @type {Item[]} */
  items = [];
  #terms;
  #sheet = el("div", { class: "list-sheet", role: "presentation" });
  /** Where each row starts, and then where the last ends. */
  #tops = [0];
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();
  #cursor = -1;
  #isAtEnd = true;

  /** @param {Terms<Item>} terms */
  constructor(terms) {
    this.#terms = terms;
    this.node = el("div", { tabindex: 0, ...terms.attributes }, this.#sheet);
    this.node.classList.add("list");
    this.node.addEventListener("scroll", () => {
      const { scrollTop, clientHeight, scrollHeight } = this.node;
      this.#isAtEnd = scrollTop + clientHeight >= scrollHeight - 4;
      this.#draw(false);
    });
    this.node.addEventListener("keydown", (event) => this.#press(event));
    this.node.addEventListener("click", (event) => this.#click(event));
    this.node.addEventListener("focus", () => {
      if (this.#cursor < 0 && this.node.matches(":focus-visible"))
        this.moveTo(this.#indexAt(this.node.scrollTop));
    });
    new ResizeObserver(() => this.#draw(false)).observe(this.node);
  }

  /** @returns {Item | undefined} */
  get current() {
    return this.items[this.#cursor];
  }

  /** @param {Item[]} items */
  setItems(items) {
    const { key, height, followsEnd } = this.#terms;
    const kept = this.current && key(this.current);
    this.items = items;
    this.#tops = [0];
    let bottom = 0;
    for (const item of items) this.#tops.push((bottom += height(item)));
    if (kept !== undefined && !(this.current && key(this.current) === kept)) {
      const index = items.findIndex((it) => key(it) === kept);
      this.#cursor = index < 0 ? this.#nearest(this.#cursor, 1) : index;
    }
    this.#sheet.style.height = `${bottom}px`;
    if (followsEnd && this.#isAtEnd && this.#cursor < 0) this.node.scrollTop = bottom;
    this.#draw(true);
  }

  /**
   * @param {number} index
   * @param {1 | -1} direction Where to look on, if the cursor passes over that row.
   */
  moveTo(index, direction = 1) {
    const cursor = (this.#cursor = this.#nearest(index, direction));
    if (cursor < 0) return;
    const { node } = this;
    const top = cursor === this.#nearest(0, 1) ? 0 : this.#tops[cursor];
    node.scrollTop = Math.min(top, Math.max(node.scrollTop, this.#tops[cursor + 1] - node.clientHeight));
    this.#draw(true);
    this.#terms.moved?.();
  }

  /**
   * @param {number} index
   * @param {1 | -1} direction
   */
  #nearest(index, direction) {
    const from = Math.max(0, Math.min(index, this.items.length - 1));
    for (const step of [direction, -direction]) {
      for (let at = from; this.items[at]; at += step) if (!this.#terms.skips?.(this.items[at])) return at;
    }
    return -1;
  }

  /** @param {number} offset */
  #indexAt(offset) {
    let [low, high] = [0, this.items.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (this.#tops[middle] <= offset) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** @param {boolean} isChanged Whether rows that have elements must be drawn again. */
  #draw(isChanged) {
    // Rows come and go in batches, so most frames of a scroll have nothing to lay out.
    const top = MARGIN * Math.floor(this.node.scrollTop / MARGIN);
    const last = Math.min(this.#indexAt(top + this.node.clientHeight + 2 * MARGIN), this.items.length - 1);
    const known = this.#rows;
    this.#rows = new Map();
    for (let index = this.#indexAt(top - MARGIN); index <= last; index++) {
      const item = this.items[index];
      const key = this.#terms.key(item);
      const row = known.get(key) ?? el("div", { id: `row-${++lastId}` });
      this.#rows.set(key, row);
      if (!isChanged && known.has(key)) continue;
      const isCursor = index === this.#cursor;
      const [attributes, ...content] = this.#terms.draw(item, isCursor);
      show(setAttributes(row, { ...attributes, "data-index": index, "data-cursor": isCursor }), content);
      styled(row, { top: `${this.#tops[index]}px`, height: `${this.#terms.height(item)}px` });
    }
    arrange(this.#sheet, [...this.#rows.values()]);
    const cursorRow = this.current && this.#rows.get(this.#terms.key(this.current));
    setAttributes(this.node, { "aria-activedescendant": cursorRow?.id });
  }

  /** @param {MouseEvent} event */
  #click(event) {
    const row = /** @type {Element} */ (event.target).closest("[data-index]");
    const index = Number(row?.getAttribute("data-index") ?? -1);
    const item = this.items[index];
    if (!item || this.#terms.skips?.(item)) return;
    this.moveTo(index);
    this.#terms.clicked?.(item, event);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const page = this.node.clientHeight;
    const top = this.#tops[Math.max(this.#cursor, 0)];
    if (event.key === "ArrowDown" || event.key === "j") this.moveTo(this.#cursor + 1);
    else if (event.key === "ArrowUp" || event.key === "k") this.moveTo(this.#cursor - 1, -1);
    else if (event.key === "PageDown") this.moveTo(this.#indexAt(top + page));
    else if (event.key === "PageUp") this.moveTo(this.#indexAt(top - page), -1);
    else if (event.key === "Home") this.moveTo(0);
    else if (event.key === "End") this.moveTo(this.items.length, -1);
    else if (!this.current || !this.#terms.pressed?.(this.current, event)) return;
    event.preventDefault();
  }
}
