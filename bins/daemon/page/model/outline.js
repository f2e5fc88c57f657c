// The supervision tree as a list of rows, with what is folded or filtered left out.

/** @import { Agent, Summary } from "#protocol" */
/** @import { Fleet, Roster, Task } from "../daemon/roster.js" */
/** @import { State } from "./states.js" */
import { fleetLink, sessionLink } from "../route.js";
import { ago, baseName, dotted, firstLine } from "../text/format.js";
import { agentState, fleetState, outcomeState, taskCount, taskNews, taskState } from "./states.js";

/** A larger fleet starts folded, so that it does not bury what follows it. */
const SMALL_FLEET = 12;

/**
 * @typedef {object} Branch
 * @property {string} key
 * @property {"heading" | "top" | "inner" | "more"} kind
 * @property {string} title
 * @property {string} [detail]
 * @property {string} [link]
 * @property {State} [state]
 * @property {number | null} [cost]
 * @property {Branch[]} [children]
 * @property {boolean} [startsOpen]
 *
 * @typedef {Branch & {depth: number, isOpen: boolean | undefined}} Row
 */

export class Outline {
  filter = "";
  /** @type {Map<string, boolean>} What the user has opened or folded. */
  folds = new Map();

  /** @param {Fleet} fleet */
  showsTasks(fleet) {
    return this.filter !== "" || (this.folds.get(fleetLink(fleet.id)) ?? startsOpen(fleet));
  }

  /** @param {Roster} roster */
  rows(roster) {
    const summaries = new Map(roster.stored.map((it) => [it.session_id, it]));
    const earlier = roster.stored.filter((it) => !roster.agents.has(it.session_id));
    /** @type {Branch[]} */
    const more = roster.hasMore ? [{ key: "more", kind: "more", title: "List older ones" }] : [];
    return [
      ...this.#section(
        "Sessions",
        roster.sessions.map((it) => ofSession(it, summaries.get(it.session_id))),
      ),
      ...this.#section("Fleets", roster.fleets.map(ofFleet)),
      ...this.#section("Earlier", [...earlier.map(ofStored), ...more]),
    ];
  }

  /**
   * @param {string} title
   * @param {Branch[]} branches
   * @returns {Row[]}
   */
  #section(title, branches) {
    const words = this.filter.toLowerCase().split(/\s+/).filter(Boolean);
    const rows = branches.flatMap((it) => this.#flatten(it, 0, words));
    return rows.length ? [{ key: title, kind: "heading", title, depth: 0, isOpen: undefined }, ...rows] : [];
  }

  /**
   * @param {Branch} branch
   * @param {number} depth
   * @param {string[]} words
   * @returns {Row[]}
   */
  #flatten(branch, depth, words) {
    const { children, key } = branch;
    const isOpen = children && (words.length > 0 || (this.folds.get(key) ?? branch.startsOpen ?? true));
    const below = (isOpen && children?.flatMap((it) => this.#flatten(it, depth + 1, words))) || [];
    if (words.length && !below.length && branch.kind !== "more") {
      const text =
        `${branch.title} ${branch.detail} ${branch.state?.word} ${branch.link?.split("/")[2]}`.toLowerCase();
      if (!words.every((word) => text.includes(word))) return [];
    }
    return [{ ...branch, depth, isOpen }, ...below];
  }
}

/** @param {Fleet} fleet */
function startsOpen(fleet) {
  return fleet.isRunning && taskCount(fleet.progress) <= SMALL_FLEET;
}

/**
 * @param {Agent} agent
 * @returns {Branch}
 */
function ofAgent(agent) {
  const link = sessionLink(agent.session_id);
  return {
    key: link,
    kind: "inner",
    title: agent.title || agent.name || agent.session_id,
    detail: agent.doing,
    link,
    state: agentState(agent),
    cost: agent.tally.cost_usd,
    children: agent.children.length ? agent.children.map(ofAgent) : undefined,
  };
}

/**
 * @param {Agent} agent
 * @param {Summary | undefined} summary
 * @returns {Branch}
 */
function ofSession(agent, summary) {
  const state =
    agent.activity === "idle" && summary?.outcome ? outcomeState(summary.outcome) : agentState(agent);
  const detail = dotted(state.word, agent.activity === "idle" ? baseName(summary?.cwd ?? "") : agent.doing);
  return {
    ...ofAgent(agent),
    kind: "top",
    title: agent.title || summary?.title || "New session",
    state,
    detail,
  };
}

/**
 * @param {Summary} summary
 * @returns {Branch}
 */
function ofStored({ session_id, title, cwd, updated, outcome, total }) {
  const link = sessionLink(session_id);
  const detail = dotted(ago(updated), baseName(cwd ?? ""));
  const state = outcomeState(outcome);
  return {
    key: link,
    kind: "top",
    title: title || "Empty session",
    detail,
    link,
    state,
    cost: total?.cost_usd,
  };
}

/**
 * @param {Fleet} fleet
 * @returns {Branch}
 */
function ofFleet(fleet) {
  const { done, running, failed, tally } = fleet.progress;
  const link = fleetLink(fleet.id);
  return {
    key: link,
    kind: "top",
    title: fleet.id,
    detail: dotted(
      `${done} of ${taskCount(fleet.progress)} done`,
      running > 0 && `${running} running`,
      failed > 0 && `${failed} failed`,
    ),
    link,
    state: fleetState(fleet),
    cost: tally.cost_usd,
    children: fleet.tasks.map((task) => ofTask(link, task)),
    startsOpen: startsOpen(fleet),
  };
}

/**
 * @param {string} fleetKey
 * @param {Task} task
 * @returns {Branch}
 */
function ofTask(fleetKey, task) {
  const { name, agent, report } = task;
  const session = agent?.session_id ?? report?.session_id;
  return {
    key: `${fleetKey}/${name}`,
    kind: "inner",
    title: name,
    detail: firstLine(taskNews(task), 80),
    link: session ? sessionLink(session) : undefined,
    state: taskState(task),
    cost: (agent ?? report)?.tally.cost_usd,
    children: agent?.children.length ? agent.children.map(ofAgent) : undefined,
  };
}
