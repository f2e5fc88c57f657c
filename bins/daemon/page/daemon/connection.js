// JSON-RPC over a WebSocket that comes back by itself.

/** @import { About, Methods } from "#protocol" */
import { isAccepted, redeem, storedToken } from "./token.js";

const PROTOCOL = 1;
const FRAME_BYTES = 16 << 20;
const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 3000;

/**
 * The last four last until the user fetches a new ticket.
 * @typedef {"connecting" | "open" | "down" | "no_token" | "used_ticket" | "stale_token" | "refused"} State
 */

export class Fault extends Error {
  /**
   * @param {string} kind The protocol's, or `disconnected`.
   * @param {string} message
   */
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

/**
 * @param {unknown} error
 * @param {...string} kinds
 */
export function isFault(error, ...kinds) {
  return error instanceof Fault && kinds.includes(error.kind);
}

/** Fires `change` with each new state. */
export class Connection extends EventTarget {
  /** @type {State} */
  state = "connecting";
  /** @type {About | null} */
  about = null;
  /** Why the daemon refused the greeting. */
  refusal = "";
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {string | null} */
  #ticket = null;
  /** @type {Map<number, {resolve: (result: any) => void, reject: (fault: Fault) => void}>} */
  #pending = new Map();
  #lastId = 0;
  #attempt = 0;
  #retryMs = FIRST_RETRY_MS;

  /**
   * Connects anew, in place of any connection or attempt.
   * @param {string | null} ticket
   */
  async connect(ticket = null) {
    const attempt = ++this.#attempt;
    this.#ticket = ticket ?? this.#ticket;
    this.#drop();
    if (this.state === "open") this.#become("connecting");
    const obstacle = await this.#findObstacle().catch(() => /** @type {const} */ ("down"));
    if (attempt !== this.#attempt) return;
    if (obstacle === "down") this.#retry();
    else if (obstacle) this.#become(obstacle);
    else this.#dial();
  }

  /**
   * @template {keyof Methods} M
   * @param {M} method
   * @param {Methods[M]["params"]} params
   * @returns {Promise<Methods[M]["result"]>}
   */
  request(method, params) {
    return new Promise((resolve, reject) => {
      if (!this.#socket || (this.state !== "open" && method !== "hello")) {
        throw new Fault("disconnected", "The daemon is not connected.");
      }
      const id = ++this.#lastId;
      const frame = JSON.stringify({ jsonrpc: "2.0", id, method, params });
      if (frame.length > FRAME_BYTES / 3 && new Blob([frame]).size > FRAME_BYTES) {
        throw new Fault("too_large", "The daemon takes at most 16 MiB in one message.");
      }
      this.#pending.set(id, { resolve, reject });
      this.#socket.send(frame);
    });
  }

  /** @returns {Promise<State | null>} */
  async #findObstacle() {
    const ticket = this.#ticket;
    const isUsed = ticket !== null && !(await redeem(ticket));
    if (this.#ticket === ticket) this.#ticket = null;
    const token = storedToken();
    if (token && (await isAccepted(token))) return null;
    if (isUsed) return "used_ticket";
    return token ? "stale_token" : "no_token";
  }

  #dial() {
    const socket = new WebSocket(`ws://${location.host}/`, ["troupe", `token.${storedToken()}`]);
    this.#socket = socket;
    socket.onopen = () => this.#greet();
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = () => {
      this.#drop();
      this.#retry();
    };
  }

  async #greet() {
    try {
      this.about = await this.request("hello", { protocol: PROTOCOL });
      this.#retryMs = FIRST_RETRY_MS;
      this.#become("open");
    } catch (error) {
      if (!(error instanceof Fault) || error.kind === "disconnected") return;
      this.refusal = error.message;
      this.#drop();
      this.#become("refused");
    }
  }

  /** @param {{id: number, result?: unknown, error?: {message: string, data?: {kind: string}}}} message */
  #receive({ id, result, error }) {
    const waiter = this.#pending.get(id);
    this.#pending.delete(id);
    if (error) waiter?.reject(new Fault(error.data?.kind ?? "failed", error.message));
    else waiter?.resolve(result);
  }

  #drop() {
    if (this.#socket) {
      this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
      this.#socket = null;
    }
    const lost = new Fault("disconnected", "The connection to the daemon was lost.");
    for (const { reject } of this.#pending.values()) reject(lost);
    this.#pending.clear();
  }

  #retry() {
    const attempt = this.#attempt;
    setTimeout(() => attempt === this.#attempt && this.connect(), this.#retryMs);
    this.#retryMs = Math.min(2 * this.#retryMs, LAST_RETRY_MS);
    this.#become("down");
  }

  /** @param {State} state */
  #become(state) {
    if (state === this.state) return;
    this.state = state;
    this.dispatchEvent(new Event("change"));
  }
}
