// Markdown within a line. Markup of any other kind stays text, and an image becomes a link.

import { el } from "../ui/dom.js";
import { visible } from "./visible.js";

const DEEPEST = 4;
// No part can scan past its own next opener, which keeps the search linear.
const MARKUP = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /``(?<quoted>.+?)``|`(?<code>[^`\n]+)`/,
    /\*\*(?<strong>[^\s*](?:[^*]|\*(?!\*))*)\*\*/,
    /~~(?<struck>[^~]+)~~/,
    /(?<![\w*])\*(?<starred>[^\s*][^*\n]*)(?<!\s)\*(?!\w)|(?<!\w)_(?<lined>[^\s_][^_\n]*)_(?!\w)/,
    /!?\[(?<label>[^[\]\n]*)\]\((?<target>(?:[^\s()]|\([^\s()]*\))+)(?: "[^"\n]*")?\)/,
    /(?<bare>https?:\/\/[^\s<>`]*[^\s<>`.,;:!?)\]'"*])/,
  ]
    .map((it) => it.source)
    .join("|"),
  "g",
);

/**
 * @param {string} text
 * @returns {(Node | string)[]}
 */
export function inline(text, depth = 0) {
  if (depth > DEEPEST) return [text];
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(MARKUP)) {
    nodes.push(text.slice(end, match.index), nodeOf(match, depth + 1));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

/**
 * @param {RegExpExecArray} match
 * @param {number} depth
 */
function nodeOf(match, depth) {
  const { escaped, quoted, code, strong, struck, starred, lined, label, target, bare } = match.groups ?? {};
  if (escaped) return escaped;
  if (quoted ?? code) return el("code", "", visible(quoted ?? code));
  if (strong) return el("strong", "", inline(strong, depth));
  if (struck) return el("s", "", inline(struck, depth));
  if (starred ?? lined) return el("em", "", inline(starred ?? lined, depth));
  const address = target ?? bare;
  if (!/^https?:\/\//i.test(address) || !URL.canParse(address)) return match[0];
  const { href } = new URL(address);
  const words = (label || address).replaceAll("`", "");
  return el("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, visible(words));
}
