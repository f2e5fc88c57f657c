// A session's conversation. Only a range of a long conversation's entries has elements.

/** @import { SessionController } from "../daemon/session-controller.js" */
/** @import { Entry, NoticeEntry, PromptEntry, Run, TodosEntry } from "../model/session-state.js" */
/** @import { ItemView } from "../ui/keyed-children.js" */
import { statusByName } from "../model/status.js";
import { MarkdownView } from "../text/markdown.js";
import { button, closestToTarget, el, updateChildren } from "../ui/dom.js";
import { expandableLines } from "../ui/expandable-lines.js";
import { KeyedChildren } from "../ui/keyed-children.js";
import { statusIcon } from "../ui/widgets.js";
import { firstLine, formatCount, formatDuration, formatNumber, joinWithDots } from "../util/format.js";
import { CallEntryView, renderImage } from "./call.js";

const ENTRIES_PER_PAGE = 80;
const MAX_RENDERED_ENTRIES = 3 * ENTRIES_PER_PAGE;
const PROMPT_LINES = 20;
const HIGHLIGHT_MS = 1500;
const HIGHLIGHT_KEYFRAMES = {
  outline: ["2px solid var(--accent)", "2px solid transparent"],
  outlineOffset: ["3px", "3px"],
};
const TODO_STATUSES = {
  pending: statusByName("waiting"),
  in_progress: { ...statusByName("asleep"), label: "In progress" },
  completed: statusByName("done"),
};

