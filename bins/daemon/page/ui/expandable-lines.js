// Shows the start of a long text, and more of it on request.

import { formatCount } from "../util/format.js";
import { button, el } from "./dom.js";

const LINES_PER_CLICK = 1000;
/** The button would take as much room as this many lines, so they are never hidden. */
const BUTTON_LINES = 2;

/**
 * @template Line
 * @param {Line[]} lines
 * @param {number} initialCount How many lines to show at first.
 * @param {(lines: Line[]) => Node} render
 */
export function expandableLines(lines, initialCount, render) {
  const body = el("div");
  const moreButton = button("more", () => showMore(LINES_PER_CLICK));
  const node = el("div", "", body, moreButton);
  let shownCount = 0;

  /** @param {number} count */
  function showMore(count) {
    const showsAll = lines.length - shownCount <= count + BUTTON_LINES;
    const end = showsAll ? lines.length : shownCount + count;
    body.append(render(lines.slice(shownCount, end)));
    shownCount = end;

    const hiddenCount = lines.length - shownCount;
    if (hiddenCount === 0) {
      moreButton.remove();
    } else if (hiddenCount > LINES_PER_CLICK) {
      moreButton.textContent = `Show more of the other ${formatCount(hiddenCount, "line")}`;
    } else {
      moreButton.textContent = `Show ${formatCount(hiddenCount, "more line")}`;
    }
  }

  showMore(initialCount);
  return node;
}
