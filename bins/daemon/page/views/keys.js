// The keys that work anywhere outside a text field, and the sheet that lists them.

import { el } from "../ui/dom.js";
import { iconButton } from "../ui/parts.js";

/** @typedef {Record<string, [words: string, act: () => unknown]>} Shortcuts */

const OTHERS = {
  "In a list": [
    ["↑ ↓", "Move; also k and j"],
    ["← →", "Fold, unfold"],
    ["Enter", "Open"],
  ],
  "In the timeline": [
    ["+ - 0", "Zoom in, out, to all"],
    ["z", "Zoom to the row"],
    ["Shift ← →", "Earlier, later"],
  ],
  "In the prompt": [
    ["Enter", "Send, or steer"],
    ["Shift Enter", "A new line"],
    ["Esc", "Leave it"],
  ],
};

/**
 * Gives the sheet.
 * @param {Shortcuts} shortcuts
 * @param {() => void} leaveField
 */
export function bindKeys(shortcuts, leaveField) {
  const anywhere = Object.entries(shortcuts).map(([key, [words]]) => [
    key.replace(/[A-Z]/, "Shift $&"),
    words,
  ]);
  const sections = Object.entries({ Anywhere: anywhere, ...OTHERS }).map(([title, rows]) => {
    const lines = rows.flatMap(([keys, words]) => [
      el(
        "dt",
        "",
        keys.split(" ").map((it) => el("kbd", "", it)),
      ),
      el("dd", "", words),
    ]);
    return el("section", "", el("h3", "", title), el("dl", "", lines));
  });
  const sheet = el("dialog", { class: "key-sheet", closedby: "any", "aria-label": "Keys" });
  const close = iconButton("failed", "Close", () => sheet.close());
  sheet.append(el("header", "", el("h2", "", "Keys"), close), el("div", "", sections));

  document.addEventListener("keydown", (event) => {
    if (
      event.defaultPrevented ||
      event.isComposing ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey ||
      sheet.open
    )
      return;
    if (/** @type {Element} */ (event.target).matches("textarea, select, input:not([type=checkbox])")) {
      if (event.key === "Escape") leaveField();
    } else if (Object.hasOwn(shortcuts, event.key)) {
      event.preventDefault();
      shortcuts[event.key][1]();
    }
  });
  return sheet;
}
