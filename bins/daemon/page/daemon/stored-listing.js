// A cached listing of the stored sessions and fleets, whichever process wrote them.

/** @import { FleetStatusReport, Summary } from "#protocol" */
/** @import { DaemonClient } from "./client.js" */
import { errorMessage, hasKind } from "/sdk/error.js";

const MIN_CACHE_MS = 5000;
/** Listing reads journals, so a listing is cached for at least this many times as long as it took. */
const CACHE_TIME_FACTOR = 10;
const SESSIONS_PER_PAGE = 200;
const FLEETS_PER_PAGE = 20;

export class StoredListing {
  /** @type {Summary[]} */
  sessions = [];
  /** @type {FleetStatusReport[]} */
  fleets = [];
  hasMore = false;
  isLoaded = false;
  error = "";
  #client;
  #pageCount = 1;
  /** @type {string | null} The tree's fingerprint at the last listing, or null once invalidated. */
  #treeFingerprint = null;
  #expiresAt = 0;
  #isLoading = false;

  /** @param {DaemonClient} client */
  constructor(client) {
    this.#client = client;
  }

  addPage() {
    this.#pageCount++;
  }

  invalidate() {
    this.#treeFingerprint = null;
  }

  /**
   * Lists again if the cache has expired, or if what the daemon has in memory has changed.
   * @param {string} treeFingerprint
   */
  async reloadIfStale(treeFingerprint) {
    const startedAt = Date.now();
    const hasExpired = !document.hidden && startedAt > this.#expiresAt;
    const isStale = hasExpired || treeFingerprint !== this.#treeFingerprint;
    if (this.#isLoading || !isStale) return;

    this.#isLoading = true;
    this.#treeFingerprint = treeFingerprint;
    try {
      const arePagesFull = await Promise.all([this.#loadSessions(), this.#loadFleets()]);
      this.hasMore = arePagesFull.includes(true);
      this.isLoaded = true;
      this.error = "";
    } catch (error) {
      if (!hasKind(error, "disconnected")) this.error = errorMessage(error);
    }

    const elapsedMs = Date.now() - startedAt;
    this.#expiresAt = Date.now() + Math.max(MIN_CACHE_MS, CACHE_TIME_FACTOR * elapsedMs);
    this.#isLoading = false;
  }

  /** Returns whether the listing reached its limit. */
  async #loadSessions() {
    const limit = this.#pageCount * SESSIONS_PER_PAGE;
    this.sessions = await this.#client.request("session.list", { limit });
    return this.sessions.length >= limit;
  }

  /** Returns whether the listing reached its limit. */
  async #loadFleets() {
    const limit = this.#pageCount * FLEETS_PER_PAGE;
    this.fleets = await this.#client.request("fleet.list", { limit });
    return this.fleets.length >= limit;
  }
}
