// Formats numbers, times and text compactly.

/** @import { Usage } from "#protocol" */

/** Shown in place of a number that is not known. */
export const UNKNOWN = "–";

/** @param {number | null | undefined} usd */
export function formatDollars(usd) {
  if (usd === null || usd === undefined) return UNKNOWN;

  const amount = Math.abs(usd);
  let digits = 4;
  if (amount === 0 || amount >= 1) digits = 2;
  else if (amount >= 0.1) digits = 3;
  return `${usd < 0 ? "−" : ""}$${amount.toFixed(digits)}`;
}

/**
 * Returns a text such as `950`, `12.5k` or `1.2M`.
 * @param {number} count
 */
export function formatTokens(count) {
  if (count < 1000) return String(count);
  if (count < 999_500) return `${(count / 1e3).toFixed(count < 99_950 ? 1 : 0)}k`;
  return `${(count / 1e6).toFixed(1)}M`;
}

/** @param {number} number */
export function formatNumber(number) {
  return number.toLocaleString("en");
}

/**
 * Returns a text such as `1 call` or `1,000 calls`.
 * @param {number} count
 * @param {string} noun
 */
export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} ms */
export function formatDuration(ms) {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 59_500) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 1 : 0))}s`;

  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
}

/** @param {number} timestamp */
export function formatTimeAgo(timestamp) {
  const minutes = Math.floor((Date.now() - timestamp) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes}m ago`;

  const hours = Math.floor(minutes / 60);
  return hours < 24 ? `${hours}h ago` : `${Math.floor(hours / 24)}d ago`;
}

/**
 * Counts all of a request's input tokens, cached or not.
 * @param {Usage} usage
 */
export function promptTokens(usage) {
  return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
}

/**
 * Returns the percentage of the input that was read from the cache.
 * @param {Usage} usage
 */
export function formatCacheShare(usage) {
  const total = promptTokens(usage);
  if (total === 0) return UNKNOWN;
  // Rounded down, so that 100% means every token.
  return `${Math.floor((100 * usage.cache_read_input_tokens) / total)}%`;
}

/**
 * Returns the first line, with an ellipsis if anything was cut off.
 * @param {string} text
 * @param {number} maxLength
 */
export function firstLine(text, maxLength = 200) {
  const trimmed = text.trim();
  const [line] = trimmed.slice(0, maxLength).split("\n", 1);
  return line.length < trimmed.length ? `${line}…` : line;
}

/** @param {string} word */
export function capitalize(word) {
  return word[0].toUpperCase() + word.slice(1);
}

/** @param {string} path */
export function baseName(path) {
  return path.split("/").findLast(Boolean) ?? path;
}

/**
 * Joins the parts that are not empty.
 * @param {...(string | false | null | undefined)} parts
 */
export function joinWithDots(...parts) {
  return parts.filter(Boolean).join(" · ");
}
