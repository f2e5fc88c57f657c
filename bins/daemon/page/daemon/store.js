// The sessions and fleets that are stored, whichever process wrote them.

/** @import { FleetStanding, Summary } from "#protocol" */
/** @import { Connection } from "./connection.js" */
import { messageOf } from "../text/format.js";
import { isFault } from "./connection.js";

const FRESH_MS = 5000;
/** A listing reads journals, so it is kept for at least so many times as long as it took. */
const THRIFT = 10;
const SESSIONS_A_PAGE = 200;
const FLEETS_A_PAGE = 20;

export class Store {
  /** @type {Summary[]} */
  sessions = [];
  /** @type {FleetStanding[]} */
  fleets = [];
  hasMore = false;
  isLoaded = false;
  problem = "";
  #connection;
  #pages = 1;
  /** What was in memory at the last listing, or null if another is wanted. */
  #outline = /** @type {string | null} */ (null);
  #freshUntil = 0;
  #isListing = false;

  /** @param {Connection} connection */
  constructor(connection) {
    this.#connection = connection;
  }

  widen() {
    this.#pages++;
  }

  expire() {
    this.#outline = null;
  }

  /**
   * Lists anew if the last listing is old, or what is in memory has changed since.
   * @param {string} outline
   */
  async freshen(outline) {
    const began = Date.now();
    const isOld = !document.hidden && began > this.#freshUntil;
    if (this.#isListing || (!isOld && outline === this.#outline)) return;
    this.#isListing = true;
    this.#outline = outline;
    const [sessions, fleets] = [this.#pages * SESSIONS_A_PAGE, this.#pages * FLEETS_A_PAGE];
    try {
      await Promise.all([
        this.#connection.request("session.list", { limit: sessions }).then((it) => (this.sessions = it)),
        this.#connection.request("fleet.list", { limit: fleets }).then((it) => (this.fleets = it)),
      ]);
      this.hasMore = this.sessions.length >= sessions || this.fleets.length >= fleets;
      this.isLoaded = true;
      this.problem = "";
    } catch (error) {
      if (!isFault(error, "disconnected")) this.problem = messageOf(error);
    }
    this.#freshUntil = Date.now() + Math.max(FRESH_MS, THRIFT * (Date.now() - began));
    this.#isListing = false;
  }
}
