// One fleet: its totals, a map of its tasks, and a list of them.

/** @import { FleetProgress } from "#protocol" */
/** @import { AgentDirectory } from "../daemon/agent-directory.js" */
/** @import { DaemonClient } from "../daemon/client.js" */
/** @import { Fleet, Task } from "../model/status.js" */
/** @import { RenderedRow } from "../ui/virtual-list.js" */
import { fleetStatus, taskCount, taskStatus, taskSummary } from "../model/status.js";
import { button, el, setAttributes, svg, updateChildren } from "../ui/dom.js";
import { VirtualList } from "../ui/virtual-list.js";
import { ErrorBanner, figure, icon, statusBadge, statusIcon, tableHead } from "../ui/widgets.js";
import {
  baseName,
  capitalize,
  firstLine,
  formatCacheShare,
  formatCount,
  formatDollars,
  formatDuration,
  formatNumber,
} from "../util/format.js";
import { sessionLink } from "../util/route.js";

const ROW_HEIGHT = 30;
const MAP_HEIGHT = 120;
const MIN_CELL_SIZE = 2;
const MAX_CELL_SIZE = 20;
const COLUMNS = ["", "Task", "State", "Latest", "Turns", "Time", "Cost"];
const FILTERS = /** @type {const} */ ([
  "all",
  "running",
  "waiting",
  "done",
  "failed",
  "skipped",
  "unfinished",
]);

/** @typedef {typeof FILTERS[number]} Filter */

