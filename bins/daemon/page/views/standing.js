// Says so when the page cannot reach the daemon, and what to do about it.

/** @import { Connection } from "../daemon/connection.js" */
import { el, show } from "../ui/dom.js";

const REASONS = {
  no_token: "This browser has not been let in.",
  used_ticket: "That link has been used, or has expired.",
  stale_token: "The daemon has restarted, and no longer knows this browser.",
};

export class StandingView {
  node = el("div", { class: "standing", role: "alert" });

  /**
   * @param {Connection} connection
   * @param {string} problem Why the tree could not be read.
   */
  update({ state, refusal }, problem) {
    const command = el("code", "", "troupe daemon open");
    /** @type {(title: string, ...advice: (Node | string)[]) => void} */
    const tell = (title, ...advice) => show(this.node, el("strong", "", title), el("span", "", advice));
    if (state === "connecting" || (state === "open" && !problem)) show(this.node);
    else if (state === "open") tell("The tree may be out of date.", problem);
    else if (state === "down")
      tell("The daemon is not answering.", "Trying again. If it has stopped, run ", command);
    else if (state === "refused") tell("The daemon refused this page.", `${refusal} Reload it.`);
    else tell(REASONS[state], "Run ", command, " for a new link.");
  }
}
