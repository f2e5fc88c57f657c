// Renders the Markdown within a line. HTML stays text, and an image becomes a link.

import { el } from "../ui/dom.js";
import { highlightInvisible } from "./invisible.js";

const MAX_DEPTH = 4;
// No pattern can scan past its next opening marker, which keeps the search linear.
const MARKUP = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /``(?<doubleTicked>.+?)``|`(?<code>[^`\n]+)`/,
    /\*\*(?<strong>[^\s*](?:[^*]|\*(?!\*))*)\*\*/,
    /~~(?<struck>[^~]+)~~/,
    /(?<![\w*])\*(?<starred>[^\s*][^*\n]*)(?<!\s)\*(?!\w)|(?<!\w)_(?<underscored>[^\s_][^_\n]*)_(?!\w)/,
    /!?\[(?<label>[^[\]\n]*)\]\((?<target>(?:[^\s()]|\([^\s()]*\))+)(?: "[^"\n]*")?\)/,
    /(?<bareUrl>https?:\/\/[^\s<>`]*[^\s<>`.,;:!?)\]'"*])/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

/**
 * @param {string} text
 * @returns {(Node | string)[]}
 */
export function renderInline(text, depth = 0) {
  if (depth > MAX_DEPTH) return [text];

  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(MARKUP)) {
    nodes.push(text.slice(end, match.index), renderMatch(match, depth + 1));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

/**
 * @param {RegExpExecArray} match
 * @param {number} depth
 */
function renderMatch(match, depth) {
  const { escaped, doubleTicked, code, strong, struck, starred, underscored, label, target, bareUrl } =
    match.groups ?? {};
  if (escaped) return escaped;
  if (doubleTicked ?? code) return el("code", "", highlightInvisible(doubleTicked ?? code));
  if (strong) return el("strong", "", renderInline(strong, depth));
  if (struck) return el("s", "", renderInline(struck, depth));
  if (starred ?? underscored) return el("em", "", renderInline(starred ?? underscored, depth));
  return renderLink(target ?? bareUrl, label) ?? match[0];
}

/**
 * Returns null unless the URL is a valid `http` or `https` URL.
 * @param {string} url
 * @param {string | undefined} label
 */
function renderLink(url, label) {
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) return null;

  const { href } = new URL(url);
  const text = (label || url).replaceAll("`", "");
  return el(
    "a",
    { href, title: href, target: "_blank", rel: "noopener noreferrer" },
    highlightInvisible(text),
  );
}
