// The timeline tab: requests, Scripts and their calls on one time axis.

/** @import { SessionController } from "../daemon/session-controller.js" */
/** @import { Call } from "../model/call.js" */
/** @import { ModelRequest } from "../model/request-log.js" */
/** @import { RenderedRow } from "../ui/virtual-list.js" */
import { requestName } from "../model/request-log.js";
import { chooseTicks, TimeAxis } from "../model/time-axis.js";
import { escapeInvisible } from "../text/invisible.js";
import { button, closestToTarget, el, setStyles, updateChildren } from "../ui/dom.js";
import { VirtualList } from "../ui/virtual-list.js";
import { icon, iconButton, legend } from "../ui/widgets.js";
import {
  formatCacheShare,
  formatCount,
  formatDollars,
  formatDuration,
  formatTokens,
  joinWithDots,
  promptTokens,
} from "../util/format.js";
import { sessionLink } from "../util/route.js";

const ROW_HEIGHT = 24;
const MIN_TICK_PIXELS = 64;
const MIN_RANGE_MS = 10;
/** How much of the visible range a key pans by. */
const PAN_FRACTION = 0.2;
/** A Script with more calls than this starts collapsed. */
const MAX_EXPANDED_STEPS = 40;

/** @typedef {ModelRequest | Call} Span */

export class TimelineView {
  #ruler = el("div", { class: "ruler", "aria-hidden": true });
  #detail = el("div", "span-detail");
  /** @type {VirtualList<Span>} */
  list = new VirtualList({
    attributes: { class: "spans", role: "tree", "aria-label": "Timeline" },
    key: (span) => String(span.kind === "call" ? span.id : span.number),
    height: () => ROW_HEIGHT,
    renderRow: (span) => this.#renderRow(span),
    onClick: (span, event) => this.#handleClick(span, event),
    onKey: (span, event) => this.#handleKey(span, event),
    onCursorMove: () => this.#updateDetail(),
    followsEnd: true,
  });
  #session;
  #revealRecord;
  #axis = new TimeAxis([], 0);
  /** @type {{from: number, to: number} | null} The visible part of the axis, or null for all of it. */
  #zoomedRange = null;
  /** @type {Map<Span, boolean>} The Scripts that the user has expanded or collapsed. */
  #expandedByUser = new Map();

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
      legend({ model: "Model", script: "Script", tool: "Tool", agent: "Sub-agent", wait: "You" }),
      iconButton("minus", "Zoom out", () => this.#scaleRange(2)),
      iconButton("plus", "Zoom in", () => this.#scaleRange(0.5)),
      iconButton("fit", "Show all", () => this.#setRange(0, Infinity)),
    );
    this.node = el(
      "div",
      "timeline",
      toolbar,
      el("div", "ruler-frame", this.#ruler),
      this.list.node,
      this.#detail,
    );

    this.list.node.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    const resizeObserver = new ResizeObserver(() => {
      if (this.#ruler.clientWidth > 0) this.update();
    });
    resizeObserver.observe(this.list.node);
  }

  get #range() {
    return this.#zoomedRange ?? { from: 0, to: Math.max(this.#axis.length, MIN_RANGE_MS) };
  }

  update() {
    const { state, isRunning } = this.#session;
    const now = isRunning ? Math.max(Date.now(), state.lastRecordAt) : state.lastRecordAt;
    this.#axis = new TimeAxis(state.runs, now);

    const rows = state.spans.flatMap((span) =>
      span.kind === "call" && this.#isExpanded(span) ? [span, ...span.steps] : span,
    );
    this.list.setItems(rows);
    this.#updateRuler();
    this.#updateDetail();
  }

  #updateRuler() {
    const { from, to } = this.#range;
    const width = this.#ruler.clientWidth;
    const { ticks, step } = chooseTicks(from, to, width / MIN_TICK_PIXELS);
    const tickNodes = ticks.map(({ position, label }) =>
      setStyles(el("span", "tick", label), { left: `${this.#toPercent(position)}%` }),
    );
    updateChildren(this.#ruler, tickNodes);

    const pixelsPerMs = width / (to - from);
    const firstTick = ticks[0]?.position ?? to;
    setStyles(this.list.node, {
      "--grid-start": `${(firstTick - from) * pixelsPerMs}px`,
      "--grid-step": `${step * pixelsPerMs}px`,
    });
  }

  /**
   * Converts a position on the axis to a percentage of the visible range.
   * @param {number} position
   */
  #toPercent(position) {
    const { from, to } = this.#range;
    return (100 * (position - from)) / (to - from);
  }

  /**
   * Returns undefined for a span that has no steps to expand.
   * @param {Span} span
   */
  #isExpanded(span) {
    if (span.kind !== "call" || span.steps.length === 0) return undefined;
    return this.#expandedByUser.get(span) ?? span.steps.length <= MAX_EXPANDED_STEPS;
  }

