// The whole page: the side bar, and whichever view the address names.

/** @import { Connection } from "./daemon/connection.js" */
/** @import { Tab } from "./route.js" */
import { Roster } from "./daemon/roster.js";
import { Outline } from "./model/outline.js";
import { currentRoute, fleetLink, sessionLink, START_LINK } from "./route.js";
import { el, perFrame } from "./ui/dom.js";
import { icon, iconButton } from "./ui/parts.js";
import { switchTheme } from "./ui/theme.js";
import { FleetView } from "./views/fleet.js";
import { bindKeys } from "./views/keys.js";
import { SessionView } from "./views/session.js";
import { StandingView } from "./views/standing.js";
import { StartView } from "./views/start.js";
import { TreeView } from "./views/tree.js";

export class App {
  #main = el("main");
  #standing = new StandingView();
  #outline = new Outline();
  #connection;
  #roster;
  #tree;
  /** @type {StartView | SessionView | FleetView | null} */
  #view = null;
  /** The link of what is on show, less its tab. */
  #link = "";
  #draw = perFrame(() => this.#update());

  /** @param {Connection} connection */
  constructor(connection) {
    this.#connection = connection;
    const roster = (this.#roster = new Roster(connection));
    this.#tree = new TreeView(roster, this.#outline, (link) => this.#openFromTree(link));
    roster.wantsTasks = (fleet) => this.#link === fleetLink(fleet.id) || this.#outline.showsTasks(fleet);
    roster.addEventListener("change", () => {
      this.#session?.session.check();
      // A hidden page gets no frames.
      this.#entitle();
      this.#draw();
    });
    connection.addEventListener("change", () => {
      if (connection.state === "open") this.#session?.session.follower.wake();
      this.#draw();
    });
    addEventListener("resize", this.#draw);

    const keys = bindKeys(
      {
        n: ["Start an agent", () => this.#startAnew()],
        t: ["Go to the tree", () => this.#goToTree(this.#tree.list.node)],
        "/": ["Filter it", () => this.#goToTree(this.#tree.filter)],
        i: ["Write a prompt", () => this.#view instanceof FleetView || this.#view?.composer.focus()],
        a: ["Go to what waits for you", () => this.#goToAsk()],
        1: ["Conversation", () => this.#showTab("conversation")],
        2: ["Timeline", () => this.#showTab("timeline")],
        3: ["Cost", () => this.#showTab("cost")],
        X: ["Interrupt the agent", () => this.#session?.interrupt()],
        "?": ["These keys", () => keys.showModal()],
      },
      () => this.#leaveField(),
    );
    const start = el(
      "a",
      { class: "button", href: START_LINK, onclick: () => this.#startAnew() },
      icon("plus"),
      "New agent",
    );
    const brand = el("span", "brand", el("img", { src: "/icon.svg", alt: "" }), "Troupe");
    const foot = [
      iconButton("theme", "Switch between light and dark", switchTheme),
      iconButton("keys", "Keys", () => keys.showModal()),
    ];
    const side = el(
      "aside",
      "side",
      el("header", "", brand, start),
      this.#tree.node,
      el("footer", "", this.#tree.summary, foot),
    );
    const menu = iconButton("menu", "Agents", () =>
      this.#showSide(!this.node.classList.contains("shows-side")),
    );
    menu.classList.add("opens-side");
    this.#main.addEventListener("pointerdown", () => this.#showSide(false));
    this.node = el(
      "div",
      "app",
      side,
      el("div", "stage", this.#standing.node, el("div", "frame", menu, this.#main)),
      keys,
    );
  }

  get #session() {
    return this.#view instanceof SessionView ? this.#view : null;
  }

  /** Shows what the address names. */
  route() {
    const { view, id, tab } = currentRoute();
    const link = { start: START_LINK, session: sessionLink(id), fleet: fleetLink(id) }[view];
    if (link !== this.#link) {
      const hadFocus = this.#main.contains(document.activeElement);
      this.#link = link;
      this.#session?.close();
      if (view === "session") this.#view = new SessionView(this.#connection, this.#roster, id);
      else if (view === "fleet") this.#view = new FleetView(this.#connection, this.#roster, id);
      else this.#view = new StartView(this.#connection, (opened) => this.#begin(opened));
      this.#main.replaceChildren(this.#view.node);
      this.#session?.showTab(tab);
      if (view === "fleet") this.#roster.refresh();
      if (this.#view instanceof StartView) this.#view.composer.focus();
      else if (hadFocus) this.#view.focus();
    } else {
      this.#session?.showTab(tab);
    }
    this.#update();
  }

  #update() {
    this.#standing.update(this.#connection, this.#roster.problem);
    this.node.dataset.connection = this.#connection.state;
    // With nothing ever loaded, there is only the reason to show.
    this.node.classList.toggle("is-shut", !this.#connection.about);
    const wasShut = this.#main.inert;
    this.#main.inert = !this.#connection.about;
    if (wasShut && this.#view instanceof StartView) this.#view.composer.focus();
    this.#tree.update(this.#link);
    this.#view?.update();
    this.#entitle();
  }

  #entitle() {
    const asking = this.#roster.sessions.reduce((sum, it) => sum + it.asking, 0);
    document.title = `${asking ? `(${asking}) ` : ""}${this.#view?.title ? `${this.#view.title} · ` : ""}Troupe`;
  }

  /** @param {string} link */
  #go(link) {
    location.hash = link;
    // The event comes later, and a key may come before it.
    this.route();
    this.#showSide(false);
  }

  /** @param {string} link */
  #openFromTree(link) {
    const { view, tab } = currentRoute();
    const keepsTab = view === "session" && tab !== "conversation" && link.startsWith(sessionLink(""));
    this.#go(keepsTab ? `${link}/${tab}` : link);
    if (!this.#tree.node.offsetParent) this.#leaveField();
  }

  /** @param {import("#protocol").Opened} opened */
  #begin({ session_id, warnings }) {
    this.#go(sessionLink(session_id));
    const view = this.#session;
    if (!view) return;
    view.session.adopt(warnings);
    view.composer.focus();
    view.composer.submit();
  }

  #startAnew() {
    this.#go(START_LINK);
    if (this.#view instanceof StartView) this.#view.composer.focus();
  }

  /** @param {Tab} tab */
  #showTab(tab) {
    if (!this.#session) return;
    this.#go(sessionLink(this.#session.session.id, tab));
    this.#session.focus();
  }

  /** @param {HTMLElement} target */
  #goToTree(target) {
    this.#showSide(true);
    const { list } = this.#tree;
    const chosen = list.items.findIndex((it) => it.link === this.#link);
    if (chosen >= 0) list.moveTo(chosen);
    target.focus();
  }

  #goToAsk() {
    const card = this.#session?.ask.node;
    if (card && !card.hidden) return card.focus();
    const asking = this.#roster.sessions.find((it) => it.asking);
    if (!asking) return;
    this.#go(sessionLink(asking.session_id));
    this.#session?.ask.focusWhenShown();
  }

  #leaveField() {
    if (document.activeElement === this.#tree.filter) this.#tree.list.node.focus();
    else if (this.#view instanceof StartView) /** @type {HTMLElement} */ (document.activeElement).blur();
    else this.#view?.focus();
  }

  /**
   * In a narrow window the side bar is a drawer.
   * @param {boolean} isShown
   */
  #showSide(isShown) {
    this.node.classList.toggle("shows-side", isShown);
  }
}
