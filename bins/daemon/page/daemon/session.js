// The session on show: how it stands, and what the user can have it do.

/** @import { Autonomy, Decision, Image, Status } from "#protocol" */
/** @import { Connection } from "./connection.js" */
/** @import { Roster } from "./roster.js" */
import { agentState, outcomeState, stateNamed } from "../model/states.js";
import { isFault } from "./connection.js";
import { Follower } from "./follower.js";

/** What makes a session put its calls and questions to the user. */
export const ATTENDED = { approvals: true, interactive: true };

export class Session {
  /** @type {Status | null} Known only while it is in memory. */
  status = null;
  /** @type {string[]} What the user should know of its opening. */
  warnings = [];
  /** @type {Autonomy | null} A level that takes effect when it is opened. */
  #chosenAuto = null;
  /** @type {Set<() => void>} */
  #watchers = new Set();
  #connection;
  #roster;
  #changed;
  #stamp = "";
  #isJustOpened = false;
  #statusKey = "";

  /**
   * @param {Connection} connection
   * @param {Roster} roster
   * @param {string} id
   * @param {() => void} changed
   */
  constructor(connection, roster, id, changed) {
    this.id = id;
    this.#connection = connection;
    this.#roster = roster;
    this.#changed = changed;
    this.follower = new Follower(connection, id, () => {
      for (const watcher of this.#watchers) watcher();
      this.#readStatus();
      changed();
    });
    this.journal = this.follower.journal;
    this.#stamp = this.#storedStamp();
    this.follower.wake();
  }

  get isRunning() {
    const { run, at } = this.journal;
    const agent = this.#roster.agents.get(this.id)?.agent;
    if (!run || !agent) return run !== null && this.follower.isLive;
    // A run that a crash left without an end may be in memory, and not be taken up.
    return agent.activity !== "idle" || this.#roster.askedAt <= at || (agent.last_active ?? 0) > at;
  }

  /** Whether a parent or a fleet gives it its work. */
  get isAssigned() {
    return this.journal.origin !== null;
  }

  get isUnfinished() {
    const { runs, run, outcome } = this.journal;
    return (
      !this.isRunning && runs.length > 0 && (run !== null || (outcome !== null && outcome.status !== "done"))
    );
  }

  get auto() {
    return this.#chosenAuto ?? this.status?.auto ?? this.journal.auto ?? "read-only";
  }

  get state() {
    const { asks, outcome, runs, run } = this.journal;
    const agent = this.#roster.agents.get(this.id)?.agent;
    if (this.isRunning && asks.size) return stateNamed("asking");
    if (this.isRunning)
      return agent && agent.activity !== "idle" ? agentState({ ...agent, asking: 0 }) : stateNamed("working");
    if (!runs.length && agent) return agentState(agent);
    return outcome || run ? outcomeState(outcome) : stateNamed("idle");
  }

  /** The top session above it, if that has something for the user to answer. */
  get askingAncestor() {
    const top = this.#roster.agents.get(this.id)?.top;
    return top && top.session_id !== this.id && top.asking ? top : null;
  }

  /**
   * Says that the session has just been opened, so that its first prompt need not open it.
   * @param {string[]} warnings
   */
  adopt(warnings) {
    this.warnings = warnings;
    this.#isJustOpened = true;
    this.#roster.refresh();
  }

  /** Takes up the session again if it has come into memory, or its journal has grown. */
  check() {
    const stamp = this.#storedStamp();
    const isInMemory = this.#roster.agents.has(this.id);
    if (!this.follower.isLive && (isInMemory || stamp !== this.#stamp)) this.follower.wake();
    this.#stamp = stamp;
  }

  /**
   * Steers the run under way, or else begins one. It is over when the journal has the prompt.
   * @param {{text: string, key: string}} prompt
   */
  async send(prompt) {
    const params = { session_id: this.id, prompt };
    if (this.isRunning || this.isAssigned) {
      try {
        return void (await this.#connection.request("session.steer", params));
      } catch (error) {
        if (this.isAssigned || !isFault(error, "not_running", "not_open")) throw error;
      }
    }
    await this.#open();
    try {
      const run = this.#connection.request("session.prompt", params);
      await this.#untilRecorded(run, () => this.journal.keys.has(prompt.key));
    } catch (error) {
      if (!isFault(error, "busy")) throw error;
      await this.#connection.request("session.steer", params);
    }
  }

  async finish() {
    const runs = this.journal.runs.length;
    await this.#open();
    const run = this.#connection.request("session.finish", { session_id: this.id });
    await this.#untilRecorded(run, () => this.journal.runs.length > runs);
  }

  interrupt() {
    return this.#connection.request("session.interrupt", { session_id: this.id });
  }

  /**
   * @param {number} approval
   * @param {Decision} decision
   */
  approve(approval, decision) {
    return this.#connection.request("session.approve", { session_id: this.id, approval, decision });
  }

  /**
   * @param {number} question
   * @param {string | null} answer
   */
  respond(question, answer) {
    return this.#connection.request("session.respond", { session_id: this.id, question, answer });
  }

  /** @param {string} job */
  stopJob(job) {
    return this.#connection.request("session.stop_job", { session_id: this.id, job });
  }

  /** @param {Autonomy} auto */
  async setAuto(auto) {
    this.#chosenAuto = auto;
    try {
      const level = await this.#connection.request("session.set_auto", { session_id: this.id, auto });
      this.status = await this.#connection.request("session.status", { session_id: this.id });
      if (level !== auto) throw new Error(`The policy allows no more than ${level}.`);
    } catch (error) {
      if (isFault(error, "not_open")) return;
      this.#chosenAuto = null;
      throw error;
    } finally {
      this.#changed();
    }
    if (this.#chosenAuto === auto) this.#chosenAuto = null;
  }

  /** @param {string} digest */
  async blobText(digest) {
    const bytes = atob(await this.#connection.request("session.blob", { session_id: this.id, digest }));
    return new TextDecoder().decode(Uint8Array.from(bytes, (it) => it.charCodeAt(0)));
  }

  /** @param {Image} image */
  async imageAddress({ blob: digest, media_type }) {
    return `data:${media_type};base64,${await this.#connection.request("session.blob", { session_id: this.id, digest })}`;
  }

  async #open() {
    if (this.#isJustOpened) return void (this.#isJustOpened = false);
    const options = {
      resume: { id: this.id },
      auto: this.#chosenAuto ?? this.status?.auto ?? this.journal.auto,
      ...ATTENDED,
    };
    const opened = await this.#connection.request("session.open", { options });
    if (opened.warnings.length) this.warnings = opened.warnings;
    if (!this.follower.isLive) this.follower.wake();
    // One that was in memory after all keeps its own terms.
    if (this.#chosenAuto && this.#chosenAuto !== opened.auto) await this.setAuto(this.#chosenAuto);
    this.#chosenAuto = null;
    this.#roster.refresh();
  }

  /**
   * A run answers only at its end. Before that, the journal shows that it has begun.
   * @param {Promise<import("#protocol").Ran>} run
   * @param {() => boolean} isRecorded
   */
  async #untilRecorded(run, isRecorded) {
    const { promise, resolve } = Promise.withResolvers();
    const watcher = () => isRecorded() && resolve(null);
    this.#watchers.add(watcher);
    try {
      const ran = await Promise.race([promise, run]);
      if (!ran) return;
      const { outcome, seq } = await run;
      if (outcome.status === "done") return;
      // The run may have been refused before it began, as by a hook. Its records will tell.
      while (this.journal.seq < seq && !isRecorded() && this.follower.isLive) await this.#nextChange();
      if (!isRecorded()) throw new Error(outcome.message);
    } finally {
      this.#watchers.delete(watcher);
    }
  }

  #nextChange() {
    return new Promise((resolve) => {
      const watcher = () => resolve(this.#watchers.delete(watcher));
      this.#watchers.add(watcher);
    });
  }

  async #readStatus() {
    const { journal, follower } = this;
    const key = follower.isLive ? `${journal.runs.length} ${journal.auto} ${journal.ledger.model}` : "";
    if (key === this.#statusKey) return;
    this.#statusKey = key;
    // Without it, the journal's own account is shown.
    const status = key
      ? await this.#connection.request("session.status", { session_id: this.id }).catch(() => null)
      : null;
    if (key !== this.#statusKey) return;
    this.status = status;
    this.#changed();
  }

  #storedStamp() {
    const { origin } = this.journal;
    const fleet = this.#roster.fleets.find((it) => it.id === origin?.fleet);
    const summary = this.#roster.stored.find((it) => it.session_id === (origin?.parent ?? this.id));
    return `${summary?.updated} ${fleet?.progress.tally.turns} ${fleet?.isRunning}`;
  }
}