  /** @param {Span} span */
  #duration({ start, end }) {
    return this.#axis.position(end) - this.#axis.position(start);
  }

  /**
   * @param {Span} span
   * @returns {RenderedRow}
   */
  #renderRow(span) {
    const isCall = span.kind === "call";
    const isExpanded = this.#isExpanded(span);
    const hasFailed = isCall ? span.status === "failed" : span.failure !== "";
    const failedClass = hasFailed ? "failed" : "";
    const name = isCall ? span.tool : requestName(span);
    const subject = isCall ? span.label : span.model.replace(/^[^/]*\//, "");

    const barClasses = `${barKind(span)} ${failedClass} ${span.end === null ? "open" : ""}`;
    const bars = [this.#renderBar(barClasses, span.start, span.end)];
    const wait = isCall && span.view.wait;
    if (wait) bars.push(this.#renderBar("wait", wait.started_at, wait.ended_at ?? null));

    const level = isCall && span.parent ? 2 : 1;
    return {
      attributes: { class: "span", role: "treeitem", "aria-level": level, "aria-expanded": isExpanded },
      children: [
        el("span", "expander", isExpanded !== undefined && icon("chevron")),
        el("span", `name ${failedClass}`, el("b", "", escapeInvisible(name)), " ", escapeInvisible(subject)),
        el("span", "track", bars),
        el("span", "duration", formatDuration(this.#duration(span))),
      ],
    };
  }

  /**
   * @param {string} classes
   * @param {number} start
   * @param {number | null} end
   */
  #renderBar(classes, start, end) {
    const startPercent = this.#toPercent(this.#axis.position(start));
    const endPercent = this.#toPercent(this.#axis.position(end));
    if (endPercent < 0 || startPercent > 100) return null;

    const left = Math.max(startPercent, 0);
    const width = Math.min(endPercent, 100) - left;
    return setStyles(el("span", `bar ${classes}`), { left: `${left}%`, width: `${width}%` });
  }

  #updateDetail() {
    const span = this.list.current;
    updateChildren(this.#detail, span ? this.#renderSpanDetail(span) : this.#renderTotals());
  }

  #renderTotals() {
    const { requestLog, calls, runs } = this.#session.state;
    const totals = joinWithDots(
      `${formatDuration(this.#axis.length)} at work`,
      formatCount(requestLog.requests.length, "request"),
      formatCount(calls.size, "call"),
    );
    const hint =
      runs.length > 1 ? "The time between runs is left out." : "Choose a row to see what came of it.";
    return [el("p", "title", totals), el("p", "", hint)];
  }

  /** @param {Span} span */
  #renderSpanDetail(span) {
    const timing = `${new Date(span.start).toLocaleTimeString()}, for ${formatDuration(this.#duration(span))}`;
    const { title, result } = span.kind === "call" ? describeCall(span) : describeRequest(span);
    const agent = span.kind === "call" && span.view.agent;
    const links = [
      button("link", () => this.#revealCurrent(), "Show in the conversation"),
      agent && el("a", { href: sessionLink(agent.session, "timeline") }, "Open its timeline"),
    ];
    return [
      el("p", "title", escapeInvisible(title)),
      el("p", "", escapeInvisible(joinWithDots(timing, result))),
      el("p", "links", links),
    ];
  }

  #revealCurrent() {
    const span = this.list.current;
    if (!span) return;
    const topSpan = span.kind === "call" && span.parent ? span.parent : span;
    this.#revealRecord(topSpan.seq);
  }

  /**
   * @param {Span} span
   * @param {MouseEvent} event
   */
  #handleClick(span, event) {
    const isDoubleClick = event.detail === 2;
    if (closestToTarget(event, ".expander")) this.#setExpanded(span, !this.#isExpanded(span));
    else if (isDoubleClick) this.#zoomTo(span);
  }

  /**
   * @param {Span} span
   * @param {KeyboardEvent} event
   */
  #handleKey(span, { key, shiftKey }) {
    const parent = span.kind === "call" && span.parent;
    if (key === "ArrowLeft" && shiftKey) this.#pan(-PAN_FRACTION);
    else if (key === "ArrowRight" && shiftKey) this.#pan(PAN_FRACTION);
    else if (key === "ArrowLeft" && parent) this.list.moveCursor(this.list.items.indexOf(parent));
    else if (key === "ArrowLeft") this.#setExpanded(span, false);
    else if (key === "ArrowRight") this.#setExpanded(span, true);
    else if (key === "+" || key === "=") this.#scaleRange(0.5);
    else if (key === "-") this.#scaleRange(2);
    else if (key === "0") this.#setRange(0, Infinity);
    else if (key === "z") this.#zoomTo(span);
    else if (key === "Enter") this.#revealCurrent();
    else return false;
    return true;
  }

  /** @param {WheelEvent} event */
  #handleWheel(event) {
    const { left, width } = this.#ruler.getBoundingClientRect();
    const { from, to } = this.#range;
    if (event.ctrlKey || event.metaKey) {
      const pointerPosition = from + (to - from) * clamp((event.clientX - left) / width, 0, 1);
      this.#scaleRange(Math.exp(event.deltaY / 200), pointerPosition);
      event.preventDefault();
    } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.#pan((event.deltaX || event.deltaY) / width);
      event.preventDefault();
    }
  }

  /**
   * @param {Span} span
   * @param {boolean} isExpanded
   */
  #setExpanded(span, isExpanded) {
    this.#expandedByUser.set(span, isExpanded);
    this.update();
  }

  /** @param {Span} span */
  #zoomTo(span) {
    const duration = this.#duration(span);
    const margin = duration / 20;
    this.#setRange(this.#axis.position(span.start) - margin, duration + 2 * margin);
  }

  /**
   * @param {number} factor Above 1 zooms out.
   * @param {number} pivot The position on the axis that stays where it is on the screen.
   */
  #scaleRange(factor, pivot = this.#defaultPivot()) {
    const { from, to } = this.#range;
    this.#setRange(pivot - (pivot - from) * factor, (to - from) * factor);
  }

  /** Returns the start of the row under the cursor, or else the middle of the visible range. */
  #defaultPivot() {
    const { from, to } = this.#range;
    const span = this.list.current;
    return span ? clamp(this.#axis.position(span.start), from, to) : (from + to) / 2;
  }

  /** @param {number} fraction Of the visible range. */
  #pan(fraction) {
    const { from, to } = this.#range;
    this.#setRange(from + (to - from) * fraction, to - from);
  }

  /**
   * @param {number} start
   * @param {number} requestedLength
   */
  #setRange(start, requestedLength) {
    const length = Math.max(requestedLength, MIN_RANGE_MS);
    if (length < this.#axis.length) {
      const from = clamp(start, 0, this.#axis.length - length);
      this.#zoomedRange = { from, to: from + length };
    } else {
      this.#zoomedRange = null;
    }
    this.update();
  }
}

/**
 * @param {number} value
 * @param {number} min
 * @param {number} max
 */
function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

/**
 * Returns the CSS class that colours a span's bar.
 * @param {Span} span
 */
function barKind(span) {
  if (span.kind !== "call") return "model";
  if (span.isScript) return "script";
  return span.view.agent ? "agent" : "tool";
}

/** @param {Call} call */
function describeCall({ tool, label, summary, view: { wait } }) {
  const waitingTime = wait?.ended_at
    ? `${formatDuration(wait.ended_at - wait.started_at)} waiting for you`
    : "";
  return { title: `${tool} ${label}`, result: joinWithDots(waitingTime, summary) };
}

/** @param {ModelRequest} request */
function describeRequest(request) {
  const { usage, cost, failure, cacheLoss, model, end } = request;
  const title = `${requestName(request)} to ${model}`;
  if (end === null) return { title, result: "" };
  if (failure) return { title, result: failure };

  const result = joinWithDots(
    `${formatTokens(promptTokens(usage))} in`,
    `${formatCacheShare(usage)} cached`,
    `${formatTokens(usage.output_tokens)} out`,
    cost !== null && formatDollars(cost),
    cacheLoss?.notice.text,
  );
  return { title, result };
}
