// Every session and fleet that the daemon knows of, kept up to date by polling.

/** @import { Agent, TaskReport, DaemonTree } from "#protocol" */
/** @import { Fleet, Task } from "../model/status.js" */
/** @import { DaemonClient } from "./client.js" */
import { errorMessage, hasKind } from "/sdk/error.js";
import { StoredListing } from "./stored-listing.js";

const VISIBLE_POLL_MS = 600;
/** A hidden page polls only to count, in its title, what waits for the user. */
const HIDDEN_POLL_MS = 5000;
const MAX_LISTING_WAIT_MS = 300;

/** Fires `change` after each poll. */
export class AgentDirectory extends EventTarget {
  /** @type {Agent[]} The top sessions in the daemon's memory, newest first. */
  sessions = [];
  /** @type {Fleet[]} */
  fleets = [];
  /** @type {Map<string, {agent: Agent, top: Agent}>} Every agent in memory with its top session, by id. */
  agents = new Map();
  /** @type {(fleet: Fleet) => boolean} Whether a view shows all of a fleet's tasks. */
  needsAllTasks = () => false;
  /** When the current tree was requested. */
  polledAt = 0;
  #error = "";
  #listing;
  #client;
  /** @type {DaemonTree} */
  #tree = { sessions: [], fleets: [] };
  /** @type {Map<string, {fingerprint: string, reports: TaskReport[]}>} By fleet id. */
  #taskReports = new Map();
  #timer = 0;
  #isPolling = false;
  #isPollRequested = false;

  /** @param {DaemonClient} client */
  constructor(client) {
    super();
    this.#client = client;
    this.#listing = new StoredListing(client);
    client.addEventListener("change", () => this.refresh());
    document.addEventListener("visibilitychange", () => this.refresh());
  }

  get storedSessions() {
    return this.#listing.sessions;
  }

  get hasMore() {
    return this.#listing.hasMore;
  }

  get isLoaded() {
    return this.polledAt > 0 && this.#listing.isLoaded;
  }

  get error() {
    return this.#error || this.#listing.error;
  }

  /** Lists another page of older sessions and fleets. */
  loadMore() {
    this.#listing.addPage();
    this.refresh();
  }

  /** Polls at once, and reloads the stored sessions and fleets too. */
  refresh() {
    this.#listing.invalidate();
    this.#poll();
  }

  async #poll() {
    clearTimeout(this.#timer);
    this.#isPollRequested = this.#isPolling;
    if (this.#isPolling || this.#client.state !== "open") return;

    this.#isPolling = true;
    const startedAt = Date.now();
    try {
      await this.#load();
      this.#error = "";
    } catch (error) {
      if (!hasKind(error, "disconnected")) this.#error = errorMessage(error);
    }
    this.#isPolling = false;
    this.dispatchEvent(new Event("change"));

    // A daemon that is slow to answer is polled less often.
    const delayMs = Math.max(document.hidden ? HIDDEN_POLL_MS : VISIBLE_POLL_MS, Date.now() - startedAt);
    this.#timer = setTimeout(() => this.#poll(), this.#isPollRequested ? 0 : delayMs);
  }

  async #load() {
    const polledAt = Date.now();
    const tree = await this.#client.request("daemon.inspect", {});

    // A session that has left memory must be listed in the same poll, or its row would flicker.
    // The wait is limited, so that a large store does not hold up the tree.
    const timeout = new Promise((resolve) => setTimeout(resolve, MAX_LISTING_WAIT_MS));
    await Promise.race([this.#listing.reloadIfStale(treeFingerprint(tree)), timeout]);
    this.#tree = tree;
    this.polledAt = polledAt;
    this.#indexAgents();
    this.#rebuildFleets();

    const shownFleets = this.fleets.filter(this.needsAllTasks);
    const wereLoaded = await Promise.all(shownFleets.map((fleet) => this.#loadTaskReports(fleet)));
    if (wereLoaded.includes(true)) this.#rebuildFleets();
  }

  /**
   * Reads a fleet's journal only if a task has started or ended. Returns whether it did.
   * @param {Fleet} fleet
   */
  async #loadTaskReports({ id, progress, isRunning }) {
    const fingerprint = JSON.stringify({ ...progress, tally: null, isRunning });
    if (this.#taskReports.get(id)?.fingerprint === fingerprint) return false;

    const { tasks } = await this.#client.request("fleet.status", { fleet_id: id });
    this.#taskReports.set(id, { fingerprint, reports: tasks });
    return true;
  }

  #indexAgents() {
    const { sessions, fleets } = this.#tree;
    this.sessions = sessions.toReversed();
    this.agents = new Map();
    for (const top of [...sessions, ...fleets.flatMap((fleet) => fleet.agents)]) this.#indexSubtree(top, top);
  }

  /**
   * @param {Agent} agent
   * @param {Agent} top
   */
  #indexSubtree(agent, top) {
    this.agents.set(agent.session_id, { agent, top });
    for (const child of agent.children) this.#indexSubtree(child, top);
  }

  /** Lists the fleets that this daemon runs, and then the other stored fleets. */
  #rebuildFleets() {
    const storedFleets = new Map(this.#listing.fleets.map((fleet) => [fleet.fleet_id, fleet]));
    this.fleets = [];
    for (const { fleet_id: id, progress, agents } of this.#tree.fleets) {
      const cwd = storedFleets.get(id)?.cwd ?? "";
      storedFleets.delete(id);
      const tasks = this.#listTasks(id, agents);
      this.fleets.push({ id, cwd, progress, isRunning: true, isInThisDaemon: true, tasks });
    }
    for (const [id, { cwd, progress, is_running: isRunning }] of storedFleets) {
      const tasks = this.#listTasks(id, []);
      this.fleets.push({ id, cwd, progress, isRunning, isInThisDaemon: false, tasks });
    }
  }

  /**
   * @param {string} fleetId
   * @param {Agent[]} agents
   * @returns {Task[]}
   */
  #listTasks(fleetId, agents) {
    const agentsByTask = new Map(agents.map((agent) => [agent.name ?? agent.session_id, agent]));
    const reports = this.#taskReports.get(fleetId)?.reports;
    if (!reports) return Array.from(agentsByTask, ([name, agent]) => ({ name, agent }));
    return reports.map((report) => ({ name: report.task, report, agent: agentsByTask.get(report.task) }));
  }
}

/**
 * Returns a text that changes when a session or a fleet enters or leaves memory, or a run starts or ends.
 * @param {DaemonTree} tree
 */
function treeFingerprint({ sessions, fleets }) {
  const sessionParts = sessions.map((agent) => [
    agent.session_id,
    agent.activity === "idle" && agent.last_active,
  ]);
  const fleetIds = fleets.map((fleet) => fleet.fleet_id);
  return [...sessionParts, ...fleetIds].join();
}
