// The session that the page shows: its status, and the actions that the user can take on it.

/** @import { Autonomy, Decision, Image, Status } from "#protocol" */
/** @import { Result } from "/sdk/connection.js" */
/** @import { KeyedPrompt } from "../model/draft.js" */
/** @import { AgentDirectory } from "./agent-directory.js" */
/** @import { DaemonClient } from "./client.js" */
import { hasKind } from "/sdk/error.js";
import { agentStatus, outcomeStatus, statusByName } from "../model/status.js";
import { SessionFollower } from "./session-follower.js";

/** The options that make a session ask the user for approvals and answers. */
export const INTERACTIVE_OPTIONS = { approvals: true, interactive: true };

export class SessionController {
  /** @type {Status | null} The answer to `session.status`, known only while the session is in memory. */
  details = null;
  /** @type {string[]} The warnings from opening the session. */
  warnings = [];
  /** @type {Autonomy | null} A level that the user has chosen, and that the session does not have yet. */
  #pendingLevel = null;
  /** @type {Set<() => void>} Called whenever the follower has changed. */
  #listeners = new Set();
  #client;
  #directory;
  #onChange;
  #storedFingerprint = "";
  #detailsFingerprint = "";
  #isJustOpened = false;

  /**
   * @param {DaemonClient} client
   * @param {AgentDirectory} directory
   * @param {string} id
   * @param {() => void} onChange
   */
  constructor(client, directory, id, onChange) {
    this.id = id;
    this.#client = client;
    this.#directory = directory;
    this.#onChange = onChange;
    this.follower = new SessionFollower(client, id, () => {
      for (const listener of this.#listeners) listener();
      this.#reloadDetailsIfStale();
      onChange();
    });
    this.state = this.follower.state;
    this.#storedFingerprint = this.#computeStoredFingerprint();
    this.follower.follow();
  }

  /** The session's entry in the daemon's tree, if the session is in memory. */
  get #agent() {
    return this.#directory.agents.get(this.id)?.agent;
  }

  get isRunning() {
    const { openRun, lastRecordAt } = this.state;
    const agent = this.#agent;
    if (!openRun) return false;
    if (!agent) return this.follower.isLive;
    if (agent.activity !== "idle") return true;

    // A crashed run has no end, and its session can be idle in memory. But the tree's "idle" can
    // be trusted only if the tree and the journal are both up to date.
    const isTreeBehind = this.#directory.polledAt <= lastRecordAt;
    const isJournalBehind = (agent.last_active ?? 0) > lastRecordAt;
    return isTreeBehind || isJournalBehind;
  }

  /** Whether the session is a sub-agent or a fleet's task. */
  get isDelegated() {
    return this.state.origin !== null;
  }

  /** Whether the last run crashed, failed or was stopped, and so can be continued. */
  get isUnfinished() {
    const { runs, openRun, outcome } = this.state;
    if (this.isRunning || runs.length === 0) return false;
    return openRun !== null || (outcome !== null && outcome.status !== "done");
  }

  get level() {
    return this.#knownLevel ?? "read-only";
  }

