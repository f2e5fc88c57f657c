// Requests, Scripts and their calls on one time axis.

/** @import { Session } from "../daemon/session.js" */
/** @import { Call } from "../model/calls.js" */
/** @import { ModelCall } from "../model/ledger.js" */
/** @import { Attributes, Child } from "../ui/dom.js" */
import { Axis, ticks } from "../model/axis.js";
import { nameOf } from "../model/ledger.js";
import { cacheNotice } from "../model/notices.js";
import { sessionLink } from "../route.js";
import { cacheShare, count, dollars, dotted, promptTokens, short, span } from "../text/format.js";
import { spelledOut } from "../text/visible.js";
import { button, el, show, styled } from "../ui/dom.js";
import { List } from "../ui/list.js";
import { icon, iconButton, legend } from "../ui/parts.js";

const ROW = 24;
const TICK_PIXELS = 64;
const NARROWEST_MS = 10;
/** A Script with more calls starts folded. */
const FEW_CALLS = 40;

/** @typedef {ModelCall | Call} Span */

export class TimelineView {
  #ruler = el("div", { class: "ruler", "aria-hidden": true });
  #detail = el("div", "span-detail");
  /** @type {List<Span>} */
  list = new List({
    attributes: { class: "spans", role: "tree", "aria-label": "Timeline" },
    key: (it) => String(it.kind === "call" ? it.id : it.number),
    height: () => ROW,
    draw: (it) => this.#draw(it),
    clicked: (it, event) => {
      if (/** @type {Element} */ (event.target).closest(".twisty")) this.#fold(it, !this.#isOpen(it));
      else if (event.detail === 2) this.#zoomTo(it);
    },
    pressed: (it, event) => this.#press(it, event),
    moved: () => this.#describe(),
    followsEnd: true,
  });
  #session;
  #reveal;
  #axis = new Axis([], 0);
  /** @type {{from: number, to: number} | null} The stretch on show, if not all. */
  #zoom = null;
  /** @type {Map<Span, boolean>} */
  #folds = new Map();

