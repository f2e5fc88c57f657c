// Keeps a `SessionState` up to date with one session, across lost connections.

/** @import { SessionSubscription } from "/sdk/subscription.js" */
/** @import { DaemonClient } from "./client.js" */
import { errorMessage, hasKind } from "/sdk/error.js";
import { SessionState } from "../model/session-state.js";

export class SessionFollower {
  /** Whether `state` has every record that was stored when the session was first read. */
  isLoaded = false;
  /** Whether more updates can come: the session is in the daemon's memory, and is being followed. */
  isLive = false;
  /** Why the session cannot be read. */
  error = "";
  #client;
  #onChange;
  /** @type {SessionSubscription | null} */
  #subscription = null;
  #isFollowing = false;
  #isFollowRequested = false;
  #isClosed = false;

  /**
   * @param {DaemonClient} client
   * @param {string} sessionId
   * @param {() => void} onChange
   */
  constructor(client, sessionId, onChange) {
    this.#client = client;
    this.state = new SessionState(sessionId);
    this.#onChange = onChange;
  }

  /** Reads the new records, and keeps following the session if it is in the daemon's memory. */
  async follow() {
    // The current subscription may be about to end without the new records, so another comes after it.
    this.#isFollowRequested = true;
    if (this.#isFollowing) return;

    this.#isFollowing = true;
    while (this.#isFollowRequested && !this.#isClosed) {
      this.#isFollowRequested = false;
      try {
        await this.#readSubscription();
      } catch (error) {
        if (!hasKind(error, "disconnected")) this.error = errorMessage(error);
      }
      this.isLive = false;
      this.#onChange();
    }
    this.#isFollowing = false;
  }

  close() {
    this.#isClosed = true;
    this.#subscription?.close();
  }

  async #readSubscription() {
    const { state } = this;
    const subscription = this.#client.subscribeToSession({
      session_id: state.id,
      cursor: state.seq ? { after: state.seq } : "start",
      diffs: true,
      view: true,
    });
    this.#subscription = subscription;
    const { seq: latestSeq } = await subscription.subscribed;
    this.error = "";
    // The daemon sends a response that is still streaming again from its start.
    state.discardStreamingText();
    this.#reportProgress(latestSeq);

    for await (const { updates, ended } of subscription.batches()) {
      for (const update of updates) state.apply(update);
      if (ended) this.isLoaded = true;
      else this.#reportProgress(latestSeq);
    }
  }

  /** @param {number} latestSeq The session's last record when the subscription began. */
  #reportProgress(latestSeq) {
    this.isLive = this.state.seq >= latestSeq;
    this.isLoaded ||= this.isLive;
    this.#onChange();
  }
}
