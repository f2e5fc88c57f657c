// The keyboard shortcuts that work outside text fields, and the dialog that lists them.

import { el } from "../ui/dom.js";
import { iconButton } from "../ui/widgets.js";

/** @typedef {Record<string, {label: string, run: () => unknown}>} Shortcuts By `KeyboardEvent.key`. */

const TEXT_FIELDS = "textarea, select, input:not([type=checkbox])";

/** The keys that individual views handle, as the dialog lists them. */
const VIEW_KEYS = {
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
 * Listens for the shortcuts, and returns the dialog that lists them.
 * @param {Shortcuts} shortcuts
 * @param {() => void} leaveField Called when Escape is pressed in a text field.
 */
export function bindShortcuts(shortcuts, leaveField) {
  const dialog = createDialog(shortcuts);
  document.addEventListener("keydown", (event) => {
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (event.defaultPrevented || event.isComposing || hasModifier || dialog.open) return;

    const target = /** @type {Element} */ (event.target);
    if (target.matches(TEXT_FIELDS)) {
      if (event.key === "Escape") leaveField();
    } else if (Object.hasOwn(shortcuts, event.key)) {
      event.preventDefault();
      shortcuts[event.key].run();
    }
  });
  return dialog;
}

/** @param {Shortcuts} shortcuts */
function createDialog(shortcuts) {
  const globalKeys = Object.entries(shortcuts).map(([key, { label }]) => [
    key.replace(/[A-Z]/, "Shift $&"),
    label,
  ]);
  const sections = Object.entries({ Anywhere: globalKeys, ...VIEW_KEYS }).map(([title, rows]) =>
    renderSection(title, rows),
  );

  const dialog = el("dialog", { class: "shortcut-dialog", closedby: "any", "aria-label": "Keys" });
  const closeButton = iconButton("failed", "Close", () => dialog.close());
  dialog.append(el("header", "", el("h2", "", "Keys"), closeButton), el("div", "", sections));
  return dialog;
}

/**
 * @param {string} title
 * @param {string[][]} rows Each row has its keys, separated by spaces, and their label.
 */
function renderSection(title, rows) {
  const list = el("dl");
  for (const [keys, label] of rows) {
    const keyCaps = keys.split(" ").map((key) => el("kbd", "", key));
    list.append(el("dt", "", keyCaps), el("dd", "", label));
  }
  return el("section", "", el("h3", "", title), list);
}
