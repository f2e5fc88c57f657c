// Small things that several views show.

/** @import { State } from "../model/states.js" */
/** @import { Child } from "./dom.js" */
import { messageOf } from "../text/format.js";
import { el, svg } from "./dom.js";

/** Strokes on a grid of 16. */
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
 * Each state has a shape as well as a colour.
 * @param {State} state
 */
export function mark({ mark: kind, word }) {
  const sign = (kind === "done" || kind === "failed" || kind === "stopped") && icon(kind);
  return el("span", { class: `mark ${kind}`, role: "img", "aria-label": word, title: word }, sign);
}

/** @param {State} state */
export function badge({ mark, word }) {
  return el("span", `badge ${mark}`, word);
}

/**
 * @param {string} label
 * @param {string} value
 * @param {Child} [note]
 */
export function figure(label, value, note) {
  return el("div", "figure", el("dt", "", label), el("dd", "", value), note && el("dd", "note", note));
}

/** A place for the reason that something the user asked for did not happen. */
export class Problem {
  node = el("p", { class: "problem", role: "alert" });

  /**
   * Says whether `work` succeeded.
   * @param {() => Promise<unknown>} work
   */
  async attempt(work) {
    this.node.textContent = "";
    try {
      await work();
      return true;
    } catch (error) {
      this.node.textContent = messageOf(error);
      return false;
    }
  }
}

/** @param {Record<string, string>} names By the class that gives each its colour. */
export function legend(names) {
  return el(
    "div",
    "legend",
    Object.entries(names).map(([kind, name]) => el("span", "", el("i", `swatch ${kind}`), name)),
  );
}
