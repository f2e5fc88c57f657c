// The status of an agent, a task or a fleet, as the page displays it.

/** @import { Agent, CallStatus, FleetProgress, Outcome, TaskReport } from "#protocol" */

/**
 * @typedef {"thinking" | "working" | "waiting" | "asking" | "idle" | "done" | "stopped" | "failed"} StatusStyle
 * @typedef {{style: StatusStyle, label: string}} DisplayStatus
 */

/**
 * @typedef {object} Fleet
 * @property {string} id
 * @property {string} cwd
 * @property {FleetProgress} progress
 * @property {boolean} isRunning
 * @property {boolean} isInThisDaemon Whether this daemon runs the fleet.
 * @property {Task[]} tasks Only the running tasks, until a view needs them all.
 */

/** @typedef {{name: string, report?: TaskReport, agent?: Agent}} Task */

/** @type {Record<string, DisplayStatus>} By an agent's activity, a task's status or a run's outcome. */
const STATUSES = {
  idle: { style: "idle", label: "Idle" },
  queued: { style: "waiting", label: "Queued" },
  thinking: { style: "thinking", label: "Thinking" },
  outage: { style: "waiting", label: "Provider away" },
  backing_off: { style: "waiting", label: "Retrying" },
  working: { style: "working", label: "Working" },
  asleep: { style: "waiting", label: "Asleep" },
  asking: { style: "asking", label: "Needs you" },
  waiting: { style: "idle", label: "Waiting" },
  running: { style: "working", label: "Running" },
  done: { style: "done", label: "Done" },
  failed: { style: "failed", label: "Failed" },
  stopped: { style: "stopped", label: "Stopped" },
  interrupted: { style: "stopped", label: "Interrupted" },
  skipped: { style: "stopped", label: "Skipped" },
  unfinished: { style: "stopped", label: "Unfinished" },
};

/** @type {Record<string, string>} */
const CALL_STATUS_NAMES = {
  running: "working",
  waiting_for_user: "asking",
  succeeded: "done",
  cut_short: "stopped",
};

/**
 * @param {string} name
 * @returns {DisplayStatus}
 */
export function statusByName(name) {
  return STATUSES[name] ?? { style: "idle", label: name };
}

/** @param {Agent} agent */
export function agentStatus(agent) {
  return statusByName(agent.asking ? "asking" : agent.activity);
}

/** @param {Outcome | null} outcome */
export function outcomeStatus(outcome) {
  const isInterrupted = outcome?.status === "stopped" && outcome.reason === "interrupted";
  return statusByName(isInterrupted ? "interrupted" : (outcome?.status ?? "unfinished"));
}

/** @param {CallStatus} status */
export function callStatus(status) {
  return statusByName(CALL_STATUS_NAMES[status] ?? status);
}

/** @param {Task} task */
export function taskStatus({ agent, report }) {
  // A task's agent is idle while its work is verified.
  if (agent) return agent.activity === "idle" ? statusByName("running") : agentStatus(agent);
  return statusByName(report?.status ?? "waiting");
}

/**
 * Returns what a task is doing, or else its error or its answer.
 * @param {Task} task
 */
export function taskSummary({ agent, report }) {
  if (agent) return agent.doing || agent.title;
  if (report?.outcome && report.outcome.status !== "done") return report.outcome.message;
  return report?.answer ?? "";
}

/** @param {Fleet} fleet */
export function fleetStatus({ isRunning, progress }) {
  if (isRunning) return statusByName("running");
  if (progress.done === taskCount(progress)) return statusByName("done");
  return statusByName(progress.failed ? "failed" : "unfinished");
}

/** @param {FleetProgress} progress */
export function taskCount({ waiting, running, done, failed, skipped, unfinished }) {
  return waiting + running + done + failed + skipped + unfinished;
}
