// Every session and fleet that the daemon knows of, kept fresh by asking.

/** @import { Agent, FleetProgress, TaskReport, Tree } from "#protocol" */
/** @import { Connection } from "./connection.js" */
import { messageOf } from "../text/format.js";
import { isFault } from "./connection.js";
import { Store } from "./store.js";

const VISIBLE_MS = 600;
/** A hidden page only counts what waits for the user, for its title. */
const HIDDEN_MS = 5000;
const STORE_WAIT_MS = 300;

/**
 * @typedef {object} Fleet
 * @property {string} id
 * @property {string} cwd
 * @property {FleetProgress} progress
 * @property {boolean} isRunning
 * @property {boolean} isHere Whether it is this daemon that runs it.
 * @property {Task[]} tasks Only those that run, unless the fleet is wanted.
 *
 * @typedef {{name: string, report?: TaskReport, agent?: Agent}} Task
 */

/** Fires `change` after each look. */
export class Roster extends EventTarget {
  /** @type {Agent[]} Those in memory, the newest first. */
  sessions = [];
  /** @type {Fleet[]} */
  fleets = [];
  /** @type {Map<string, {agent: Agent, top: Agent}>} Every agent in memory. */
  agents = new Map();
  /** @type {(fleet: Fleet) => boolean} Whether all of a fleet's tasks are on show. */
  wantsTasks = () => false;
  /** When the tree was asked for. */
  askedAt = 0;
  #problem = "";
  #store;
  #connection;
  /** @type {Tree} */
  #tree = { sessions: [], fleets: [] };
  /** @type {Map<string, {counts: string, tasks: TaskReport[]}>} */
  #reports = new Map();
  #timer = 0;
  #isLooking = false;
  #isWanted = false;

  /** @param {Connection} connection */
  constructor(connection) {
    super();
    this.#connection = connection;
    this.#store = new Store(connection);
    connection.addEventListener("change", () => this.refresh());
    document.addEventListener("visibilitychange", () => this.refresh());
  }

  get stored() {
    return this.#store.sessions;
  }

  get hasMore() {
    return this.#store.hasMore;
  }

  get isLoaded() {
    return this.askedAt > 0 && this.#store.isLoaded;
  }

  get problem() {
    return this.#problem || this.#store.problem;
  }

  listMore() {
    this.#store.widen();
    this.refresh();
  }

  /** Looks now, at what is stored too. */
  refresh() {
    this.#store.expire();
    this.#poll();
  }

  async #poll() {
    clearTimeout(this.#timer);
    this.#isWanted = this.#isLooking;
    if (this.#isLooking || this.#connection.state !== "open") return;
    this.#isLooking = true;
    const began = Date.now();
    try {
      await this.#look();
      this.#problem = "";
    } catch (error) {
      if (!isFault(error, "disconnected")) this.#problem = messageOf(error);
    }
    this.#isLooking = false;
    this.dispatchEvent(new Event("change"));
    // A daemon that is slow to answer is asked less often.
    const pause = Math.max(document.hidden ? HIDDEN_MS : VISIBLE_MS, Date.now() - began);
    this.#timer = setTimeout(() => this.#poll(), this.#isWanted ? 0 : pause);
  }

  async #look() {
    const askedAt = Date.now();
    const tree = await this.#connection.request("daemon.inspect", {});
    const sessions = tree.sessions.map((it) => [it.session_id, it.activity === "idle" && it.last_active]);
    const outline = [...sessions, ...tree.fleets.map((it) => it.fleet_id)].join();
    // What has left memory should be listed in the same look, or its row would blink. But a large
    // store must not hold up the tree.
    await Promise.race([
      this.#store.freshen(outline),
      new Promise((done) => setTimeout(done, STORE_WAIT_MS)),
    ]);
    this.#tree = tree;
    this.askedAt = askedAt;
    this.#gather();
    const read = await Promise.all(this.fleets.filter(this.wantsTasks).map((it) => this.#readTasks(it)));
    if (read.includes(true)) this.#gather();
  }

  /**
   * Reads a fleet's journal only when a task has begun or ended.
   * @param {Fleet} fleet
   */
  async #readTasks({ id, progress, isRunning }) {
    const counts = JSON.stringify({ ...progress, tally: null, isRunning });
    if (this.#reports.get(id)?.counts === counts) return false;
    const { tasks } = await this.#connection.request("fleet.status", { fleet_id: id });
    this.#reports.set(id, { counts, tasks });
    return true;
  }

  #gather() {
    const { sessions, fleets } = this.#tree;
    this.sessions = sessions.toReversed();
    this.agents = new Map();
    /** @type {(agent: Agent, top: Agent) => void} */
    const index = (agent, top) => {
      this.agents.set(agent.session_id, { agent, top });
      for (const child of agent.children) index(child, top);
    };
    for (const top of [...sessions, ...fleets.flatMap((it) => it.agents)]) index(top, top);

    const here = fleets.map(({ fleet_id: id, progress, agents }) => {
      const cwd = this.#store.fleets.find((it) => it.fleet_id === id)?.cwd ?? "";
      return { id, cwd, progress, isRunning: true, isHere: true, tasks: this.#tasksOf(id, agents) };
    });
    const others = this.#store.fleets
      .filter(({ fleet_id }) => !here.some((it) => it.id === fleet_id))
      .map(({ fleet_id: id, cwd, progress, is_running: isRunning }) => {
        return { id, cwd, progress, isRunning, isHere: false, tasks: this.#tasksOf(id, []) };
      });
    this.fleets = [...here, ...others];
  }

  /**
   * @param {string} fleet
   * @param {Agent[]} agents
   * @returns {Task[]}
   */
  #tasksOf(fleet, agents) {
    const running = new Map(agents.map((agent) => [agent.name ?? agent.session_id, agent]));
    const reports = this.#reports.get(fleet)?.tasks;
    if (!reports) return Array.from(running, ([name, agent]) => ({ name, agent }));
    return reports.map((report) => ({ name: report.task, report, agent: running.get(report.task) }));
  }
}
