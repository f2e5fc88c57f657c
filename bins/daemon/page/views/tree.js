// The tree of sessions, sub-agents and fleets in the sidebar.

/** @import { AgentDirectory } from "../daemon/agent-directory.js" */
/** @import { Fleet } from "../model/status.js" */
/** @import { RenderedRow } from "../ui/virtual-list.js" */
/** @import { TreeRow } from "./tree-rows.js" */
import { closestToTarget, el, setStyles, updateChildren } from "../ui/dom.js";
import { VirtualList } from "../ui/virtual-list.js";
import { icon, statusIcon } from "../ui/widgets.js";
import { formatCount, formatDollars, joinWithDots } from "../util/format.js";
import { TreeRows } from "./tree-rows.js";

const ROW_HEIGHTS = { heading: 34, top: 46, inner: 26, more: 34 };

export class TreeView {
  summary = el("span", "tree-summary");
  filterField = el("input", {
    type: "search",
    class: "filter",
    placeholder: "Filter",
    "aria-label": "Filter agents",
    oninput: () => this.#applyFilter(),
    onkeydown: (event) => this.#handleFilterKey(event),
  });
  /** @type {VirtualList<TreeRow>} */
  list = new VirtualList({
    attributes: { class: "tree", role: "tree", "aria-label": "Agents" },
    key: (row) => row.key,
    height: (row) => ROW_HEIGHTS[row.kind],
    isSkipped: (row) => row.kind === "heading",
    renderRow: (row) => this.#renderRow(row),
    onClick: (row, event) => this.#handleClick(row, event),
    onKey: (row, { key }) => this.#handleKey(row, key),
  });
  #emptyMessage = el("p", "tree-empty");
  node = el("div", "tree-view", this.filterField, this.#emptyMessage, this.list.node);
  #rows = new TreeRows();
  #directory;
  #navigate;
  #selectedLink = "";

  /**
   * @param {AgentDirectory} directory
   * @param {(link: string) => void} navigate
   */
  constructor(directory, navigate) {
    this.#directory = directory;
    this.#navigate = navigate;
  }

  /** @param {Fleet} fleet */
  showsTasks(fleet) {
    return this.#rows.showsTasks(fleet);
  }

  moveCursorToSelection() {
    const index = this.list.items.findIndex((row) => row.link === this.#selectedLink);
    if (index >= 0) this.list.moveCursor(index);
  }

  /** @param {string} selectedLink The link to the current view. */
  update(selectedLink = this.#selectedLink) {
    this.#selectedLink = selectedLink;
    const rows = this.#rows.build(this.#directory);
    this.list.setItems(rows);

    const isEmpty = this.#directory.isLoaded && rows.length === 0;
    updateChildren(
      this.#emptyMessage,
      isEmpty && (this.#rows.filter ? "Nothing matches." : "No sessions yet."),
    );
    this.#updateSummary();
  }

  #updateSummary() {
    let busyCount = 0;
    let askingCount = 0;
    for (const { agent } of this.#directory.agents.values()) {
      if (agent.activity !== "idle") busyCount++;
      if (agent.asking) askingCount++;
    }
    const text = joinWithDots(
      `${formatCount(busyCount, "agent")} at work`,
      askingCount > 0 && `${askingCount} asking`,
    );
    updateChildren(this.summary, text);
  }

  /**
   * @param {TreeRow} row
   * @returns {RenderedRow}
   */
  #renderRow({ kind, title, detail, status, cost, depth, isExpanded, link }) {
    if (kind === "heading") {
      return { attributes: { class: "tree-heading", role: "presentation" }, children: [title] };
    }
    return {
      attributes: {
        class: `tree-row ${kind}`,
        role: "treeitem",
        "aria-level": depth + 1,
        "aria-expanded": isExpanded,
        "aria-selected": link === this.#selectedLink,
      },
      children: [
        setStyles(el("span", "guides"), { "--depth": depth }),
        el("span", "expander", isExpanded !== undefined && icon("chevron")),
        status && statusIcon(status),
        el("span", "labels", el("span", { class: "title", title }, title), el("span", "detail", detail)),
        el("span", "cost", cost ? formatDollars(cost) : ""),
      ],
    };
  }

  /**
   * @param {TreeRow} row
   * @param {MouseEvent} event
   */
  #handleClick(row, event) {
    if (row.children && closestToTarget(event, ".expander")) this.#setExpanded(row, !row.isExpanded);
    else this.#open(row);
  }

  /**
   * @param {TreeRow} row
   * @param {string} key
   */
  #handleKey(row, key) {
    const index = this.list.items.indexOf(row);
    if (key === "Enter" || key === " ") this.#open(row);
    else if (key === "ArrowRight" && row.isExpanded === false) this.#setExpanded(row, true);
    else if (key === "ArrowRight" && row.isExpanded) this.list.moveCursor(index + 1);
    else if (key === "ArrowLeft" && row.isExpanded) this.#setExpanded(row, false);
    else if (key === "ArrowLeft" && row.depth > 0) this.#moveCursorToParent(index);
    else return false;
    return true;
  }

  /** @param {number} index */
  #moveCursorToParent(index) {
    const { items } = this.list;
    const parentIndex = items.slice(0, index).findLastIndex((row) => row.depth < items[index].depth);
    this.list.moveCursor(parentIndex);
  }

  /** @param {TreeRow} row */
  #open(row) {
    if (row.kind === "more") this.#directory.loadMore();
    else if (row.link) this.#navigate(row.link);
  }

  /**
   * @param {TreeRow} row
   * @param {boolean} isExpanded
   */
  #setExpanded(row, isExpanded) {
    this.#rows.expandedByUser.set(row.key, isExpanded);
    this.update();
    if (isExpanded) this.#directory.refresh();
  }

  #applyFilter() {
    const wasEmpty = !this.#rows.filter;
    this.#rows.filter = this.filterField.value.trim();
    this.update();
    // A filter searches all tasks of every fleet, and some may not be loaded yet.
    if (wasEmpty) this.#directory.refresh();
  }

  /** @param {KeyboardEvent} event */
  #handleFilterKey(event) {
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    this.list.node.focus();
    this.list.moveCursor(0);
  }
}
