// A session's conversation. Only a stretch of a long one has elements.

/** @import { Session } from "../daemon/session.js" */
/** @import { Entry, TodosEntry } from "../model/journal.js" */
/** @import { Piece } from "../ui/mirror.js" */
import { stateNamed } from "../model/states.js";
import { count, dotted, firstLine, span } from "../text/format.js";
import { Markdown } from "../text/markdown.js";
import { button, el, show } from "../ui/dom.js";
import { someLines } from "../ui/lines.js";
import { Mirror } from "../ui/mirror.js";
import { mark } from "../ui/parts.js";
import { CallView, picture } from "./call.js";

const PAGE = 80;
const MOST = 3 * PAGE;

export class ConversationView {
  /** @type {Mirror<Entry>} */
  #entries = new Mirror(el("div", "entries"), (entry) => this.#pieceOf(entry));
  #earlier = button("more", () => this.#showEarlier());
  #later = button("more", () => this.#showLater());
  #tail = el("div", "tail");
  #column = el("div", "column", this.#earlier, this.#entries.node, this.#later, this.#tail);
  scroller = el(
    "div",
    { class: "scroller", tabindex: 0, role: "region", "aria-label": "Conversation" },
    this.#column,
  );
  #latest = button("latest", () => this.toEnd(), "Jump to latest");
  node = el("div", "conversation", this.scroller, this.#latest);
  #session;
  #from = 0;
  /** Whether it keeps to the end as that grows. */
  #isPinned = true;
  #scrollTop = 0;

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
    this.scroller.addEventListener("scroll", () => this.#scrolled());
    // What the user opens must stay where it is.
    this.#entries.node.addEventListener(
      "click",
      ({ target }) => {
        if (!(/** @type {Element} */ (target).closest("button"))) return;
        this.#isPinned = false;
        requestAnimationFrame(() => this.#scrolled());
      },
      { capture: true },
    );
    const sizes = new ResizeObserver(() => this.#keepToEnd());
    sizes.observe(this.#column);
    sizes.observe(this.scroller);
  }

  update() {
    const { journal, follower } = this.#session;
    const entries = follower.isLoaded ? journal.entries : [];
    if (this.#isPinned || this.#from >= entries.length) this.#from = Math.max(0, entries.length - PAGE);
    const to = Math.min(entries.length, this.#from + MOST);
    this.#entries.show(entries.slice(this.#from, to));
    this.#earlier.hidden = this.#from === 0;
    this.#later.hidden = to === entries.length;
    show(this.#earlier, `Show earlier (${this.#from.toLocaleString("en")})`);
    show(this.#later, `Show later (${(entries.length - to).toLocaleString("en")})`);
    this.#latest.hidden = this.#isPinned;
    show(this.#tail, this.#later.hidden && this.#tailRows());
  }

  toEnd() {
    this.#isPinned = true;
    this.update();
    this.#keepToEnd();
  }

  /** @param {number} seq The first entry from this record on is brought into sight. */
  reveal(seq) {
    const { entries } = this.#session.journal;
    const index = entries.findIndex((it) => it.seq >= seq);
    if (index < 0) return this.toEnd();
    this.#isPinned = false;
    this.#from = Math.max(0, index - PAGE / 2);
    this.update();
    const node = this.#entries.nodeOf(entries[index]);
    node?.scrollIntoView({ block: "center" });
    node?.animate(
      { outline: ["2px solid var(--accent)", "2px solid transparent"], outlineOffset: ["3px", "3px"] },
      1500,
    );
    (node?.querySelector("button") ?? this.scroller).focus({ preventScroll: true });
  }

  #tailRows() {
    const { journal, follower, isRunning } = this.#session;
    if (follower.problem) return [el("p", { class: "problem", role: "alert" }, follower.problem)];
    if (!follower.isLoaded)
      return [
        el("p", "activity", dotted("Reading the journal", journal.seq > 0 && count(journal.seq, "record"))),
      ];
    if (!journal.run) return [];
    if (!isRunning)
      return [el("p", "notice warn", "This run has no end: it was cut short, or another process has it.")];
    const { activity, asks, thought } = journal;
    const line = thought.split("\n").findLast((it) => it.trim()) ?? "";
    const seconds = Math.floor((Date.now() - journal.run.start) / 1000);
    const detail = dotted(
      seconds > 0 && span(1000 * seconds),
      activity === "Thinking" && line.replaceAll("**", ""),
    );
    return [
      el(
        "p",
        "activity",
        mark(stateNamed(asks.size ? "asking" : "thinking")),
        asks.size ? "Waiting for you" : activity,
      ),
      el("p", "activity-detail", detail),
      ...journal.steers.map(({ text }) =>
        el("p", "pending", el("span", "", "At the next step"), firstLine(text)),
      ),
    ];
  }

  /**
   * @param {Entry} entry
   * @returns {Piece}
   */
  #pieceOf(entry) {
    switch (entry.kind) {
      case "prompt": {
        const words = someLines(entry.text.trim().split("\n"), 20, (lines) =>
          el("p", { dir: "auto" }, lines.join("\n")),
        );
        return { node: el("div", "prompt", entry.isSteer && el("span", "label", "Steered"), words) };
      }
      case "text": {
        const markdown = new Markdown();
        return { node: markdown.node, update: () => markdown.show(entry.text) };
      }
      case "call": {
        const view = new CallView(entry, this.#session);
        return { node: view.node, update: () => view.update() };
      }
      case "todos":
        return { node: todoList(entry) };
      case "notice":
        return {
          node: el(
            "p",
            `notice ${entry.tone}`,
            entry.text,
            entry.images?.map((it) => picture(it, this.#session)),
          ),
        };
    }
  }

  #showEarlier() {
    this.#moveStretch(Math.max(0, this.#from - PAGE), this.#from);
  }

  #showLater() {
    this.#moveStretch(this.#from + PAGE, this.#from + MOST - 1);
  }

  /**
   * @param {number} from
   * @param {number} anchor The entry that stays where it is on the screen.
   */
  #moveStretch(from, anchor) {
    const node = this.#entries.nodeOf(this.#session.journal.entries[anchor]);
    const top = () => node?.getBoundingClientRect().top ?? 0;
    const before = top();
    this.#isPinned = false;
    this.#from = from;
    this.update();
    this.scroller.scrollTop += top() - before;
    this.scroller.focus({ preventScroll: true });
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.scroller;
    if (!clientHeight) return;
    // Growth moves the end away too, so only a move upwards lets go of it.
    if (scrollHeight - scrollTop - clientHeight < 8) this.#isPinned ||= Boolean(this.#later.hidden);
    else if (scrollTop < this.#scrollTop) this.#isPinned = false;
    this.#scrollTop = scrollTop;
    this.#latest.hidden = this.#isPinned;
  }

  #keepToEnd() {
    if (!this.#isPinned) return;
    this.scroller.scrollTop = this.scroller.scrollHeight;
    this.#scrollTop = this.scroller.scrollTop;
  }
}

/** @param {TodosEntry} entry */
function todoList({ todos }) {
  const states = {
    pending: stateNamed("waiting"),
    in_progress: { ...stateNamed("asleep"), word: "In progress" },
    completed: stateNamed("done"),
  };
  return el(
    "ul",
    { class: "todos", "aria-label": "To-dos" },
    todos.map((it) => el("li", it.status, mark(states[it.status]), it.content)),
  );
}
