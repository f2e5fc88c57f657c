// What the runtime does of its own accord, in the terminal UI's words.

/** @import { CacheCheck, JournalRecord, Note, Outcome } from "#protocol" */
import { firstLine, short, span } from "../text/format.js";

/** @typedef {{tone: "quiet" | "good" | "warn" | "bad", text: string}} Notice */

/** @type {(tone: Notice["tone"]) => (text: string) => Notice} */
const inTone = (tone) => (text) => ({ tone, text });
const [remark, warning, failure] = [inTone("quiet"), inTone("warn"), inTone("bad")];

const PARTS = {
  model: "the model",
  tools: "the tools",
  system: "the system prompt",
  settings: "the request's settings",
  messages: "earlier messages",
};
const CAUSES = {
  setup: ", as was asked for",
  compaction: " in a compaction",
  stale_reasoning: ", since the provider rejected their reasoning",
  refusal: ", since a refused turn was left out",
};
const NO_CAUSE = ", though the session did not: its config, its files or Troupe itself did";

/**
 * @param {JournalRecord} record
 * @returns {Notice | null}
 */
export function noticeOf(record) {
  switch (record.type) {
    case "run_started":
      return record.recovered ? warning("Taking up the run where it was cut short") : null;
    case "restarted":
      return warning(`Restarting the turn loop: ${record.cause}`);
    case "compaction_asked":
      return record.alone ? null : remark("The history will be summarized before the next step");
    case "compacted":
      return warning(`Compacted about ${short(record.tokens_before)} tokens of history to a summary`);
    case "request_failed": {
      const { failure, retry_in_ms: wait } = record;
      return wait === null ? null : warning(`${failure.message}${wait ? `; retrying in ${span(wait)}` : ""}`);
    }
    case "response":
      return cacheNotice(record.cache);
    case "routed":
      return (record.reason === "task" ? remark : warning)(`${record.to}: ${record.message}`);
    case "warning":
      return warning(record.message);
    case "note":
      return noteNotice(record);
    case "hook": {
      // The rest show as a call's result, a nudge or the run's end.
      const isGate = ["UserPromptSubmit", "PreToolUse", "Stop", "SubagentStop"].includes(record.point);
      const isUnseen = record.outcome === "blocked" && !isGate && !record.stops_run;
      const message = record.outcome === "failed" || isUnseen ? record.message : undefined;
      const said = [message, record.notice].filter(Boolean).join(" ");
      if (!said) return null;
      return warning(`${record.point} hook \`${firstLine(record.command, 60)}\`: ${said}`);
    }
    case "input_rewritten":
      return remark("A hook has changed the call's input");
    case "job_started":
      return remark(`Job ${record.job} goes on in the background: ${record.label}`);
    case "job_ended":
      return (record.output.is_error ? failure : remark)(`Job ${record.job} ended: ${record.output.summary}`);
    case "autonomy_set":
      return remark(`The level is now ${record.auto}`);
    case "worktree_planned":
      return remark(`Working in a worktree, on the branch ${record.branch}`);
    case "forked":
      return remark(`From here on, a copy of ${record.from}`);
    case "rewound":
      return remark("Rewound to here");
    case "run_ended":
      return outcomeNotice(record.outcome);
    default:
      return null;
  }
}

/**
 * Why a request did not read from the cache what it might have.
 * @param {CacheCheck | null | undefined} check
 */
export function cacheNotice(check) {
  if (!check) return null;
  const lost = `The cache lost ${short(check.lost_tokens ?? 0)} tokens`;
  switch (check.status) {
    case "expired":
      return remark(
        `${lost}: the entry had expired after ${span(check.idle_ms)}; the request extended the last`,
      );
    case "missed":
      return remark(`${lost}: the provider missed it, though the request extended the last`);
    case "broke": {
      const changed = `${lost}: ${PARTS[check.part] ?? check.part} changed`;
      return check.cause ? remark(changed + (CAUSES[check.cause] ?? "")) : warning(changed + NO_CAUSE);
    }
    default:
      return null;
  }
}

/** @param {Outcome} outcome */
function outcomeNotice(outcome) {
  if (outcome.status === "failed") return failure(outcome.message);
  if (outcome.status !== "stopped") return null;
  return warning(outcome.reason === "interrupted" ? "Interrupted" : `Stopped: ${outcome.message}`);
}

/** @param {Note} note */
function noteNotice({ topic, cause, text }) {
  // The first sentence gives the cause; the rest is advice to the model.
  const [first] = text.split(". ", 1);
  if (topic === "nudge") return warning(`Nudged: ${first}`);
  if (topic === "jobs" && cause) return warning(`Woken: ${first}`);
  return topic === "attachment" ? remark(`You ${firstLine(text.replace(/^The user /, ""))}`) : null;
}
