// The cost tab: what each request cost, how much of it was cached, and why the cache was lost.

/** @import { Usage } from "#protocol" */
/** @import { SessionController } from "../daemon/session-controller.js" */
/** @import { ModelRequest, SubAgent } from "../model/request-log.js" */
/** @import { RenderedRow } from "../ui/virtual-list.js" */
import { requestName } from "../model/request-log.js";
import { el, setStyles, updateChildren } from "../ui/dom.js";
import { VirtualList } from "../ui/virtual-list.js";
import { figure, legend, tableHead } from "../ui/widgets.js";
import {
  formatCacheShare,
  formatCount,
  formatDollars,
  formatTokens,
  joinWithDots,
  promptTokens,
  UNKNOWN,
} from "../util/format.js";
import { sessionLink } from "../util/route.js";

const ROW_HEIGHT = 28;
const ROW_HEIGHT_WITH_REMARK = 66;
const COLUMNS = ["Request", "Input", "Tokens", "Cached", "Output", "Cost"];

/** @typedef {ModelRequest | SubAgent} CostItem */

export class CostView {
  #figures = el("dl", "figures");
  #onlyLossesCheckbox = el("input", { type: "checkbox", onchange: () => this.update() });
  /** @type {VirtualList<CostItem>} */
  list = new VirtualList({
    attributes: { class: "requests", role: "listbox", "aria-label": "Requests" },
    key: (item) => (item.kind === "agent" ? item.id : String(item.number)),
    height: (item) => (item.kind === "request" && requestRemark(item) ? ROW_HEIGHT_WITH_REMARK : ROW_HEIGHT),
    renderRow: (item, isCursor) =>
      item.kind === "agent" ? renderAgentRow(item, isCursor) : this.#renderRequestRow(item, isCursor),
    onOpen: (item) => this.#open(item),
    followsEnd: true,
  });
  #session;
  #revealRecord;
  /** The input of the largest request, whose bar has the full width. */
  #maxPromptTokens = 1;

  /**
   * @param {SessionController} session
   * @param {(seq: number) => void} revealRecord Shows a record in the conversation.
   */
  constructor(session, revealRecord) {
    this.#session = session;
    this.#revealRecord = revealRecord;
    const toolbar = el(
      "div",
      "toolbar",
      legend({ read: "Read from the cache", written: "Written to it", fresh: "Neither" }),
      el("label", "check", this.#onlyLossesCheckbox, "Only losses"),
    );
    this.node = el("div", "cost-view", this.#figures, toolbar, tableHead("request", COLUMNS), this.list.node);
  }

  update() {
    const { requests, agents } = this.#session.state.requestLog;
    const losses = requests.filter((request) => request.cacheLoss);
    this.#updateFigures(losses);
    this.#maxPromptTokens = requests.reduce((max, request) => Math.max(max, promptTokens(request.usage)), 1);
    this.list.setItems(this.#onlyLossesCheckbox.checked ? losses : [...requests, ...agents.values()]);
  }

  /** @param {ModelRequest[]} losses */
  #updateFigures(losses) {
    const { requests, agents, total } = this.#session.state.requestLog;
    const isPriced = total.cost !== null;
    const lostTokens = losses.reduce((sum, request) => sum + (request.cacheLoss?.tokens ?? 0), 0);
    let counts = formatCount(requests.length, "request");
    if (agents.size > 0) counts += `, ${formatCount(agents.size, "agent")}`;

    updateChildren(
      this.#figures,
      figure("Cost", formatDollars(total.cost), isPriced ? counts : "A model has no known price"),
      figure(
        "Cached",
        formatCacheShare(total.usage),
        `of ${formatTokens(promptTokens(total.usage))} tokens in`,
      ),
      figure("Saved", isPriced ? formatDollars(total.saved) : UNKNOWN, "against no cache"),
      figure(
        "Cache losses",
        String(losses.length),
        losses.length > 0 && `${formatTokens(lostTokens)} tokens`,
      ),
    );
  }

  /**
   * @param {ModelRequest} request
   * @param {boolean} isCursor
   * @returns {RenderedRow}
   */
  #renderRequestRow(request, isCursor) {
    const { model, isRewound, end, usage, cost } = request;
    const remark = requestRemark(request);
    const title = joinWithDots(model, isRewound && "rewound, but still paid for");
    const classes = `request ${isRewound ? "rewound" : ""} ${remark?.tone ?? ""}`;
    return {
      attributes: { class: classes, role: "option", "aria-selected": isCursor },
      children: [
        el("span", { class: "name", title }, requestName(request)),
        ...renderUsageCells(end === null ? undefined : usage, this.#maxPromptTokens),
        el("span", "price", formatDollars(cost)),
        remark && el("span", { class: "remark", title: remark.text }, remark.text),
      ],
    };
  }

  /** @param {CostItem} item */
  #open(item) {
    if (item.kind === "agent") location.hash = sessionLink(item.id, "cost");
    else if (!item.isRewound) this.#revealRecord(item.seq);
  }
}

/**
 * @param {SubAgent} agent
 * @param {boolean} isCursor
 * @returns {RenderedRow}
 */
function renderAgentRow({ id, type, total }, isCursor) {
  // A sub-agent's bar sums many requests, so it has the full width and shows only proportions.
  const fullWidthTokens = total ? promptTokens(total.usage) : 0;
  return {
    attributes: { class: "request", role: "option", "aria-selected": isCursor },
    children: [
      el("span", { class: "name", title: id }, `${type} agent`),
      ...renderUsageCells(total?.usage, fullWidthTokens),
      el("span", "price", formatDollars(total?.cost_usd)),
    ],
  };
}

/**
 * Returns why a request failed or lost the cache, if it did.
 * @param {ModelRequest} request
 */
function requestRemark({ failure, cacheLoss }) {
  return failure ? { tone: "bad", text: failure } : cacheLoss?.notice;
}

/**
 * @param {Usage | undefined} usage
 * @param {number} fullWidthTokens
 */
function renderUsageCells(usage, fullWidthTokens) {
  return [
    el("span", "usage-bar", usage && renderUsageBar(usage, fullWidthTokens)),
    el("span", "", usage ? formatTokens(promptTokens(usage)) : UNKNOWN),
    el("span", "share", usage ? formatCacheShare(usage) : UNKNOWN),
    el("span", "", usage ? formatTokens(usage.output_tokens) : UNKNOWN),
  ];
}

/**
 * @param {Usage} usage
 * @param {number} fullWidthTokens
 */
function renderUsageBar(usage, fullWidthTokens) {
  const tokensByKind = {
    read: usage.cache_read_input_tokens,
    written: usage.cache_creation_input_tokens,
    fresh: usage.input_tokens,
  };
  const segments = [];
  for (const [kind, tokens] of Object.entries(tokensByKind)) {
    if (tokens === 0) continue;
    const segment = el("i", { class: `swatch ${kind}`, title: formatCount(tokens, "token") });
    segments.push(setStyles(segment, { width: `${(100 * tokens) / fullWidthTokens}%` }));
  }
  return segments;
}
