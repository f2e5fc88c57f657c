// Keeps a journal up to date with one session, across lost connections.

/** @import { Connection } from "./connection.js" */
import { Journal } from "../model/journal.js";
import { messageOf } from "../text/format.js";
import { isFault } from "./connection.js";

export class Follower {
  /** Whether the journal has had all that was stored when it was first read. */
  isLoaded = false;
  /** Whether more can come: the session is in the daemon's memory, and is being followed. */
  isLive = false;
  /** Why the session cannot be read. */
  problem = "";
  #connection;
  #changed;
  /** @type {number | null} */
  #subscription = null;
  #isFollowing = false;
  #isWanted = false;
  #isClosed = false;

  /**
   * @param {Connection} connection
   * @param {string} id
   * @param {() => void} changed
   */
  constructor(connection, id, changed) {
    this.#connection = connection;
    this.journal = new Journal(id);
    this.#changed = changed;
  }

  /** Reads what is new, and follows the session if it is in memory. */
  async wake() {
    // A subscription that is about to end may have begun before the reason for this.
    this.#isWanted = true;
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    while (this.#isWanted && !this.#isClosed) {
      this.#isWanted = false;
      try {
        await this.#follow();
      } catch (error) {
        if (!isFault(error, "disconnected")) this.problem = messageOf(error);
      }
      this.#unsubscribe();
      this.isLive = false;
      this.#changed();
    }
    this.#isFollowing = false;
  }

  close() {
    this.#isClosed = true;
    this.#unsubscribe();
  }

  async #follow() {
    const { journal } = this;
    const { subscription, seq } = await this.#connection.request("session.subscribe", {
      session_id: journal.id,
      cursor: journal.seq ? { after: journal.seq } : "start",
      diffs: true,
    });
    this.#subscription = subscription;
    this.problem = "";
    // The response under way is sent again from its start.
    journal.dropDraft();
    while (!this.#isClosed) {
      this.isLive = journal.seq >= seq;
      this.isLoaded ||= this.isLive;
      this.#changed();
      const { updates, ended } = await this.#connection.request("session.next", { subscription });
      for (const update of updates) journal.apply(update);
      if (ended) {
        this.#subscription = null;
        this.isLoaded = true;
        return;
      }
    }
  }

  #unsubscribe() {
    const subscription = this.#subscription;
    this.#subscription = null;
    if (subscription === null) return;
    // It fails only if the subscription has gone already.
    this.#connection.request("subscription.close", { subscription }).catch(() => {});
  }
}
