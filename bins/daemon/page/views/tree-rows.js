// Flattens the sessions and fleets into the sidebar's rows, without what is collapsed or filtered out.

/** @import { Agent, Summary } from "#protocol" */
/** @import { AgentDirectory } from "../daemon/agent-directory.js" */
/** @import { DisplayStatus, Fleet, Task } from "../model/status.js" */
import {
  agentStatus,
  fleetStatus,
  outcomeStatus,
  taskCount,
  taskStatus,
  taskSummary,
} from "../model/status.js";
import { baseName, firstLine, formatTimeAgo, joinWithDots } from "../util/format.js";
import { fleetLink, sessionLink } from "../util/route.js";

/** A larger fleet starts collapsed, so that it does not push the later rows out of sight. */
const MAX_EXPANDED_TASKS = 12;

/**
 * @typedef {object} TreeNode
 * @property {string} key
 * @property {"heading" | "top" | "inner" | "more"} kind
 * @property {string} title
 * @property {string} [detail]
 * @property {string} [link]
 * @property {DisplayStatus} [status]
 * @property {number | null} [cost]
 * @property {TreeNode[]} [children]
 * @property {boolean} [startsExpanded] True unless set.
 */

/** @typedef {TreeNode & {depth: number, isExpanded?: boolean}} TreeRow A leaf has no `isExpanded`. */

export class TreeRows {
  filter = "";
  /** @type {Map<string, boolean>} The nodes that the user has expanded or collapsed, by key. */
  expandedByUser = new Map();

  /** @param {Fleet} fleet */
  showsTasks(fleet) {
    return this.filter !== "" || (this.expandedByUser.get(fleetLink(fleet.id)) ?? startsExpanded(fleet));
  }

  /** @param {AgentDirectory} directory */
  build({ sessions, fleets, agents, storedSessions, hasMore }) {
    const summaries = new Map(storedSessions.map((summary) => [summary.session_id, summary]));
    const sessionNodes = sessions.map((agent) => sessionNode(agent, summaries.get(agent.session_id)));
    const earlierNodes = storedSessions
      .filter((summary) => !agents.has(summary.session_id))
      .map(storedSessionNode);
    if (hasMore) earlierNodes.push({ key: "more", kind: "more", title: "List older ones" });

    return [
      ...this.#buildSection("Sessions", sessionNodes),
      ...this.#buildSection("Fleets", fleets.map(fleetNode)),
      ...this.#buildSection("Earlier", earlierNodes),
    ];
  }

  /**
   * @param {string} title
   * @param {TreeNode[]} nodes
   * @returns {TreeRow[]}
   */
  #buildSection(title, nodes) {
    const filterWords = this.filter.toLowerCase().split(/\s+/).filter(Boolean);
    const rows = nodes.flatMap((node) => this.#flatten(node, 0, filterWords));
    if (rows.length === 0) return [];
    return [{ key: title, kind: "heading", title, depth: 0 }, ...rows];
  }

  /**
   * A filter expands every node, and keeps the nodes that match with their ancestors.
   * @param {TreeNode} node
   * @param {number} depth
   * @param {string[]} filterWords
   * @returns {TreeRow[]}
   */
  #flatten(node, depth, filterWords) {
    const { children, key } = node;
    const isFiltering = filterWords.length > 0;
    const isExpanded =
      children && (isFiltering || (this.expandedByUser.get(key) ?? node.startsExpanded ?? true));
    const childRows =
      children && isExpanded ? children.flatMap((child) => this.#flatten(child, depth + 1, filterWords)) : [];
    if (isFiltering && childRows.length === 0 && !matchesFilter(node, filterWords)) return [];
    return [{ ...node, depth, isExpanded }, ...childRows];
  }
}

/**
 * @param {TreeNode} node
 * @param {string[]} filterWords
 */
function matchesFilter({ kind, title, detail, status, link }, filterWords) {
  if (kind === "more") return true;

  const id = link?.split("/")[2];
  const text = [title, detail, status?.label, id].join(" ").toLowerCase();
  return filterWords.every((word) => text.includes(word));
}

/** @param {Fleet} fleet */
function startsExpanded(fleet) {
  return fleet.isRunning && taskCount(fleet.progress) <= MAX_EXPANDED_TASKS;
}

/** @param {Agent | undefined} agent */
function subAgentNodes(agent) {
  return agent?.children.length ? agent.children.map(agentNode) : undefined;
}

/**
 * @param {Agent} agent
 * @returns {TreeNode}
 */
function agentNode(agent) {
  const link = sessionLink(agent.session_id);
  return {
    key: link,
    kind: "inner",
    title: agent.title || agent.name || agent.session_id,
    detail: agent.doing,
    link,
    status: agentStatus(agent),
    cost: agent.tally.cost_usd,
    children: subAgentNodes(agent),
  };
}

/**
 * @param {Agent} agent
 * @param {Summary | undefined} summary
 * @returns {TreeNode}
 */
function sessionNode(agent, summary) {
  const isIdle = agent.activity === "idle";
  const status = isIdle && summary?.outcome ? outcomeStatus(summary.outcome) : agentStatus(agent);
  return {
    ...agentNode(agent),
    kind: "top",
    title: agent.title || summary?.title || "New session",
    detail: joinWithDots(status.label, isIdle ? baseName(summary?.cwd ?? "") : agent.doing),
    status,
  };
}

/**
 * @param {Summary} summary
 * @returns {TreeNode}
 */
function storedSessionNode({ session_id, title, cwd, updated, outcome, total }) {
  const link = sessionLink(session_id);
  return {
    key: link,
    kind: "top",
    title: title || "Empty session",
    detail: joinWithDots(formatTimeAgo(updated), baseName(cwd ?? "")),
    link,
    status: outcomeStatus(outcome),
    cost: total?.cost_usd,
  };
}

/**
 * @param {Fleet} fleet
 * @returns {TreeNode}
 */
function fleetNode(fleet) {
  const { done, running, failed, tally } = fleet.progress;
  const link = fleetLink(fleet.id);
  return {
    key: link,
    kind: "top",
    title: fleet.id,
    detail: joinWithDots(
      `${done} of ${taskCount(fleet.progress)} done`,
      running > 0 && `${running} running`,
      failed > 0 && `${failed} failed`,
    ),
    link,
    status: fleetStatus(fleet),
    cost: tally.cost_usd,
    children: fleet.tasks.map((task) => taskNode(link, task)),
    startsExpanded: startsExpanded(fleet),
  };
}

/**
 * @param {string} fleetKey
 * @param {Task} task
 * @returns {TreeNode}
 */
function taskNode(fleetKey, task) {
  const { name, agent, report } = task;
  const sessionId = agent?.session_id ?? report?.session_id;
  return {
    key: `${fleetKey}/${name}`,
    kind: "inner",
    title: name,
    detail: firstLine(taskSummary(task), 80),
    link: sessionId ? sessionLink(sessionId) : undefined,
    status: taskStatus(task),
    cost: (agent ?? report)?.tally.cost_usd,
    children: subAgentNodes(agent),
  };
}
