// One fleet: its tasks in numbers, as a map, and one by one.

/** @import { Connection } from "../daemon/connection.js" */
/** @import { Roster, Task } from "../daemon/roster.js" */
/** @import { Attributes, Child } from "../ui/dom.js" */
import { fleetState, taskCount, taskNews, taskState } from "../model/states.js";
import { sessionLink } from "../route.js";
import { baseName, cacheShare, count, dollars, firstLine, span } from "../text/format.js";
import { button, el, setAttributes, show, svg } from "../ui/dom.js";
import { List } from "../ui/list.js";
import { badge, figure, icon, mark, Problem } from "../ui/parts.js";

const ROW = 30;
const MAP_HEIGHT = 120;
const LARGEST_CELL = 20;
const COLUMNS = ["", "Task", "State", "Latest", "Turns", "Time", "Cost"];
const STATUSES = /** @type {const} */ (["running", "waiting", "done", "failed", "skipped", "unfinished"]);

export class FleetView {
  #heading = el("div", "heading");
  #facts = el("p", "facts");
  #figures = el("dl", "figures");
  #map = svg("svg", { class: "task-map", "aria-hidden": true, onclick: (event) => this.#pick(event) });
  #filters = ["all", ...STATUSES].map((status) => button("chip", () => this.#filterBy(status)));
  #problem = new Problem();
  #cancel = button("button", () => this.#order("fleet.cancel"), icon("stop"), "Cancel");
  #resume = button("button", () => this.#order("fleet.resume"), "Resume");
  /** @type {List<Task>} */
  list = new List({
    attributes: { class: "tasks", role: "listbox", "aria-label": "Tasks" },
    key: (task) => task.name,
    height: () => ROW,
    draw: drawTask,
    clicked: openTask,
    pressed: (task, { key }) => key === "Enter" && (openTask(task), true),
  });
  #connection;
  #roster;
  #status = "all";
  #grid = { cell: 1, columns: 1 };

  /**
   * @param {Connection} connection
   * @param {Roster} roster
   * @param {string} id
   */
  constructor(connection, roster, id) {
    this.title = this.id = id;
    this.#connection = connection;
    this.#roster = roster;
    const header = el("header", "view-head", el("div", "about", this.#heading, this.#facts), this.#figures);
    const tools = el("div", "toolbar", el("div", "chips", this.#filters), this.#resume, this.#cancel);
    const head = el(
      "div",
      { class: "task table-head", "aria-hidden": true },
      COLUMNS.map((it) => el("span", "", it)),
    );
    this.node = el(
      "div",
      "fleet",
      header,
      el("div", "map", this.#map),
      this.#problem.node,
      tools,
      head,
      this.list.node,
    );
  }

  get #fleet() {
    return this.#roster.fleets.find((it) => it.id === this.id);
  }

  focus() {
    this.list.node.focus();
  }

  update() {
    const fleet = this.#fleet;
    show(this.#heading, el("h1", "", this.id), fleet && badge(fleetState(fleet)));
    this.#cancel.hidden = !fleet?.isRunning;
    this.#resume.hidden =
      !fleet ||
      fleet.isRunning ||
      !(fleet.progress.waiting + fleet.progress.unfinished + fleet.progress.running);
    if (!fleet) {
      for (const chip of this.#filters) chip.hidden = true;
      return show(this.#facts, this.#roster.isLoaded && "No fleet of this name is listed.");
    }
    const { progress, tasks, cwd, isRunning, isHere } = fleet;
    show(
      this.#facts,
      el("span", "", `A fleet of ${count(taskCount(progress), "task")}`),
      cwd && el("span", { title: cwd }, baseName(cwd)),
      isRunning && !isHere && el("span", "", "run by another process"),
    );
    const { usage, cost_usd } = progress.tally;
    show(
      this.#figures,
      figure("Done", [progress.done, taskCount(progress)].map((it) => it.toLocaleString("en")).join(" / ")),
      figure("Cached", cacheShare(usage)),
      figure("Cost", dollars(cost_usd)),
    );
    /** @type {[string, number][]} */
    const counts = [
      ["all", taskCount(progress)],
      ...STATUSES.map((it) => /** @type {[string, number]} */ ([it, progress[it]])),
    ];
    counts.forEach(([status, number], at) => {
      const isChosen = status === this.#status;
      const chip = setAttributes(this.#filters[at], {
        hidden: !number && !isChosen,
        "aria-pressed": isChosen,
      });
      show(chip, status[0].toUpperCase() + status.slice(1), el("b", "", number.toLocaleString("en")));
    });
    this.#drawMap(tasks);
    this.list.setItems(
      tasks.filter((it) => this.#status === "all" || (it.report?.status ?? "running") === this.#status),
    );
  }

  /**
   * A square for each task, in one path for each state.
   * @param {Task[]} tasks
   */
  #drawMap(tasks) {
    const width = this.#map.clientWidth;
    if (!width) return;
    const cell = Math.max(
      2,
      Math.min(LARGEST_CELL, Math.floor(Math.sqrt((width * MAP_HEIGHT) / tasks.length))),
    );
    const columns = Math.floor(width / cell);
    const side = cell - Math.floor(cell / 5);
    this.#grid = { cell, columns };
    /** @type {Map<string, string>} */
    const paths = new Map();
    tasks.forEach((task, index) => {
      const square = `M${cell * (index % columns)} ${cell * Math.floor(index / columns)}h${side}v${side}h-${side}z`;
      const { mark } = taskState(task);
      paths.set(mark, (paths.get(mark) ?? "") + square);
    });
    setAttributes(this.#map, { height: cell * Math.ceil(tasks.length / columns) });
    show(
      this.#map,
      Array.from(paths, ([mark, d]) => svg("path", { class: mark, d })),
    );
  }

  /** @param {MouseEvent} event */
  #pick({ clientX, clientY }) {
    const { left, top } = this.#map.getBoundingClientRect();
    const { cell, columns } = this.#grid;
    this.#filterBy("all");
    this.focus();
    this.list.moveTo(Math.floor((clientY - top) / cell) * columns + Math.floor((clientX - left) / cell));
  }

  /** @param {string} status */
  #filterBy(status) {
    this.#status = status;
    this.update();
  }

  /** @param {"fleet.cancel" | "fleet.resume"} method */
  async #order(method) {
    await this.#problem.attempt(() => this.#connection.request(method, { fleet_id: this.id }));
    this.#roster.refresh();
  }
}

/**
 * @param {Task} task
 * @param {boolean} isCursor
 * @returns {[Attributes, ...Child[]]}
 */
function drawTask(task, isCursor) {
  const { name, agent, report } = task;
  const state = taskState(task);
  const tally = agent?.tally ?? report?.tally;
  const ms = report && !agent ? 1000 * report.duration.secs + report.duration.nanos / 1e6 : 0;
  return [
    { class: "task", role: "option", "aria-selected": isCursor },
    mark(state),
    el("span", "name", name),
    el("span", "", state.word),
    el("span", "", firstLine(taskNews(task))),
    el("span", "", tally?.turns ? String(tally.turns) : ""),
    el("span", "", ms ? span(ms) : ""),
    el("span", "", tally?.turns ? dollars(tally.cost_usd) : ""),
  ];
}

/** @param {Task} task */
function openTask({ agent, report }) {
  const id = agent?.session_id ?? report?.session_id;
  if (id) location.hash = sessionLink(id);
}
