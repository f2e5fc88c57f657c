// Numbers and times in few characters.

/** @import { Usage } from "#protocol" */

/** What stands for a figure that is not known. */
export const UNKNOWN = "–";

/** @param {number | null | undefined} usd */
export function dollars(usd) {
  if (usd === null || usd === undefined) return UNKNOWN;
  const size = Math.abs(usd);
  const digits = size === 0 || size >= 1 ? 2 : size >= 0.1 ? 3 : 4;
  return `${usd < 0 ? "−" : ""}$${size.toFixed(digits)}`;
}

/** @param {number} count */
export function short(count) {
  if (count < 1000) return String(count);
  if (count < 999_500) return `${(count / 1e3).toFixed(count < 99_950 ? 1 : 0)}k`;
  return `${(count / 1e6).toFixed(1)}M`;
}

/** @param {number} ms */
export function span(ms) {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 59_500) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 1 : 0))}s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
}

/** @param {number} at */
export function ago(at) {
  const minutes = Math.floor((Date.now() - at) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes}m ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {Usage} usage */
export function promptTokens(usage) {
  return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
}

/** @param {Usage} usage */
export function cacheShare(usage) {
  const all = promptTokens(usage);
  // Rounded down, so that 100% means all of it.
  return all ? `${Math.floor((100 * usage.cache_read_input_tokens) / all)}%` : UNKNOWN;
}

/**
 * @param {string} text
 * @param {number} most
 */
export function firstLine(text, most = 200) {
  const trimmed = text.trim();
  const [line] = trimmed.slice(0, most).split("\n", 1);
  return line.length < trimmed.length ? `${line}…` : line;
}

/** @param {string} path */
export function baseName(path) {
  return path.split("/").findLast(Boolean) ?? path;
}

/** @param {...(string | false | null | undefined)} parts */
export function dotted(...parts) {
  return parts.filter(Boolean).join(" · ");
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