export class FleetView {
  #heading = el("div", "heading");
  #facts = el("p", "facts");
  #figures = el("dl", "figures");
  #map = new TaskMap((index) => this.#selectTask(index));
  #filterButtons = FILTERS.map((filter) => button("chip", () => this.#setFilter(filter)));
  #errors = new ErrorBanner();
  #cancelButton = button("button", () => this.#request("fleet.cancel"), icon("stop"), "Cancel");
  #resumeButton = button("button", () => this.#request("fleet.resume"), "Resume");
  /** @type {VirtualList<Task>} */
  #list = new VirtualList({
    attributes: { class: "tasks", role: "listbox", "aria-label": "Tasks" },
    key: (task) => task.name,
    height: () => ROW_HEIGHT,
    renderRow: renderTaskRow,
    onOpen: openTask,
  });
  #client;
  #directory;
  #fleetId;
  /** @type {Filter} */
  #filter = "all";

  /**
   * @param {DaemonClient} client
   * @param {AgentDirectory} directory
   * @param {string} fleetId
   */
  constructor(client, directory, fleetId) {
    this.title = fleetId;
    this.#fleetId = fleetId;
    this.#client = client;
    this.#directory = directory;
    this.node = el(
      "div",
      "fleet",
      el("header", "view-head", el("div", "about", this.#heading, this.#facts), this.#figures),
      el("div", "map", this.#map.node),
      this.#errors.node,
      el("div", "toolbar", el("div", "chips", this.#filterButtons), this.#resumeButton, this.#cancelButton),
      tableHead("task", COLUMNS),
      this.#list.node,
    );
  }

  focus() {
    this.#list.node.focus();
  }

  update() {
    const fleet = this.#directory.fleets.find(({ id }) => id === this.#fleetId);
    updateChildren(this.#heading, el("h1", "", this.#fleetId), fleet && statusBadge(fleetStatus(fleet)));
    this.#cancelButton.hidden = !fleet?.isRunning;
    this.#resumeButton.hidden = !fleet || !canResume(fleet);
    if (!fleet) {
      for (const filterButton of this.#filterButtons) filterButton.hidden = true;
      updateChildren(this.#facts, this.#directory.isLoaded && "No fleet of this name is listed.");
      return;
    }

    this.#updateHeader(fleet);
    this.#updateFilterButtons(fleet.progress);
    this.#map.update(fleet.tasks);
    this.#list.setItems(fleet.tasks.filter((task) => matchesFilter(task, this.#filter)));
  }

  /** @param {Fleet} fleet */
  #updateHeader({ progress, cwd, isRunning, isInThisDaemon }) {
    updateChildren(
      this.#facts,
      el("span", "", `A fleet of ${formatCount(taskCount(progress), "task")}`),
      cwd && el("span", { title: cwd }, baseName(cwd)),
      isRunning && !isInThisDaemon && el("span", "", "run by another process"),
    );
    updateChildren(
      this.#figures,
      figure("Done", `${formatNumber(progress.done)} / ${formatNumber(taskCount(progress))}`),
      figure("Cached", formatCacheShare(progress.tally.usage)),
      figure("Cost", formatDollars(progress.tally.cost_usd)),
    );
  }

  /** @param {FleetProgress} progress */
  #updateFilterButtons(progress) {
    for (const [index, filter] of FILTERS.entries()) {
      const count = filter === "all" ? taskCount(progress) : progress[filter];
      const isSelected = filter === this.#filter;
      const filterButton = this.#filterButtons[index];
      setAttributes(filterButton, { hidden: count === 0 && !isSelected, "aria-pressed": isSelected });
      updateChildren(filterButton, capitalize(filter), el("b", "", formatNumber(count)));
    }
  }

  /** @param {number} index */
  #selectTask(index) {
    this.#setFilter("all");
    this.focus();
    this.#list.moveCursor(index);
  }

  /** @param {Filter} filter */
  #setFilter(filter) {
    this.#filter = filter;
    this.update();
  }

  /** @param {"fleet.cancel" | "fleet.resume"} method */
  async #request(method) {
    await this.#errors.attempt(() => this.#client.request(method, { fleet_id: this.#fleetId }));
    this.#directory.refresh();
  }
}

/** A grid with a coloured square for each task. */
class TaskMap {
  #cellSize = 1;
  #columnCount = 1;

  /** @param {(taskIndex: number) => void} onSelect */
  constructor(onSelect) {
    this.node = svg("svg", { class: "task-map", "aria-hidden": true });
    this.node.addEventListener("click", (event) => onSelect(this.#indexUnderPointer(event)));
  }

  /** @param {Task[]} tasks */
  update(tasks) {
    const width = this.node.clientWidth;
    if (width === 0) return;

    const sizeThatFits = Math.floor(Math.sqrt((width * MAP_HEIGHT) / tasks.length));
    this.#cellSize = Math.max(MIN_CELL_SIZE, Math.min(MAX_CELL_SIZE, sizeThatFits));
    this.#columnCount = Math.floor(width / this.#cellSize);
    setAttributes(this.node, { height: this.#cellSize * Math.ceil(tasks.length / this.#columnCount) });

    // The squares of each status share one path, so that a large fleet takes few elements.
    /** @type {Map<string, string>} */
    const pathsByStyle = new Map();
    for (const [index, task] of tasks.entries()) {
      const { style } = taskStatus(task);
      pathsByStyle.set(style, (pathsByStyle.get(style) ?? "") + this.#squarePath(index));
    }
    const paths = Array.from(pathsByStyle, ([style, path]) => svg("path", { class: style, d: path }));
    updateChildren(this.node, paths);
  }

  /** @param {number} index */
  #squarePath(index) {
    const x = this.#cellSize * (index % this.#columnCount);
    const y = this.#cellSize * Math.floor(index / this.#columnCount);
    const side = this.#cellSize - Math.floor(this.#cellSize / 5);
    return `M${x} ${y}h${side}v${side}h-${side}z`;
  }

  /** @param {MouseEvent} event */
  #indexUnderPointer({ clientX, clientY }) {
    const { left, top } = this.node.getBoundingClientRect();
    const row = Math.floor((clientY - top) / this.#cellSize);
    const column = Math.floor((clientX - left) / this.#cellSize);
    return row * this.#columnCount + column;
  }
}

/** @param {Fleet} fleet */
function canResume({ isRunning, progress }) {
  return !isRunning && progress.waiting + progress.unfinished + progress.running > 0;
}

/**
 * @param {Task} task
 * @param {Filter} filter
 */
function matchesFilter(task, filter) {
  return filter === "all" || (task.report?.status ?? "running") === filter;
}

/**
 * @param {Task} task
 * @param {boolean} isCursor
 * @returns {RenderedRow}
 */
function renderTaskRow(task, isCursor) {
  const { name, agent, report } = task;
  const status = taskStatus(task);
  const tally = agent?.tally ?? report?.tally;
  const durationMs = report && !agent ? 1000 * report.duration.secs + report.duration.nanos / 1e6 : 0;
  return {
    attributes: { class: "task", role: "option", "aria-selected": isCursor },
    children: [
      statusIcon(status),
      el("span", "name", name),
      el("span", "", status.label),
      el("span", "", firstLine(taskSummary(task))),
      el("span", "", tally?.turns ? String(tally.turns) : ""),
      el("span", "", durationMs ? formatDuration(durationMs) : ""),
      el("span", "", tally?.turns ? formatDollars(tally.cost_usd) : ""),
    ],
  };
}

/** @param {Task} task */
function openTask({ agent, report }) {
  const sessionId = agent?.session_id ?? report?.session_id;
  if (sessionId) location.hash = sessionLink(sessionId);
}
