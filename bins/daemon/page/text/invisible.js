// Escapes the characters that cannot be seen, or that would reorder the text around them.

import { el } from "../ui/dom.js";

const INVISIBLE = /((?![\n\t ])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/gu;
/** Without a limit, binary output would take an element for each byte. */
const MAX_PARTS = 2000;

/** @param {string} character */
function escapeCharacter(character) {
  return character === "\r" ? "\\r" : `\\u{${character.codePointAt(0)?.toString(16)}}`;
}

/** @param {string} text */
export function escapeInvisible(text) {
  return text.replace(INVISIBLE, escapeCharacter);
}

/**
 * Like `escapeInvisible`, but highlights each escape, so that it differs from one that was typed.
 * @param {string} text
 */
export function highlightInvisible(text) {
  // The pattern has a group, so every second part is an invisible character.
  const parts = text.split(INVISIBLE);
  if (parts.length > MAX_PARTS) return [escapeInvisible(text)];
  return parts.map((part, index) => (index % 2 ? el("span", "escape", escapeCharacter(part)) : part));
}
