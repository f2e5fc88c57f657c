// What each request cost, how much of it the cache held, and why where it did not.

/** @import { Usage } from "#protocol" */
/** @import { Session } from "../daemon/session.js" */
/** @import { Delegate, ModelCall } from "../model/ledger.js" */
/** @import { Attributes, Child } from "../ui/dom.js" */
import { nameOf } from "../model/ledger.js";
import { cacheNotice } from "../model/notices.js";
import { sessionLink } from "../route.js";
import { cacheShare, count, dollars, dotted, promptTokens, short, UNKNOWN } from "../text/format.js";
import { el, show, styled } from "../ui/dom.js";
import { List } from "../ui/list.js";
import { figure, legend } from "../ui/parts.js";

const ROW = 28;
const EXPLAINED_ROW = 66;
const COLUMNS = ["Request", "Input", "Tokens", "Cached", "Output", "Cost"];

/** @typedef {ModelCall | Delegate} Spender */

export class CostView {
  #figures = el("dl", "figures");
  #onlyLosses = el("input", { type: "checkbox", onchange: () => this.update() });
  /** @type {List<Spender>} */
  list = new List({
    attributes: { class: "requests", role: "listbox", "aria-label": "Requests" },
    key: (it) => (it.kind === "agent" ? it.id : String(it.number)),
    height: (it) => (remarkOn(it) ? EXPLAINED_ROW : ROW),
    draw: (it, isCursor) => this.#draw(it, isCursor),
    clicked: (it) => this.#open(it),
    pressed: (it, { key }) => key === "Enter" && (this.#open(it), true),
    followsEnd: true,
  });
  #session;
  #reveal;
  #largest = 1;

  /**
   * @param {Session} session
   * @param {(seq: number) => void} reveal
   */
  constructor(session, reveal) {
    this.#session = session;
    this.#reveal = reveal;
    const colours = legend({ read: "Read from the cache", written: "Written to it", fresh: "Neither" });
    const tools = el("div", "toolbar", colours, el("label", "check", this.#onlyLosses, "Only losses"));
    const head = el(
      "div",
      { class: "request table-head", "aria-hidden": true },
      COLUMNS.map((it) => el("span", "", it)),
    );
    this.node = el("div", "cost-view", this.#figures, tools, head, this.list.node);
  }

  update() {
    const { requests, agents, total } = this.#session.journal.ledger;
    const losses = requests.filter((it) => cacheNotice(it.cache));
    const lost = losses.reduce((sum, it) => sum + (it.cache?.lost_tokens ?? 0), 0);
    const counts =
      count(requests.length, "request") + (agents.size ? `, ${count(agents.size, "agent")}` : "");
    show(
      this.#figures,
      figure("Cost", dollars(total.cost), total.cost === null ? "A model has no known price" : counts),
      figure("Cached", cacheShare(total.usage), `of ${short(promptTokens(total.usage))} tokens in`),
      figure("Saved", total.cost === null ? UNKNOWN : dollars(total.saved), "against no cache"),
      figure("Cache losses", String(losses.length), losses.length > 0 && `${short(lost)} tokens`),
    );
    this.#largest = requests.reduce((most, it) => Math.max(most, promptTokens(it.usage)), 1);
    this.list.setItems(this.#onlyLosses.checked ? losses : [...requests, ...agents.values()]);
  }

  /**
   * @param {Spender} item
   * @param {boolean} isCursor
   * @returns {[Attributes, ...Child[]]}
   */
  #draw(item, isCursor) {
    const isAgent = item.kind === "agent";
    const usage = isAgent ? item.total?.usage : item.end === null ? undefined : item.usage;
    const remark = remarkOn(item);
    const name = isAgent ? `${item.type} agent` : nameOf(item);
    const isRewound = !isAgent && item.isRewound;
    const title = isAgent ? item.id : dotted(item.model, isRewound && "rewound, but still paid for");
    return [
      {
        class: `request ${isRewound ? "rewound" : ""} ${remark?.tone ?? ""}`,
        role: "option",
        "aria-selected": isCursor,
      },
      el("span", { class: "name", title }, name),
      // A sub-agent's bar is of many requests, so it shows only their shares.
      el("span", "stack", usage && stack(usage, isAgent ? promptTokens(usage) : this.#largest)),
      el("span", "", usage ? short(promptTokens(usage)) : UNKNOWN),
      el("span", "share", usage ? cacheShare(usage) : UNKNOWN),
      el("span", "", usage ? short(usage.output_tokens) : UNKNOWN),
      el("span", "price", dollars(isAgent ? item.total?.cost_usd : item.cost)),
      remark && el("span", { class: "why", title: remark.text }, remark.text),
    ];
  }

  /** @param {Spender} item */
  #open(item) {
    if (item.kind === "agent") location.hash = sessionLink(item.id, "cost");
    else if (!item.isRewound) this.#reveal(item.seq);
  }
}

/** @param {Spender} item */
function remarkOn(item) {
  if (item.kind === "agent") return null;
  return item.failure ? { tone: "bad", text: item.failure } : cacheNotice(item.cache);
}

/**
 * @param {Usage} usage
 * @param {number} whole
 */
function stack(usage, whole) {
  const parts = {
    read: usage.cache_read_input_tokens,
    written: usage.cache_creation_input_tokens,
    fresh: usage.input_tokens,
  };
  return Object.entries(parts)
    .filter(([, tokens]) => tokens > 0)
    .map(([kind, tokens]) =>
      styled(el("i", { class: `swatch ${kind}`, title: count(tokens, "token") }), {
        width: `${(100 * tokens) / whole}%`,
      }),
    );
}
