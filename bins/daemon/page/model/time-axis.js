// The timeline's axis: a session's runs laid end to end, without the idle time between them.

/** @import { Run } from "./session-state.js" */

const SECOND_MS = 1000;
const MINUTE_MS = 60 * SECOND_MS;
const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;
const TICK_STEPS_MS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].map((seconds) => seconds * SECOND_MS),
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE_MS),
  ...[1, 2, 6, 12, 24].map((hours) => hours * HOUR_MS),
];

export class TimeAxis {
  /** The total time of all runs, in milliseconds. */
  length = 0;
  /** @type {{start: number, length: number, offset: number}[]} One segment for each run. */
  #segments = [];
  #now;

  /**
   * @param {Run[]} runs
   * @param {number} now The end of everything that has not ended.
   */
  constructor(runs, now) {
    this.#now = now;
    for (const { start, end } of runs) {
      const length = Math.max(0, (end ?? now) - start);
      this.#segments.push({ start, length, offset: this.length });
      this.length += length;
    }
  }

  /**
   * Converts a timestamp, or null for now, to milliseconds along the axis.
   * @param {number | null} timestamp
   */
  position(timestamp) {
    const time = timestamp ?? this.#now;
    const segment = this.#segments.findLast(({ start }) => start <= time);
    return segment ? segment.offset + Math.min(time - segment.start, segment.length) : 0;
  }
}

/**
 * Chooses round positions between `from` and `to` for a ruler.
 * @param {number} from
 * @param {number} to
 * @param {number} maxCount
 */
export function chooseTicks(from, to, maxCount) {
  const minStep = (to - from) / Math.max(maxCount, 1);
  const step =
    TICK_STEPS_MS.find((candidate) => candidate >= minStep) ?? Math.ceil(minStep / DAY_MS) * DAY_MS;

  const ticks = [];
  for (let position = Math.ceil(from / step) * step; position <= to; position += step) {
    ticks.push({ position, label: formatTick(position) });
  }
  return { ticks, step };
}

/**
 * Unlike `formatDuration`, this never rounds, so that neighbouring ticks have different labels.
 * @param {number} ms
 */
function formatTick(ms) {
  if (ms === 0) return "0";
  if (ms < SECOND_MS) return `${ms}ms`;

  const hours = Math.floor(ms / HOUR_MS);
  const minutes = Math.floor(ms / MINUTE_MS) % 60;
  const seconds = (ms % MINUTE_MS) / SECOND_MS;
  return [hours && `${hours}h`, minutes && `${minutes}m`, seconds && `${seconds}s`].filter(Boolean).join(" ");
}
