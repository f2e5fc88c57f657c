// Says when the page cannot reach the daemon, and what to do about it.

/** @import { DaemonClient } from "../daemon/client.js" */
import { el, updateChildren } from "../ui/dom.js";

const LOGIN_FAILURES = {
  no_token: "This browser has not been let in.",
  used_ticket: "That link has been used, or has expired.",
  stale_token: "The daemon has restarted, and no longer knows this browser.",
};

export class ConnectionBanner {
  node = el("div", { class: "connection-banner", role: "alert" });

  /**
   * @param {DaemonClient} client
   * @param {string} treeError Why the tree could not be read.
   */
  update({ state, refusal }, treeError) {
    const command = el("code", "", "troupe daemon open");
    if (state === "connecting" || (state === "open" && !treeError)) {
      updateChildren(this.node);
    } else if (state === "open") {
      this.#show("The tree may be out of date.", treeError);
    } else if (state === "down") {
      this.#show("The daemon is not answering.", "Trying again. If it has stopped, run ", command);
    } else if (state === "refused") {
      this.#show("The daemon refused this page.", `${refusal} Reload it.`);
    } else {
      this.#show(LOGIN_FAILURES[state], "Run ", command, " for a new link.");
    }
  }

  /**
   * @param {string} title
   * @param {...(Node | string)} advice
   */
  #show(title, ...advice) {
    updateChildren(this.node, el("strong", "", title), el("span", "", advice));
  }
}
