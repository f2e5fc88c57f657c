// The timeline's time: that which a session has spent at work, with the rests between runs left out.

/** @import { Run } from "./journal.js" */

const ROUND_MS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 15e3, 3e4, 6e4];
const ROUND_MINUTES = [2, 5, 10, 15, 30, 60, 120, 360, 720, 1440];
const STEPS = [...ROUND_MS, ...ROUND_MINUTES.map((it) => it * 6e4)];

export class Axis {
  /** @type {{start: number, length: number, offset: number}[]} */
  stretches = [];
  length = 0;

  /**
   * @param {Run[]} runs
   * @param {number} now Where whatever has no end reaches to.
   */
  constructor(runs, now) {
    this.now = now;
    for (const { start, end } of runs) {
      const length = Math.max(0, (end ?? now) - start);
      this.stretches.push({ start, length, offset: this.length });
      this.length += length;
    }
  }

  /** @param {number | null} at */
  place(at) {
    const time = at ?? this.now;
    const stretch = this.stretches.findLast((it) => it.start <= time);
    return stretch ? stretch.offset + Math.min(time - stretch.start, stretch.length) : 0;
  }
}

/**
 * Round times between `from` and `to`, with labels that tell them apart.
 * @param {number} from
 * @param {number} to
 * @param {number} most
 */
export function ticks(from, to, most) {
  const least = (to - from) / Math.max(most, 1);
  const step = STEPS.find((it) => it >= least) ?? Math.ceil(least / 864e5) * 864e5;
  const marks = [];
  for (let at = Math.ceil(from / step) * step; at <= to; at += step) marks.push({ at, label: labelOf(at) });
  return { marks, step };
}

/** @param {number} ms */
function labelOf(ms) {
  if (ms < 1000) return ms ? `${ms}ms` : "0";
  const parts = { h: Math.floor(ms / 36e5), m: Math.floor(ms / 6e4) % 60, s: (ms % 6e4) / 1000 };
  return Object.entries(parts)
    .flatMap(([unit, number]) => (number ? `${number}${unit}` : []))
    .join(" ");
}