export class ConversationView {
  /** @type {KeyedChildren<Entry>} */
  #entries = new KeyedChildren(el("div", "entries"), (entry) => this.#createEntryView(entry));
  #earlierButton = button("more", () => this.#showEarlier());
  #laterButton = button("more", () => this.#showLater());
  #footer = el("div", "conversation-footer");
  #column = el("div", "column", this.#earlierButton, this.#entries.node, this.#laterButton, this.#footer);
  scroller = el(
    "div",
    { class: "scroller", tabindex: 0, role: "region", "aria-label": "Conversation" },
    this.#column,
  );
  #latestButton = button("latest", () => this.jumpToEnd(), "Jump to latest");
  node = el("div", "conversation", this.scroller, this.#latestButton);
  #session;
  /** The index of the first entry that has an element. */
  #firstIndex = 0;
  /** Whether the view stays scrolled to the end as the conversation grows. */
  #followsEnd = true;
  #lastScrollTop = 0;

  /** @param {SessionController} session */
  constructor(session) {
    this.#session = session;
    this.scroller.addEventListener("scroll", () => this.#handleScroll());
    this.#entries.node.addEventListener("click", (event) => this.#handleClick(event), { capture: true });

    const resizeObserver = new ResizeObserver(() => this.#scrollToEndIfFollowing());
    resizeObserver.observe(this.#column);
    resizeObserver.observe(this.scroller);
  }

  update() {
    const { state, follower } = this.#session;
    const entries = follower.isLoaded ? state.entries : [];
    if (this.#followsEnd || this.#firstIndex >= entries.length) {
      this.#firstIndex = Math.max(0, entries.length - ENTRIES_PER_PAGE);
    }
    const endIndex = Math.min(entries.length, this.#firstIndex + MAX_RENDERED_ENTRIES);
    this.#entries.setItems(entries.slice(this.#firstIndex, endIndex));

    const laterCount = entries.length - endIndex;
    this.#earlierButton.hidden = this.#firstIndex === 0;
    this.#laterButton.hidden = laterCount === 0;
    this.#latestButton.hidden = this.#followsEnd;
    updateChildren(this.#earlierButton, `Show earlier (${formatNumber(this.#firstIndex)})`);
    updateChildren(this.#laterButton, `Show later (${formatNumber(laterCount)})`);
    updateChildren(this.#footer, laterCount === 0 && this.#renderFooter());
  }

  jumpToEnd() {
    this.#followsEnd = true;
    this.update();
    this.#scrollToEndIfFollowing();
  }

  /**
   * Scrolls to the first entry at or after a record, and highlights that entry.
   * @param {number} seq
   */
  reveal(seq) {
    const { entries } = this.#session.state;
    const index = entries.findIndex((entry) => entry.seq >= seq);
    if (index < 0) {
      this.jumpToEnd();
      return;
    }

    this.#showRangeFrom(index - ENTRIES_PER_PAGE / 2);
    const node = this.#entries.nodeFor(entries[index]);
    node?.scrollIntoView({ block: "center" });
    node?.animate(HIGHLIGHT_KEYFRAMES, HIGHLIGHT_MS);
    const focusTarget = node?.querySelector("button") ?? this.scroller;
    focusTarget.focus({ preventScroll: true });
  }

  #renderFooter() {
    const { state, follower, isRunning } = this.#session;
    if (follower.error) return [el("p", { class: "error", role: "alert" }, follower.error)];
    if (!follower.isLoaded) {
      const progress = state.seq > 0 && formatCount(state.seq, "record");
      return [el("p", "activity", joinWithDots("Reading the journal", progress))];
    }
    if (!state.openRun) return [];
    if (!isRunning) {
      return [el("p", "notice warn", "This run has no end: it was cut short, or another process has it.")];
    }
    return this.#renderActivity(state.openRun);
  }

  /** @param {Run} run */
  #renderActivity(run) {
    const { activity, pendingAsks, pendingSteers, reasoningTail } = this.#session.state;
    const isAsking = pendingAsks.size > 0;
    const icon = statusIcon(statusByName(isAsking ? "asking" : "thinking"));

    const seconds = Math.floor((Date.now() - run.start) / 1000);
    const reasoningLine = reasoningTail.split("\n").findLast((line) => line.trim()) ?? "";
    const detail = joinWithDots(
      seconds > 0 && formatDuration(1000 * seconds),
      activity === "Thinking" && reasoningLine.replaceAll("**", ""),
    );
    return [
      el("p", "activity", icon, isAsking ? "Waiting for you" : activity),
      el("p", "activity-detail", detail),
      ...pendingSteers.map(({ text }) =>
        el("p", "pending", el("span", "", "At the next step"), firstLine(text)),
      ),
    ];
  }

  /**
   * @param {Entry} entry
   * @returns {ItemView}
   */
  #createEntryView(entry) {
    switch (entry.kind) {
      case "prompt":
        return { node: renderPrompt(entry) };
      case "text": {
        const markdown = new MarkdownView();
        return { node: markdown.node, update: () => markdown.setText(entry.text) };
      }
      case "call":
        return new CallEntryView(entry, this.#session);
      case "todos":
        return { node: renderTodos(entry) };
      case "notice":
        return { node: renderNotice(entry, this.#session) };
    }
  }

  #showEarlier() {
    this.#moveRange(this.#firstIndex - ENTRIES_PER_PAGE, this.#firstIndex);
  }

  #showLater() {
    this.#moveRange(this.#firstIndex + ENTRIES_PER_PAGE, this.#firstIndex + MAX_RENDERED_ENTRIES - 1);
  }

  /**
   * @param {number} firstIndex
   * @param {number} anchorIndex The entry that stays where it is on the screen.
   */
  #moveRange(firstIndex, anchorIndex) {
    const anchor = this.#entries.nodeFor(this.#session.state.entries[anchorIndex]);
    const anchorTop = () => anchor?.getBoundingClientRect().top ?? 0;
    const topBefore = anchorTop();
    this.#showRangeFrom(firstIndex);
    this.scroller.scrollTop += anchorTop() - topBefore;
    this.scroller.focus({ preventScroll: true });
  }

  /** @param {number} firstIndex */
  #showRangeFrom(firstIndex) {
    this.#followsEnd = false;
    this.#firstIndex = Math.max(0, firstIndex);
    this.update();
  }

  /** @param {MouseEvent} event */
  #handleClick(event) {
    if (!closestToTarget(event, "button")) return;
    // An entry that the user expands must not scroll away.
    this.#followsEnd = false;
    requestAnimationFrame(() => this.#handleScroll());
  }

  #handleScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.scroller;
    if (clientHeight === 0) return;

    // New entries move the end away too, so only scrolling up stops the view from following the end.
    const isAtBottom = scrollHeight - scrollTop - clientHeight < 8;
    if (isAtBottom) this.#followsEnd ||= Boolean(this.#laterButton.hidden);
    else if (scrollTop < this.#lastScrollTop) this.#followsEnd = false;
    this.#lastScrollTop = scrollTop;
    this.#latestButton.hidden = this.#followsEnd;
  }

  #scrollToEndIfFollowing() {
    if (!this.#followsEnd) return;
    this.scroller.scrollTop = this.scroller.scrollHeight;
    this.#lastScrollTop = this.scroller.scrollTop;
  }
}

/** @param {PromptEntry} entry */
function renderPrompt({ text, isSteer }) {
  const lines = text.trim().split("\n");
  const body = expandableLines(lines, PROMPT_LINES, (shownLines) =>
    el("p", { dir: "auto" }, shownLines.join("\n")),
  );
  return el("div", "prompt", isSteer && el("span", "label", "Steered"), body);
}

/** @param {TodosEntry} entry */
function renderTodos({ todos }) {
  const items = todos.map((todo) =>
    el("li", todo.status, statusIcon(TODO_STATUSES[todo.status]), todo.content),
  );
  return el("ul", { class: "todos", "aria-label": "To-dos" }, items);
}

/**
 * @param {NoticeEntry} entry
 * @param {SessionController} session
 */
function renderNotice({ notice, images }, session) {
  const imageNodes = images.map((image) => renderImage(image, session));
  return el("p", `notice ${notice.tone}`, notice.text, imageNodes);
}
