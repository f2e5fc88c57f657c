// Spells out the characters that cannot be seen, or that would reorder those around them.

import { el } from "../ui/dom.js";

const UNSEEN = /((?![\n\t ])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/gu;

/** @param {string} character */
function escapeOf(character) {
  return character === "\r" ? "\\r" : `\\u{${character.codePointAt(0)?.toString(16)}}`;
}

/** @param {string} text */
export function spelledOut(text) {
  return text.replace(UNSEEN, escapeOf);
}

/**
 * The same, with each escape marked so that it differs from one that was written out.
 * @param {string} text
 */
export function visible(text) {
  const parts = text.split(UNSEEN);
  // Binary output would otherwise take an element for each byte.
  if (parts.length > 2000) return [spelledOut(text)];
  return parts.map((part, index) => (index % 2 ? el("span", "escape", escapeOf(part)) : part));
}
