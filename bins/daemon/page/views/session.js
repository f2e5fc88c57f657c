// One session: its heading, its conversation, and its timeline or its cost.

/** @import { Autonomy } from "#protocol" */
/** @import { Connection } from "../daemon/connection.js" */
/** @import { Roster } from "../daemon/roster.js" */
/** @import { Tab } from "../route.js" */
import { Session } from "../daemon/session.js";
import { Draft } from "../model/draft.js";
import { fleetLink, sessionLink, TABS } from "../route.js";
import { baseName, cacheShare, dollars, short } from "../text/format.js";
import { button, el, perFrame, setAttributes, show } from "../ui/dom.js";
import { badge, figure, icon } from "../ui/parts.js";
import { AskView } from "./ask.js";
import { Composer, levelPicker } from "./composer.js";
import { ConversationView } from "./conversation.js";
import { CostView } from "./cost.js";
import { TimelineView } from "./timeline.js";

/** How often clocks and bars move while nothing is recorded. */
const TICK_MS = 200;

export class SessionView {
  title = "";
  #heading = el("div", "heading");
  #facts = el("p", "facts");
  #figures = el("dl", "figures");
  #tabs = el("nav", { class: "tabs", "aria-label": "Views" });
  #warnings = el("div", "warnings");
  #announcer = el("p", { class: "unseen", role: "status" });
  #inspector = el("div", "inspector");
  #level = levelPicker();
  #goOn = button("button", () => this.composer.problem.attempt(() => this.session.finish()), "Go on");
  #stop = button("button", () => this.interrupt(), icon("stop"), "Interrupt");
  /** @type {Tab} */
  #tab = "conversation";
  #timer;
  #isClosed = false;
  update = perFrame(() => this.#isClosed || this.#draw());

  /**
   * @param {Connection} connection
   * @param {Roster} roster
   * @param {string} id
   */
  constructor(connection, roster, id) {
    const session = (this.session = new Session(connection, roster, id, this.update));
    this.conversation = new ConversationView(session);
    /** @param {number} seq */
    const reveal = (seq) => this.#reveal(seq);
    this.panes = { timeline: new TimelineView(session, reveal), cost: new CostView(session, reveal) };
    /** @param {{text: string, key: string}} prompt */
    const send = (prompt) => (this.conversation.toEnd(), session.send(prompt));
    this.composer = new Composer(new Draft(id), send, [
      this.#level,
      el("span", "spacer"),
      this.#goOn,
      this.#stop,
    ]);
    this.ask = new AskView(session, this.composer);
    this.#level.addEventListener("change", () => {
      this.composer.problem.attempt(() => session.setAuto(/** @type {Autonomy} */ (this.#level.value)));
    });
    this.#inspector.append(this.panes.timeline.node, this.panes.cost.node);
    const header = el(
      "header",
      "view-head",
      el("div", "about", this.#heading, this.#facts),
      this.#figures,
      this.#tabs,
    );
    const dock = el("div", "dock", el("div", "column", this.#warnings, this.ask.node, this.composer.node));
    this.node = el("div", "session", header, this.conversation.node, this.#inspector, dock, this.#announcer);
    this.#timer = setInterval(() => session.isRunning && this.update(), TICK_MS);
  }

  /** @param {Tab} tab */
  showTab(tab) {
    this.#tab = tab;
    this.node.dataset.tab = tab;
    for (const [name, pane] of Object.entries(this.panes)) pane.node.hidden = name !== tab;
    this.#draw();
  }

  /** Gives the keys to whatever the tab shows. */
  focus() {
    (this.#tab === "conversation" ? this.conversation.scroller : this.panes[this.#tab].list.node).focus();
  }

  interrupt() {
    if (this.session.isRunning) this.composer.problem.attempt(() => this.session.interrupt());
  }

  close() {
    this.#isClosed = true;
    clearInterval(this.#timer);
    this.composer.close();
    this.session.follower.close();
  }

  #draw() {
    const { journal, follower } = this.session;
    this.#drawHead();
    this.#drawControls();
    this.composer.settle(journal.keys);
    this.ask.update();
    this.conversation.update();
    if (this.#tab !== "conversation" && follower.isLoaded) this.panes[this.#tab].update();
  }

  #drawHead() {
    const { id, journal, follower, state, status } = this.session;
    const { origin, ledger } = journal;
    this.title = journal.title || (follower.isLoaded ? "New session" : id);
    show(this.#heading, el("h1", { title: this.title }, this.title), follower.isLoaded && badge(state));
    show(
      this.#announcer,
      follower.isLoaded && state.mark !== "thinking" && state.mark !== "working" && state.word,
    );
    const cwd = status?.cwd ?? journal.cwd;
    const model = status?.model ?? ledger.model;
    show(
      this.#facts,
      origin?.parent && el("a", { href: sessionLink(origin.parent) }, `${origin.name} of ${origin.parent}`),
      origin?.fleet && el("a", { href: fleetLink(origin.fleet) }, `${origin.name} in ${origin.fleet}`),
      cwd && el("span", { title: cwd }, baseName(cwd)),
      model && el("span", "", model),
      el("span", "id", id),
    );
    const { cost, usage } = ledger.total;
    const context =
      short(ledger.contextTokens) + (status ? ` / ${short(status.window).replace(".0", "")}` : "");
    show(
      this.#figures,
      figure("Context", context),
      figure("Cached", cacheShare(usage)),
      figure("Cost", dollars(cost)),
    );
    if (!this.#tabs.firstChild)
      this.#tabs.append(
        ...TABS.map((tab) => el("a", { href: sessionLink(id, tab) }, tab[0].toUpperCase() + tab.slice(1))),
      );
    TABS.forEach((tab, at) =>
      setAttributes(this.#tabs.children[at], { "aria-current": tab === this.#tab ? "page" : undefined }),
    );
  }

  #drawControls() {
    const { isRunning, isAssigned, isUnfinished, auto, warnings, follower } = this.session;
    if (this.#level.value !== auto) this.#level.value = auto;
    this.#level.disabled = isAssigned;
    const hadFocus = [this.#stop, this.#goOn].find((it) => it === document.activeElement);
    this.#stop.hidden = !isRunning;
    this.#goOn.hidden = !follower.isLoaded || !isUnfinished || isAssigned;
    if (hadFocus?.hidden) this.composer.focus();
    const atRest = isAssigned ? "This agent can be steered only while it runs" : "Send a prompt";
    setAttributes(this.composer.field, {
      placeholder: isRunning ? "Steer: the agent reads it at its next step" : atRest,
    });
    show(
      this.#warnings,
      warnings.map((it) => el("p", "notice warn", it)),
    );
  }

  /** @param {number} seq */
  #reveal(seq) {
    // In a wide window the conversation is on show already.
    if (!this.conversation.node.offsetParent) {
      location.hash = sessionLink(this.session.id);
      this.showTab("conversation");
    }
    this.conversation.reveal(seq);
  }
}