  get #knownLevel() {
    return this.#pendingLevel ?? this.details?.auto ?? this.state.level;
  }

  get status() {
    const { pendingAsks, outcome, runs, openRun } = this.state;
    const agent = this.#agent;
    if (this.isRunning) {
      if (pendingAsks.size > 0) return statusByName("asking");
      return statusByName(agent && agent.activity !== "idle" ? agent.activity : "working");
    }
    if (runs.length === 0 && agent) return agentStatus(agent);
    return outcome || openRun ? outcomeStatus(outcome) : statusByName("idle");
  }

  /** The top session above this one, if it has something for the user to answer. */
  get askingAncestor() {
    const top = this.#directory.agents.get(this.id)?.top;
    return top && top.session_id !== this.id && top.asking ? top : null;
  }

  /**
   * Notes that the start view has just opened the session, so that the first prompt need not.
   * @param {string[]} warnings
   */
  markJustOpened(warnings) {
    this.warnings = warnings;
    this.#isJustOpened = true;
    this.#directory.refresh();
  }

  /** Follows the session again if it has come into memory, or if its stored journal has grown. */
  followIfChanged() {
    const fingerprint = this.#computeStoredFingerprint();
    const isInMemory = this.#directory.agents.has(this.id);
    const hasGrown = fingerprint !== this.#storedFingerprint;
    if (!this.follower.isLive && (isInMemory || hasGrown)) this.follower.follow();
    this.#storedFingerprint = fingerprint;
  }

  /**
   * Steers the current run, or else starts a run. Resolves once the journal has the prompt.
   * @param {KeyedPrompt} prompt
   */
  async send(prompt) {
    const params = { session_id: this.id, prompt };
    if (this.isRunning || this.isDelegated) {
      try {
        await this.#client.request("session.steer", params);
        return;
      } catch (error) {
        if (this.isDelegated || !hasKind(error, "not_running", "not_open")) throw error;
      }
    }

    await this.#open();
    try {
      const run = this.#client.request("session.prompt", params);
      await this.#waitUntilRecorded(run, () => this.state.promptKeys.has(prompt.key));
    } catch (error) {
      if (!hasKind(error, "busy")) throw error;
      await this.#client.request("session.steer", params);
    }
  }

  /** Continues an unfinished run. */
  async finish() {
    const runCount = this.state.runs.length;
    await this.#open();
    const run = this.#client.request("session.finish", { session_id: this.id });
    await this.#waitUntilRecorded(run, () => this.state.runs.length > runCount);
  }

  interrupt() {
    return this.#client.request("session.interrupt", { session_id: this.id });
  }

  /**
   * @param {number} approval
   * @param {Decision} decision
   */
  approve(approval, decision) {
    return this.#client.request("session.approve", { session_id: this.id, approval, decision });
  }

  /**
   * @param {number} question
   * @param {string | null} answer
   */
  respond(question, answer) {
    return this.#client.request("session.respond", { session_id: this.id, question, answer });
  }

  /** @param {string} job */
  stopJob(job) {
    return this.#client.request("session.stop_job", { session_id: this.id, job });
  }

  /**
   * If the session is not in memory, the level takes effect when the session is next opened.
   * @param {Autonomy} level
   */
  async setLevel(level) {
    this.#pendingLevel = level;
    try {
      const allowedLevel = await this.#client.request("session.set_auto", {
        session_id: this.id,
        auto: level,
      });
      this.details = await this.#requestDetails();
      if (allowedLevel !== level) throw new Error(`The policy allows no more than ${allowedLevel}.`);
    } catch (error) {
      if (hasKind(error, "not_open")) return;
      this.#pendingLevel = null;
      throw error;
    } finally {
      this.#onChange();
    }
    if (this.#pendingLevel === level) this.#pendingLevel = null;
  }

  /** @param {string} digest */
  async readBlobText(digest) {
    const binary = atob(await this.#readBlobBase64(digest));
    return new TextDecoder().decode(Uint8Array.from(binary, (character) => character.charCodeAt(0)));
  }

  /** @param {Image} image */
  async readImageUrl(image) {
    return `data:${image.media_type};base64,${await this.#readBlobBase64(image.blob)}`;
  }

  /** @param {string} digest */
  #readBlobBase64(digest) {
    return this.#client.request("session.blob", { session_id: this.id, digest });
  }

  #requestDetails() {
    return this.#client.request("session.status", { session_id: this.id });
  }

  async #open() {
    if (this.#isJustOpened) {
      this.#isJustOpened = false;
      return;
    }

    const options = { resume: { id: this.id }, auto: this.#knownLevel, ...INTERACTIVE_OPTIONS };
    const opened = await this.#client.request("session.open", { options });
    if (opened.warnings.length > 0) this.warnings = opened.warnings;
    if (!this.follower.isLive) this.follower.follow();

    // A session that was already in memory keeps its own options.
    if (this.#pendingLevel && this.#pendingLevel !== opened.auto) await this.setLevel(this.#pendingLevel);
    this.#pendingLevel = null;
    this.#directory.refresh();
  }

  /**
   * Waits until the journal shows that a run has started, since its request is answered only at its end.
   * @param {Promise<Result<"session.prompt">>} run
   * @param {() => boolean} isRecorded
   */
  async #waitUntilRecorded(run, isRecorded) {
    /** @type {PromiseWithResolvers<null>} */
    const recorded = Promise.withResolvers();
    const listener = () => {
      if (isRecorded()) recorded.resolve(null);
    };
    this.#listeners.add(listener);
    try {
      const result = await Promise.race([recorded.promise, run]);
      if (!result || result.outcome.status === "done") return;

      // A hook may have refused the prompt before it was recorded. The run's last records will show.
      while (this.state.seq < result.seq && !isRecorded() && this.follower.isLive) await this.#nextChange();
      if (!isRecorded()) throw new Error(result.outcome.message);
    } finally {
      this.#listeners.delete(listener);
    }
  }

  /** @returns {Promise<void>} */
  #nextChange() {
    return new Promise((resolve) => {
      const listener = () => {
        this.#listeners.delete(listener);
        resolve();
      };
      this.#listeners.add(listener);
    });
  }

  async #reloadDetailsIfStale() {
    const { runs, level, requestLog } = this.state;
    const { isLive } = this.follower;
    const fingerprint = isLive ? `${runs.length} ${level} ${requestLog.model}` : "";
    if (fingerprint === this.#detailsFingerprint) return;
    this.#detailsFingerprint = fingerprint;

    // Without the details, the views fall back on what the journal says.
    const details = isLive ? await this.#requestDetails().catch(() => null) : null;
    if (fingerprint !== this.#detailsFingerprint) return;
    this.details = details;
    this.#onChange();
  }

  /** Returns a text that changes when the stored journal may have grown. */
  #computeStoredFingerprint() {
    const { origin } = this.state;
    const listedId = origin?.parent ?? this.id;
    const summary = this.#directory.storedSessions.find((session) => session.session_id === listedId);
    const fleet = this.#directory.fleets.find(({ id }) => id === origin?.fleet);
    return `${summary?.updated} ${fleet?.progress.tally.turns} ${fleet?.isRunning}`;
  }
}
