// Keeps a connection to the daemon. The SDK speaks the protocol; this adds logging in and reconnecting.

/** @import { DaemonInfo } from "#protocol" */
/** @import { Method, Params, Result } from "/sdk/connection.js" */
import { dialWebSocket } from "/sdk/browser/websocket.js";
import { Connection } from "/sdk/connection.js";
import { errorMessage, hasKind, TroupeError } from "/sdk/error.js";
import { Subscription } from "/sdk/subscription.js";
import { isTokenValid, redeemTicket, storedToken } from "./token.js";

const MIN_RETRY_MS = 250;
const MAX_RETRY_MS = 3000;

/**
 * The client retries by itself only when the daemon is `down`.
 * @typedef {"no_token" | "used_ticket" | "stale_token"} LoginFailure
 * @typedef {"connecting" | "open" | "down" | "refused" | LoginFailure} ConnectionState
 */

/** Fires `change` whenever `state` changes. */
export class DaemonClient extends EventTarget {
  /** @type {ConnectionState} */
  state = "connecting";
  /** @type {DaemonInfo | null} The daemon's latest answer to `hello`. */
  about = null;
  /** The daemon's error message, when the state is `refused`. */
  refusal = "";
  /** @type {Connection | null} */
  #connection = null;
  /** @type {string | null} A ticket that the daemon has not answered for yet. */
  #ticket = null;
  /** Aborted when a newer attempt to connect replaces the current attempt. */
  #attempt = new AbortController();
  #retryMs = MIN_RETRY_MS;

  /**
   * Connects, replacing any earlier connection or attempt.
   * @param {string | null} ticket
   */
  async connect(ticket = null) {
    this.#attempt.abort();
    this.#attempt = new AbortController();
    const { signal } = this.#attempt;
    this.#ticket = ticket ?? this.#ticket;
    this.#connection?.close();
    this.#connection = null;
    if (this.state === "open") this.#setState("connecting");

    const login = await this.#logIn().catch(() => null);
    if (signal.aborted) return;
    if (!login) this.#scheduleRetry(signal);
    else if ("failure" in login) this.#setState(login.failure);
    else await this.#stayConnected(login.token, signal);
  }

  /**
   * @template {Method} M
   * @param {M} method
   * @param {Params<M>} params
   * @returns {Promise<Result<M>>}
   */
  async request(method, params) {
    return this.#requireConnection().request(method, params);
  }

  /** @param {Params<"session.subscribe">} params */
  subscribeToSession(params) {
    const connection = this.#requireConnection();
    return new Subscription(connection, "session.next", connection.request("session.subscribe", params));
  }

  #requireConnection() {
    if (!this.#connection) throw new TroupeError({ kind: "disconnected" }, "The daemon is not connected.");
    return this.#connection;
  }

  /**
   * Redeems any ticket, and checks the stored token. Throws if the daemon does not answer.
   * @returns {Promise<{token: string} | {failure: LoginFailure}>}
   */
  async #logIn() {
    const ticket = this.#ticket;
    const isTicketUsed = ticket !== null && !(await redeemTicket(ticket));
    if (this.#ticket === ticket) this.#ticket = null;

    const token = storedToken();
    if (token && (await isTokenValid(token))) return { token };
    if (isTicketUsed) return { failure: "used_ticket" };
    return { failure: token ? "stale_token" : "no_token" };
  }

  /**
   * Opens a connection, and schedules a retry once it is lost.
   * @param {string} token
   * @param {AbortSignal} signal
   */
  async #stayConnected(token, signal) {
    try {
      const dial = dialWebSocket({ address: location.host, token });
      const { connection, about } = await Connection.open(dial, {}, { signal });
      this.#connection = connection;
      this.about = about;
      this.#retryMs = MIN_RETRY_MS;
      this.#setState("open");
      await connection.closed;
    } catch (error) {
      if (!signal.aborted && !hasKind(error, "disconnected", "unreachable")) {
        this.refusal = errorMessage(error);
        this.#setState("refused");
        return;
      }
    }

    if (signal.aborted) return;
    this.#connection = null;
    this.#scheduleRetry(signal);
  }

  /** @param {AbortSignal} signal */
  #scheduleRetry(signal) {
    setTimeout(() => {
      if (!signal.aborted) this.connect();
    }, this.#retryMs);
    this.#retryMs = Math.min(2 * this.#retryMs, MAX_RETRY_MS);
    this.#setState("down");
  }

  /** @param {ConnectionState} state */
  #setState(state) {
    if (state === this.state) return;
    this.state = state;
    this.dispatchEvent(new Event("change"));
  }
}
