// Small elements that several views use.

/** @import { DisplayStatus } from "../model/status.js" */
/** @import { Child } from "./dom.js" */
import { errorMessage } from "/sdk/error.js";
import { el, svg } from "./dom.js";

/** SVG paths on a 16 by 16 grid. */
const ICONS = {
  chevron: "M6 4l4 4-4 4",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  fit: "M2.5 4v8M13.5 4v8M5 8h6",
  send: "M8 13V3M3.5 7.5L8 3l4.5 4.5",
  stop: "M4.5 4.5h7v7h-7z",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  theme: "M8 2.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM8 2.5v11M8 5.5l3-2M8 8.5l4.8-3M8 11.5l5.4-3.4",
  keys: "M1.5 4h13v8h-13zM4.5 6.7h.01M8 6.7h.01M11.5 6.7h.01M5.5 9.5h5",
  done: "M3.5 8.5l3 3 6-7",
  failed: "M4.5 4.5l7 7M11.5 4.5l-7 7",
  stopped: "M6 4.5v7M10 4.5v7",
};

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  return svg(
    "svg",
    { class: `icon ${name}`, viewBox: "0 0 16 16", "aria-hidden": true },
    svg("path", { d: ICONS[name] }),
  );
}

/**
 * @param {keyof typeof ICONS} name
 * @param {string} label
 * @param {() => unknown} onclick
 */
export function iconButton(name, label, onclick) {
  return el(
    "button",
    { type: "button", class: "icon-button", title: label, "aria-label": label, onclick },
    icon(name),
  );
}

/**
 * Each status has a shape as well as a colour, for users who cannot tell colours apart.
 * @param {DisplayStatus} status
 */
export function statusIcon({ style, label }) {
  const hasIcon = style === "done" || style === "failed" || style === "stopped";
  const attributes = { class: `status-icon ${style}`, role: "img", "aria-label": label, title: label };
  return el("span", attributes, hasIcon && icon(style));
}

/** @param {DisplayStatus} status */
export function statusBadge({ style, label }) {
  return el("span", `badge ${style}`, label);
}

/**
 * The column titles above a `VirtualList`.
 * @param {string} rowClass The class of the list's rows, which lays out the columns.
 * @param {string[]} titles
 */
export function tableHead(rowClass, titles) {
  const cells = titles.map((title) => el("span", "", title));
  return el("div", { class: `${rowClass} table-head`, "aria-hidden": true }, cells);
}

/**
 * A labelled number.
 * @param {string} label
 * @param {string} value
 * @param {Child} [note]
 */
export function figure(label, value, note) {
  return el("div", "figure", el("dt", "", label), el("dd", "", value), note && el("dd", "note", note));
}

/** Shows why an action of the user's failed. */
export class ErrorBanner {
  node = el("p", { class: "error", role: "alert" });

  /**
   * Runs `action`, shows its error if it throws, and returns whether it succeeded.
   * @param {() => Promise<unknown>} action
   */
  async attempt(action) {
    this.clear();
    try {
      await action();
      return true;
    } catch (error) {
      this.node.textContent = errorMessage(error);
      return false;
    }
  }

  clear() {
    this.node.textContent = "";
  }
}

/** @param {Record<string, string>} labels Each label, by the CSS class that gives its colour. */
export function legend(labels) {
  const items = Object.entries(labels).map(([kind, label]) =>
    el("span", "", el("i", `swatch ${kind}`), label),
  );
  return el("div", "legend", items);
}
