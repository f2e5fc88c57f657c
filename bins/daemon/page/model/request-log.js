// A session's requests to models, each with its cost and its use of the cache.

/** @import { JournalRecord, Notice, Spend, Usage, ViewChange } from "#protocol" */
import { promptTokens } from "../util/format.js";

/**
 * @typedef {object} ModelRequest
 * @property {"request"} kind
 * @property {number} number The request's position in the log, from 1.
 * @property {number} seq
 * @property {"turn" | "summary" | "renewal"} purpose
 * @property {string} model
 * @property {number} start
 * @property {number | null} end
 * @property {Usage} usage
 * @property {number | null} cost
 * @property {{tokens: number, notice: Notice} | null} cacheLoss What the cache could have held, but did not.
 * @property {string} failure Why the request has no response.
 * @property {boolean} isRewound
 */

/**
 * @typedef {{kind: "agent", id: string, type: string, total: Spend | null}} SubAgent
 * @typedef {{usage: Usage, cost: number | null, saved: number}} SpendTotals
 * @typedef {{usage: Usage, cost_usd: number | null}} Charge The fields of a record that give a cost.
 */

const PURPOSE_NAMES = { turn: "Request", summary: "Summary", renewal: "Renewal" };

/** @returns {Usage} */
function emptyUsage() {
  return { input_tokens: 0, output_tokens: 0, cache_read_input_tokens: 0, cache_creation_input_tokens: 0 };
}

export class RequestLog {
  /** @type {ModelRequest[]} */
  requests = [];
  /** @type {Map<string, SubAgent>} */
  agents = new Map();
  model = "";
  /** The size of the last request that was answered. */
  contextTokens = 0;
  /** @type {SpendTotals} Without sub-agents. */
  #ownSpend = { usage: emptyUsage(), cost: 0, saved: 0 };
  /** @type {ModelRequest | null} The request that awaits its response. */
  #pending = null;
  #onRequest;

  /** @param {(request: ModelRequest) => void} onRequest */
  constructor(onRequest) {
    this.#onRequest = onRequest;
  }

  /** The spend of the session and all its sub-agents. The cost is null if any price is unknown. */
  get total() {
    const total = { ...this.#ownSpend, usage: { ...this.#ownSpend.usage } };
    for (const { total: tally } of this.agents.values()) {
      if (tally) addSpend(total, tally.usage, tally.cost_usd, tally.cache?.saved_usd ?? 0);
    }
    return total;
  }

  /**
   * @param {JournalRecord} record
   * @param {ViewChange[]} changes The record's changes to the daemon's view.
   */
  apply(record, changes) {
    switch (record.type) {
      case "configured":
        this.model = record.model;
        break;
      case "request":
        this.abandonPending(record.at);
        this.#pending = this.#addRequest(record, record.summary ? "summary" : "turn");
        break;
      case "response": {
        const request = this.#finishPending(record, record, record.saved_usd ?? 0);
        const notice = findCacheNotice(changes);
        if (notice) request.cacheLoss = { tokens: record.cache?.lost_tokens ?? 0, notice };
        this.contextTokens = promptTokens(record.usage);
        break;
      }
      case "compacted":
        this.#finishPending(record, record, 0);
        break;
      case "request_failed": {
        const request = this.#finishPending(record, record.failure, 0);
        request.failure = record.failure.message;
        break;
      }
      case "request_abandoned":
        this.#chargeAbandoned(record);
        break;
      case "cache_renewed":
        this.#finish(this.#addRequest(record, "renewal"), record.at, record, -(record.cost_usd ?? 0));
        break;
      case "agent_started":
        if (this.agents.has(record.agent)) break;
        this.agents.set(record.agent, { kind: "agent", id: record.agent, type: record.kind, total: null });
        break;
      case "agent_spent": {
        const agent = this.agents.get(record.agent);
        if (agent) agent.total = record.total;
        break;
      }
      case "rewound":
        for (const request of this.requests) request.isRewound ||= request.seq >= record.to;
    }
  }

  /**
   * After a crash, the request has already been abandoned, so this looks it up.
   * @param {JournalRecord & Charge} record
   */
  #chargeAbandoned(record) {
    this.abandonPending(record.at);
    const request = this.requests.findLast(({ purpose }) => purpose !== "renewal");
    if (request) this.#finish(request, request.end ?? record.at, record, 0);
  }

  /**
   * Ends the pending request, if any, without a response.
   * @param {number} at
   */
  abandonPending(at) {
    if (this.#pending) Object.assign(this.#pending, { end: at, failure: "It was cut short." });
    this.#pending = null;
  }

  /**
   * @param {JournalRecord} record
   * @param {ModelRequest["purpose"]} purpose
   */
  #addRequest({ seq, at }, purpose) {
    /** @type {ModelRequest} */
    const request = {
      kind: "request",
      number: this.requests.length + 1,
      seq,
      purpose,
      model: this.model,
      start: at,
      end: null,
      usage: emptyUsage(),
      cost: null,
      cacheLoss: null,
      failure: "",
      isRewound: false,
    };
    this.requests.push(request);
    this.#onRequest(request);
    return request;
  }

  /**
   * @param {JournalRecord} record
   * @param {Charge} charge
   * @param {number} saved
   */
  #finishPending(record, charge, saved) {
    const request = this.#pending ?? this.#addRequest(record, "turn");
    this.#pending = null;
    this.#finish(request, record.at, charge, saved);
    return request;
  }

  /**
   * @param {ModelRequest} request
   * @param {number} end
   * @param {Charge} charge
   * @param {number} saved
   */
  #finish(request, end, { usage, cost_usd: cost }, saved) {
    Object.assign(request, { end, usage, cost });
    addSpend(this.#ownSpend, usage, cost, saved);
  }
}

/** @param {ViewChange[]} changes */
function findCacheNotice(changes) {
  for (const change of changes) {
    if (change.type !== "notice") continue;
    if (change.notice.kind === "cache_lost" || change.notice.kind === "cache_rewritten") return change.notice;
  }
  return null;
}

/**
 * @param {SpendTotals} sum
 * @param {Usage} usage
 * @param {number | null} cost
 * @param {number} saved
 */
function addSpend(sum, usage, cost, saved) {
  for (const key of /** @type {(keyof Usage)[]} */ (Object.keys(sum.usage))) sum.usage[key] += usage[key];
  sum.cost = sum.cost === null || cost === null ? null : sum.cost + cost;
  sum.saved += saved;
}

/** @param {ModelRequest} request */
export function requestName({ purpose, number }) {
  return `${PURPOSE_NAMES[purpose]} ${number}`;
}
