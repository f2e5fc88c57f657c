// Shows the start of a long text, and more of it on request.

import { count } from "../text/format.js";
import { button, el } from "./dom.js";

const STEP = 1000;

/**
 * @template Line
 * @param {Line[]} lines
 * @param {number} first How many to show at first.
 * @param {(lines: Line[]) => Node} draw
 */
export function someLines(lines, first, draw) {
  const body = el("div");
  let shown = 0;
  /** @param {number} most */
  const extend = (most) => {
    // A button is no shorter than the few lines that it would hide.
    const end = lines.length - shown <= most + 2 ? lines.length : shown + most;
    body.append(draw(lines.slice(shown, end)));
    shown = end;
    const left = lines.length - shown;
    more.textContent =
      left > STEP ? `Show more of the other ${count(left, "line")}` : `Show ${count(left, "more line")}`;
    if (!left) more.remove();
  };
  const more = button("more", () => extend(STEP));
  const node = el("div", "", body, more);
  extend(first);
  return node;
}
