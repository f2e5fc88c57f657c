// What the address says is on show.

export const TABS = /** @type {const} */ (["conversation", "timeline", "cost"]);
export const START_LINK = "#/";

/**
 * @typedef {typeof TABS[number]} Tab
 * @typedef {{view: "start" | "session" | "fleet", id: string, tab: Tab}} Route
 */

/**
 * @param {string} id
 * @param {Tab} tab
 */
export function sessionLink(id, tab = "conversation") {
  return `#/session/${encodeURIComponent(id)}${tab === "conversation" ? "" : `/${tab}`}`;
}

/** @param {string} id */
export function fleetLink(id) {
  return `#/fleet/${encodeURIComponent(id)}`;
}

/** @returns {Route} */
export function currentRoute() {
  const [, view, id, tab] = location.hash.split("/");
  try {
    if ((view === "session" || view === "fleet") && id) {
      return { view, id: decodeURIComponent(id), tab: TABS.find((it) => it === tab) ?? "conversation" };
    }
  } catch {
    // An address that is mistyped leads to the start.
  }
  return { view: "start", id: "", tab: "conversation" };
}
