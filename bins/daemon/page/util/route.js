// Reads and writes the URL fragment, which names the view to show.

export const TABS = /** @type {const} */ (["conversation", "timeline", "cost"]);
export const START_LINK = "#/";

/**
 * @typedef {typeof TABS[number]} Tab
 * @typedef {{view: "start" | "session" | "fleet", id: string, tab: Tab}} Route
 */

/** @type {Route} */
const START_ROUTE = { view: "start", id: "", tab: "conversation" };

/**
 * @param {string} id
 * @param {Tab} tab
 */
export function sessionLink(id, tab = "conversation") {
  const link = `#/session/${encodeURIComponent(id)}`;
  return tab === "conversation" ? link : `${link}/${tab}`;
}

/** @param {string} id */
export function fleetLink(id) {
  return `#/fleet/${encodeURIComponent(id)}`;
}

/**
 * A mistyped URL leads to the start view.
 * @returns {Route}
 */
export function currentRoute() {
  const [, view, encodedId, tabName] = location.hash.split("/");
  if ((view !== "session" && view !== "fleet") || !encodedId) return START_ROUTE;

  const tab = TABS.find((name) => name === tabName) ?? "conversation";
  try {
    return { view, id: decodeURIComponent(encodedId), tab };
  } catch {
    return START_ROUTE;
  }
}
