// One session: its header, its conversation, its timeline or cost, and the prompt box.

/** @import { Autonomy } from "#protocol" */
/** @import { AgentDirectory } from "../daemon/agent-directory.js" */
/** @import { DaemonClient } from "../daemon/client.js" */
/** @import { KeyedPrompt } from "../model/draft.js" */
/** @import { Tab } from "../util/route.js" */
import { SessionController } from "../daemon/session-controller.js";
import { Draft } from "../model/draft.js";
import { button, el, oncePerFrame, setAttributes, updateChildren } from "../ui/dom.js";
import { figure, icon, statusBadge } from "../ui/widgets.js";
import { baseName, capitalize, formatCacheShare, formatDollars, formatTokens } from "../util/format.js";
import { fleetLink, sessionLink, TABS } from "../util/route.js";
import { AskCard } from "./ask-card.js";
import { Composer, levelPicker } from "./composer.js";
import { ConversationView } from "./conversation.js";
import { CostView } from "./cost.js";
import { TimelineView } from "./timeline.js";

/** How often durations and bars advance while a run records nothing. */
const TICK_MS = 200;

export class SessionView {
  title = "";
  #heading = el("div", "heading");
  #facts = el("p", "facts");
  #figures = el("dl", "figures");
  #tabs = el("nav", { class: "tabs", "aria-label": "Views" });
  #warnings = el("div", "warnings");
  /** Screen readers announce changes to this element. */
  #liveRegion = el("p", { class: "visually-hidden", role: "status" });
  #levelPicker = levelPicker();
  #continueButton = button(
    "button",
    () => this.composer.errors.attempt(() => this.session.finish()),
    "Go on",
  );
  #interruptButton = button("button", () => this.interrupt(), icon("stop"), "Interrupt");
  #conversation;
  #panes;
  /** @type {Tab} */
  #tab = "conversation";
  #timer;
  #isClosed = false;
  update = oncePerFrame(() => {
    if (!this.#isClosed) this.#updateNow();
  });

  /**
   * @param {DaemonClient} client
   * @param {AgentDirectory} directory
   * @param {string} id
   */
  constructor(client, directory, id) {
    const session = new SessionController(client, directory, id, this.update);
    this.session = session;
    this.#conversation = new ConversationView(session);
    this.#panes = {
      timeline: new TimelineView(session, (seq) => this.#revealRecord(seq)),
      cost: new CostView(session, (seq) => this.#revealRecord(seq)),
    };

    const controls = [this.#levelPicker, el("span", "spacer"), this.#continueButton, this.#interruptButton];
    this.composer = new Composer(new Draft(id), (prompt) => this.#send(prompt), controls);
    this.askCard = new AskCard(session, this.composer);
    this.#levelPicker.addEventListener("change", () => {
      const level = /** @type {Autonomy} */ (this.#levelPicker.value);
      this.composer.errors.attempt(() => session.setLevel(level));
    });

    for (const tab of TABS) this.#tabs.append(el("a", { href: sessionLink(id, tab) }, capitalize(tab)));
    this.node = el(
      "div",
      "session",
      el("header", "view-head", el("div", "about", this.#heading, this.#facts), this.#figures, this.#tabs),
      this.#conversation.node,
      el("div", "inspector", this.#panes.timeline.node, this.#panes.cost.node),
      el("div", "dock", el("div", "column", this.#warnings, this.askCard.node, this.composer.node)),
      this.#liveRegion,
    );

    this.#timer = setInterval(() => {
      if (session.isRunning) this.update();
    }, TICK_MS);
  }

  /** @param {Tab} tab */
  showTab(tab) {
    this.#tab = tab;
    this.node.dataset.tab = tab;
    for (const [name, pane] of Object.entries(this.#panes)) pane.node.hidden = name !== tab;
    for (const [index, name] of TABS.entries()) {
      setAttributes(this.#tabs.children[index], { "aria-current": name === tab ? "page" : undefined });
    }
    this.#updateNow();
  }

  /** Focuses the content of the current tab. */
  focus() {
    if (this.#tab === "conversation") this.#conversation.scroller.focus();
    else this.#panes[this.#tab].list.node.focus();
  }

  interrupt() {
    if (this.session.isRunning) this.composer.errors.attempt(() => this.session.interrupt());
  }

  close() {
    this.#isClosed = true;
    clearInterval(this.#timer);
    this.composer.close();
    this.session.follower.close();
  }

  /** @param {KeyedPrompt} prompt */
  #send(prompt) {
    this.#conversation.jumpToEnd();
    return this.session.send(prompt);
  }

  #updateNow() {
    const { state, follower } = this.session;
    this.#updateHeading();
    this.#updateFacts();
    this.#updateFigures();
    this.#updateControls();
    this.composer.clearIfAccepted(state.promptKeys);
    this.askCard.update();
    this.#conversation.update();
    if (this.#tab !== "conversation" && follower.isLoaded) this.#panes[this.#tab].update();
  }

  #updateHeading() {
    const { id, state, follower, status } = this.session;
    this.title = state.title || (follower.isLoaded ? "New session" : id);
    updateChildren(
      this.#heading,
      el("h1", { title: this.title }, this.title),
      follower.isLoaded && statusBadge(status),
    );

    // These two statuses alternate too often to announce.
    const isBusy = status.style === "thinking" || status.style === "working";
    updateChildren(this.#liveRegion, follower.isLoaded && !isBusy && status.label);
  }

  #updateFacts() {
    const { id, state, details } = this.session;
    const { origin } = state;
    const cwd = details?.cwd ?? state.cwd;
    const model = details?.model ?? state.requestLog.model;
    updateChildren(
      this.#facts,
      origin?.parent && el("a", { href: sessionLink(origin.parent) }, `${origin.name} of ${origin.parent}`),
      origin?.fleet && el("a", { href: fleetLink(origin.fleet) }, `${origin.name} in ${origin.fleet}`),
      cwd && el("span", { title: cwd }, baseName(cwd)),
      model && el("span", "", model),
      el("span", "id", id),
    );
  }

  #updateFigures() {
    const { state, details } = this.session;
    const { total, contextTokens } = state.requestLog;
    let context = formatTokens(contextTokens);
    if (details) context += ` / ${formatTokens(details.window).replace(".0", "")}`;

    updateChildren(
      this.#figures,
      figure("Context", context),
      figure("Cached", formatCacheShare(total.usage)),
      figure("Cost", formatDollars(total.cost)),
    );
  }

  #updateControls() {
    const { isRunning, isDelegated, isUnfinished, level, warnings, follower } = this.session;
    if (this.#levelPicker.value !== level) this.#levelPicker.value = level;
    this.#levelPicker.disabled = isDelegated;

    const focusedButton = [this.#interruptButton, this.#continueButton].find(
      (node) => node === document.activeElement,
    );
    this.#interruptButton.hidden = !isRunning;
    this.#continueButton.hidden = !follower.isLoaded || !isUnfinished || isDelegated;
    if (focusedButton?.hidden) this.composer.focus();

    let placeholder = "Send a prompt";
    if (isRunning) placeholder = "Steer: the agent reads it at its next step";
    else if (isDelegated) placeholder = "This agent can be steered only while it runs";
    setAttributes(this.composer.field, { placeholder });

    const warningNodes = warnings.map((warning) => el("p", "notice warn", warning));
    updateChildren(this.#warnings, warningNodes);
  }

  /** @param {number} seq */
  #revealRecord(seq) {
    // A wide window shows the conversation beside the other tabs.
    const isConversationHidden = !this.#conversation.node.offsetParent;
    if (isConversationHidden) {
      location.hash = sessionLink(this.session.id);
      this.showTab("conversation");
    }
    this.#conversation.reveal(seq);
  }
}
