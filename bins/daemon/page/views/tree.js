// The supervision tree in the side bar.

/** @import { Roster } from "../daemon/roster.js" */
/** @import { Outline, Row } from "../model/outline.js" */
/** @import { Attributes, Child } from "../ui/dom.js" */
import { count, dollars, dotted } from "../text/format.js";
import { el, show, styled } from "../ui/dom.js";
import { List } from "../ui/list.js";
import { icon, mark } from "../ui/parts.js";

const HEIGHTS = { heading: 34, top: 46, inner: 26, more: 34 };

export class TreeView {
  summary = el("span", "tree-summary");
  filter = el("input", {
    type: "search",
    class: "filter",
    placeholder: "Filter",
    "aria-label": "Filter agents",
    oninput: () => this.#applyFilter(),
    onkeydown: (event) => this.#leaveFilter(event),
  });
  /** @type {List<Row>} */
  list = new List({
    attributes: { class: "tree", role: "tree", "aria-label": "Agents" },
    key: (row) => row.key,
    height: (row) => HEIGHTS[row.kind],
    skips: (row) => row.kind === "heading",
    draw: (row) => this.#draw(row),
    clicked: (row, { target }) => {
      if (row.children && /** @type {Element} */ (target).closest(".twisty")) this.#fold(row, !row.isOpen);
      else this.#open(row);
    },
    pressed: (row, { key }) => this.#press(row, key),
  });
  #empty = el("p", "tree-empty");
  node = el("div", "tree-view", this.filter, this.#empty, this.list.node);
  #roster;
  #outline;
  #go;
  #chosen = "";

  /**
   * @param {Roster} roster
   * @param {Outline} outline
   * @param {(link: string) => void} go
   */
  constructor(roster, outline, go) {
    this.#roster = roster;
    this.#outline = outline;
    this.#go = go;
  }

  /** @param {string} chosen The link of what is on show. */
  update(chosen = this.#chosen) {
    this.#chosen = chosen;
    const rows = this.#outline.rows(this.#roster);
    this.list.setItems(rows);
    const nothing = this.#outline.filter ? "Nothing matches." : "No sessions yet.";
    show(this.#empty, this.#roster.isLoaded && !rows.length && nothing);
    const agents = Array.from(this.#roster.agents.values(), (it) => it.agent);
    const busy = agents.filter((it) => it.activity !== "idle").length;
    const asking = agents.filter((it) => it.asking).length;
    show(this.summary, dotted(`${count(busy, "agent")} at work`, asking > 0 && `${asking} asking`));
  }

  /**
   * @param {Row} row
   * @returns {[Attributes, ...Child[]]}
   */
  #draw({ kind, title, detail, state, cost, depth, isOpen, link }) {
    if (kind === "heading") return [{ class: "tree-heading", role: "presentation" }, title];
    const attributes = {
      class: `tree-row ${kind}`,
      role: "treeitem",
      "aria-level": depth + 1,
      "aria-expanded": isOpen,
      "aria-selected": link === this.#chosen,
    };
    return [
      attributes,
      styled(el("span", "guides"), { "--depth": depth }),
      el("span", "twisty", isOpen !== undefined && icon("chevron")),
      state && mark(state),
      el("span", "words", el("span", { class: "title", title }, title), el("span", "detail", detail)),
      el("span", "cost", cost ? dollars(cost) : ""),
    ];
  }

  /**
   * @param {Row} row
   * @param {string} key
   */
  #press(row, key) {
    const { items } = this.list;
    const index = items.indexOf(row);
    if (key === "Enter" || key === " ") this.#open(row);
    else if (key === "ArrowRight" && row.isOpen === false) this.#fold(row, true);
    else if (key === "ArrowRight" && row.isOpen) this.list.moveTo(index + 1);
    else if (key === "ArrowLeft" && row.isOpen) this.#fold(row, false);
    else if (key === "ArrowLeft" && row.depth)
      this.list.moveTo(items.findLastIndex((it, at) => at < index && it.depth < row.depth));
    else return false;
    return true;
  }

  /** @param {Row} row */
  #open(row) {
    if (row.kind === "more") this.#roster.listMore();
    else if (row.link) this.#go(row.link);
  }

  /**
   * @param {Row} row
   * @param {boolean} isOpen
   */
  #fold(row, isOpen) {
    this.#outline.folds.set(row.key, isOpen);
    this.update();
    if (isOpen) this.#roster.refresh();
  }

  #applyFilter() {
    const wasEmpty = !this.#outline.filter;
    this.#outline.filter = this.filter.value.trim();
    this.update();
    if (wasEmpty) this.#roster.refresh();
  }

  /** @param {KeyboardEvent} event */
  #leaveFilter(event) {
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    this.list.node.focus();
    this.list.moveTo(0);
  }
}
