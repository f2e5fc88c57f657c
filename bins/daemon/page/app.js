// The whole page: the sidebar, and the view that the URL names.

/** @import { OpenedSession } from "#protocol" */
/** @import { DaemonClient } from "./daemon/client.js" */
/** @import { Route, Tab } from "./util/route.js" */
import { AgentDirectory } from "./daemon/agent-directory.js";
import { el, oncePerFrame } from "./ui/dom.js";
import { toggleTheme } from "./ui/theme.js";
import { icon, iconButton } from "./ui/widgets.js";
import { currentRoute, fleetLink, sessionLink, START_LINK } from "./util/route.js";
import { ConnectionBanner } from "./views/connection-banner.js";
import { FleetView } from "./views/fleet.js";
import { SessionView } from "./views/session.js";
import { bindShortcuts } from "./views/shortcuts.js";
import { StartView } from "./views/start.js";
import { TreeView } from "./views/tree.js";

export class App {
  node = el("div", "app");
  #main = el("main");
  #banner = new ConnectionBanner();
  #client;
  #directory;
  #tree;
  /** @type {StartView | SessionView | FleetView | null} */
  #view = null;
  /** The link to the current view, without its tab. */
  #link = "";
  #scheduleUpdate = oncePerFrame(() => this.#update());

  /** @param {DaemonClient} client */
  constructor(client) {
    this.#client = client;
    this.#directory = new AgentDirectory(client);
    this.#tree = new TreeView(this.#directory, (link) => this.#openFromTree(link));
    this.#directory.needsAllTasks = (fleet) =>
      this.#link === fleetLink(fleet.id) || this.#tree.showsTasks(fleet);

    this.#directory.addEventListener("change", () => {
      this.#sessionView?.session.followIfChanged();
      // A hidden page gets no animation frames, but its title is still visible.
      this.#updateTitle();
      this.#scheduleUpdate();
    });
    client.addEventListener("change", () => {
      if (client.state === "open") this.#sessionView?.session.follower.follow();
      this.#scheduleUpdate();
    });
    addEventListener("resize", this.#scheduleUpdate);
    this.#main.addEventListener("pointerdown", () => this.#setDrawerOpen(false));

    const shortcutDialog = this.#bindShortcuts();
    const drawerButton = iconButton("menu", "Agents", () => this.node.classList.toggle("is-drawer-open"));
    drawerButton.classList.add("drawer-button");
    const workspace = el("div", "workspace", this.#banner.node, el("div", "frame", drawerButton, this.#main));
    this.node.append(this.#createSidebar(shortcutDialog), workspace, shortcutDialog);
  }

  get #sessionView() {
    return this.#view instanceof SessionView ? this.#view : null;
  }

  showCurrentRoute() {
    const route = currentRoute();
    const links = { start: START_LINK, session: sessionLink(route.id), fleet: fleetLink(route.id) };
    if (links[route.view] === this.#link) {
      this.#sessionView?.showTab(route.tab);
    } else {
      this.#link = links[route.view];
      this.#replaceView(route);
    }
    this.#update();
  }

  /** @param {Route} route */
  #replaceView(route) {
    const hadFocus = this.#main.contains(document.activeElement);
    this.#sessionView?.close();
    this.#view = this.#createView(route);
    this.#main.replaceChildren(this.#view.node);
    this.#sessionView?.showTab(route.tab);
    if (route.view === "fleet") this.#directory.refresh();
    if (hadFocus || route.view === "start") this.#view.focus();
  }

  /** @param {Route} route */
  #createView({ view, id }) {
    if (view === "session") return new SessionView(this.#client, this.#directory, id);
    if (view === "fleet") return new FleetView(this.#client, this.#directory, id);
    return new StartView(this.#client, (opened) => this.#showNewSession(opened));
  }

  /** @param {HTMLDialogElement} shortcutDialog */
  #createSidebar(shortcutDialog) {
    const brand = el("span", "brand", el("img", { src: "/icon.svg", alt: "" }), "Troupe");
    const startAttributes = { class: "button", href: START_LINK, onclick: () => this.#goToStart() };
    const header = el("header", "", brand, el("a", startAttributes, icon("plus"), "New agent"));
    const footer = el(
      "footer",
      "",
      this.#tree.summary,
      iconButton("theme", "Switch between light and dark", toggleTheme),
      iconButton("keys", "Keys", () => shortcutDialog.showModal()),
    );
    return el("aside", "sidebar", header, this.#tree.node, footer);
  }

  /** Returns the dialog that lists the shortcuts. */
  #bindShortcuts() {
    const dialog = bindShortcuts(
      {
        n: { label: "Start an agent", run: () => this.#goToStart() },
        t: { label: "Go to the tree", run: () => this.#goToTree(this.#tree.list.node) },
        "/": { label: "Filter it", run: () => this.#goToTree(this.#tree.filterField) },
        i: { label: "Write a prompt", run: () => this.#goToComposer() },
        a: { label: "Go to what waits for you", run: () => this.#goToAsk() },
        1: { label: "Conversation", run: () => this.#goToTab("conversation") },
        2: { label: "Timeline", run: () => this.#goToTab("timeline") },
        3: { label: "Cost", run: () => this.#goToTab("cost") },
        X: { label: "Interrupt the agent", run: () => this.#sessionView?.interrupt() },
        "?": { label: "These keys", run: () => dialog.showModal() },
      },
      () => this.#leaveField(),
    );
    return dialog;
  }

  #update() {
    this.#banner.update(this.#client, this.#directory.error);
    this.node.dataset.connection = this.#client.state;

    // Until the first connection there is nothing to show but the banner.
    const hasConnected = this.#client.about !== null;
    const wasInert = this.#main.inert;
    this.node.classList.toggle("banner-only", !hasConnected);
    this.#main.inert = !hasConnected;
    if (wasInert && this.#view instanceof StartView) this.#view.focus();

    this.#tree.update(this.#link);
    this.#view?.update();
    this.#updateTitle();
  }

  #updateTitle() {
    const askCount = this.#directory.sessions.reduce((sum, agent) => sum + agent.asking, 0);
    const prefix = askCount > 0 ? `(${askCount}) ` : "";
    const viewTitle = this.#view?.title ? `${this.#view.title} · ` : "";
    document.title = `${prefix}${viewTitle}Troupe`;
  }

  /** @param {string} link */
  #navigate(link) {
    location.hash = link;
    // The next key may be pressed before `hashchange` fires.
    this.showCurrentRoute();
    this.#setDrawerOpen(false);
  }

  /** @param {string} link */
  #openFromTree(link) {
    const { view, tab } = currentRoute();
    const keepsTab = view === "session" && tab !== "conversation" && link.startsWith(sessionLink(""));
    this.#navigate(keepsTab ? `${link}/${tab}` : link);

    const isTreeHidden = !this.#tree.node.offsetParent;
    if (isTreeHidden) this.#leaveField();
  }

  /**
   * Shows the session that the start view has opened, and sends its first prompt.
   * @param {OpenedSession} opened
   */
  #showNewSession({ session_id, warnings }) {
    this.#navigate(sessionLink(session_id));
    const view = this.#sessionView;
    if (!view) return;

    view.session.markJustOpened(warnings);
    view.composer.focus();
    view.composer.submit();
  }

  #goToStart() {
    this.#navigate(START_LINK);
    this.#view?.focus();
  }

  #goToComposer() {
    if (!(this.#view instanceof FleetView)) this.#view?.composer.focus();
  }

  /** @param {Tab} tab */
  #goToTab(tab) {
    if (!this.#sessionView) return;
    this.#navigate(sessionLink(this.#sessionView.session.id, tab));
    this.#sessionView.focus();
  }

  /** @param {HTMLElement} focusTarget */
  #goToTree(focusTarget) {
    this.#setDrawerOpen(true);
    this.#tree.moveCursorToSelection();
    focusTarget.focus();
  }

  #goToAsk() {
    const card = this.#sessionView?.askCard.node;
    if (card && !card.hidden) {
      card.focus();
      return;
    }

    const askingAgent = this.#directory.sessions.find((agent) => agent.asking);
    if (!askingAgent) return;
    this.#navigate(sessionLink(askingAgent.session_id));
    this.#sessionView?.askCard.focusWhenShown();
  }

  /** Moves the focus out of a text field, so that the shortcuts work. */
  #leaveField() {
    const focused = /** @type {HTMLElement} */ (document.activeElement);
    if (focused === this.#tree.filterField) this.#tree.list.node.focus();
    else if (this.#view instanceof StartView) focused.blur();
    else this.#view?.focus();
  }

  /**
   * In a narrow window the sidebar is a drawer.
   * @param {boolean} isOpen
   */
  #setDrawerOpen(isOpen) {
    this.node.classList.toggle("is-drawer-open", isOpen);
  }
}