  /**
   * @param {Session} session
   * @param {(seq: number) => void} reveal
   */
  constructor(session, reveal) {
    this.#session = session;
    this.#reveal = reveal;
    const tools = el(
      "div",
      "toolbar",
      legend({ model: "Model", script: "Script", tool: "Tool", agent: "Sub-agent", wait: "You" }),
      iconButton("minus", "Zoom out", () => this.#scale(2)),
      iconButton("plus", "Zoom in", () => this.#scale(0.5)),
      iconButton("fit", "Show all", () => this.#show(0, Infinity)),
    );
    this.node = el(
      "div",
      "timeline",
      tools,
      el("div", "ruler-frame", this.#ruler),
      this.list.node,
      this.#detail,
    );
    this.list.node.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    new ResizeObserver(() => this.#ruler.clientWidth && this.update()).observe(this.list.node);
  }

  get #window() {
    return this.#zoom ?? { from: 0, to: Math.max(this.#axis.length, NARROWEST_MS) };
  }

  update() {
    const { journal, isRunning } = this.#session;
    this.#axis = new Axis(journal.runs, isRunning ? Math.max(Date.now(), journal.at) : journal.at);
    this.list.setItems(
      journal.spans.flatMap((it) => (it.kind === "call" && this.#isOpen(it) ? [it, ...it.steps] : it)),
    );
    const { from, to } = this.#window;
    const { marks, step } = ticks(from, to, this.#ruler.clientWidth / TICK_PIXELS);
    show(
      this.#ruler,
      marks.map(({ at, label }) =>
        styled(el("span", "tick", label), { left: `${(100 * (at - from)) / (to - from)}%` }),
      ),
    );
    const pixels = this.#ruler.clientWidth / (to - from);
    styled(this.list.node, {
      "--grid-start": `${((marks[0]?.at ?? to) - from) * pixels}px`,
      "--grid-step": `${step * pixels}px`,
    });
    this.#describe();
  }

  /** @param {Span} item */
  #isOpen(item) {
    if (item.kind !== "call" || !item.steps.length) return undefined;
    return this.#folds.get(item) ?? item.steps.length <= FEW_CALLS;
  }

  /** @param {Span} item */
  #extent({ start, end }) {
    return [this.#axis.place(start), this.#axis.place(end)];
  }

  /**
   * @param {Span} item
   * @returns {[Attributes, ...Child[]]}
   */
  #draw(item) {
    const isCall = item.kind === "call";
    const isOpen = this.#isOpen(item);
    const kind = !isCall ? "model" : item.isScript ? "script" : item.agent ? "agent" : "tool";
    const isFailed = isCall ? item.state === "failed" : item.failure !== "";
    const [name, subject] = isCall
      ? [item.tool, item.label]
      : [nameOf(item), item.model.replace(/^[^/]*\//, "")];
    const [start, end] = this.#extent(item);
    const bars = [this.#bar(`${kind} ${isFailed ? "failed" : ""} ${item.end === null ? "open" : ""}`, item)];
    if (isCall && item.wait) bars.push(this.#bar("wait", item.wait));
    return [
      {
        class: "span",
        role: "treeitem",
        "aria-level": isCall && item.parent ? 2 : 1,
        "aria-expanded": isOpen,
      },
      el("span", "twisty", isOpen !== undefined && icon("chevron")),
      el("span", `name ${isFailed ? "failed" : ""}`, el("b", "", spelledOut(name)), " ", spelledOut(subject)),
      el("span", "track", bars),
      el("span", "took", span(end - start)),
    ];
  }

  /**
   * @param {string} classes
   * @param {{start: number, end: number | null}} times
   */
  #bar(classes, times) {
    const { from, to } = this.#window;
    const [start, end] = [times.start, times.end].map(
      (it) => (100 * (this.#axis.place(it) - from)) / (to - from),
    );
    if (end < 0 || start > 100) return null;
    const left = Math.max(start, 0);
    return styled(el("span", `bar ${classes}`), { left: `${left}%`, width: `${Math.min(end, 100) - left}%` });
  }

  #describe() {
    const item = this.list.current;
    if (!item) {
      const { ledger, calls, runs } = this.#session.journal;
      const sums = dotted(
        `${span(this.#axis.length)} at work`,
        count(ledger.requests.length, "request"),
        count(calls.byId.size, "call"),
      );
      const hint =
        runs.length > 1 ? "The time between runs is left out." : "Choose a row to see what came of it.";
      return show(this.#detail, el("p", "what", sums), el("p", "", hint));
    }
    const [start, end] = this.#extent(item);
    const when = `${new Date(item.start).toLocaleTimeString()}, for ${span(end - start)}`;
    const [what, news] = item.kind === "call" ? describeCall(item) : describeRequest(item);
    show(
      this.#detail,
      el("p", "what", spelledOut(what)),
      el("p", "", spelledOut(dotted(when, news))),
      el(
        "p",
        "links",
        button("link", () => this.#revealCurrent(), "Show in the conversation"),
        item.kind === "call" &&
          item.agent &&
          el("a", { href: sessionLink(item.agent, "timeline") }, "Open its timeline"),
      ),
    );
  }

  #revealCurrent() {
    const item = this.list.current;
    if (item) this.#reveal(item.kind === "call" ? (item.parent ?? item).seq : item.seq);
  }

  /**
   * @param {Span} item
   * @param {KeyboardEvent} event
   */
  #press(item, { key, shiftKey }) {
    const side = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (side && shiftKey) this.#pan(side / 5);
    else if (side === -1 && item.kind === "call" && item.parent)
      this.list.moveTo(this.list.items.indexOf(item.parent));
    else if (side) this.#fold(item, side === 1);
    else if (key === "+" || key === "=") this.#scale(0.5);
    else if (key === "-") this.#scale(2);
    else if (key === "0") this.#show(0, Infinity);
    else if (key === "z") this.#zoomTo(item);
    else if (key === "Enter") this.#revealCurrent();
    else return false;
    return true;
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    const { left, width } = this.#ruler.getBoundingClientRect();
    const { from, to } = this.#window;
    const pointer = from + (to - from) * Math.min(Math.max((event.clientX - left) / width, 0), 1);
    if (event.ctrlKey || event.metaKey) this.#scale(Math.exp(event.deltaY / 200), pointer);
    else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY))
      this.#pan((event.deltaX || event.deltaY) / width);
    else return;
    event.preventDefault();
  }

  /**
   * @param {Span} item
   * @param {boolean} isOpen
   */
  #fold(item, isOpen) {
    this.#folds.set(item, isOpen);
    this.update();
  }

  /** @param {Span} item */
  #zoomTo(item) {
    const [start, end] = this.#extent(item);
    const margin = (end - start) / 20;
    this.#show(start - margin, end - start + 2 * margin);
  }

  /**
   * @param {number} factor
   * @param {number} [pivot] The time that stays where it is; by default, the chosen row's start.
   */
  #scale(factor, pivot) {
    const { from, to } = this.#window;
    const chosen = this.list.current ? this.#extent(this.list.current)[0] : (from + to) / 2;
    const at = pivot ?? Math.min(Math.max(chosen, from), to);
    this.#show(at - (at - from) * factor, (to - from) * factor);
  }

  /** @param {number} share */
  #pan(share) {
    const { from, to } = this.#window;
    this.#show(from + (to - from) * share, to - from);
  }

  /**
   * @param {number} start
   * @param {number} length
   */
  #show(start, length) {
    const width = Math.max(length, NARROWEST_MS);
    const from = Math.max(0, Math.min(start, this.#axis.length - width));
    this.#zoom = width < this.#axis.length ? { from, to: from + width } : null;
    this.update();
  }
}

/** @param {Call} call */
function describeCall({ tool, label, output, doing, wait }) {
  const waited = wait?.end ? `${span(wait.end - wait.start)} waiting for you` : "";
  return [`${tool} ${label}`, dotted(waited, output?.summary ?? doing)];
}

/** @param {ModelCall} request */
function describeRequest(request) {
  const { usage, cost, failure, cache, model, end } = request;
  const spent = dotted(
    `${short(promptTokens(usage))} in`,
    `${cacheShare(usage)} cached`,
    `${short(usage.output_tokens)} out`,
    cost !== null && dollars(cost),
  );
  return [
    `${nameOf(request)} to ${model}`,
    end === null ? "" : failure || dotted(spent, cacheNotice(cache)?.text),
  ];
}
