// Renders source code and output, with simple highlighting for the languages that agents run.

import { el } from "../ui/dom.js";
import { expandableLines } from "../ui/expandable-lines.js";
import { highlightInvisible } from "./invisible.js";

const MAX_HIGHLIGHTED_CHARS = 20_000;
const QUOTED_STRING = /"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'/.source;

const JAVASCRIPT = tokenPattern({
  comment: "(?<!\\S)//.*",
  string: `${QUOTED_STRING}|\`[^\`]*\``,
  keywords:
    "async await break catch class const continue else for function if in let new of return throw try while",
});
const SHELL = tokenPattern({
  comment: "(?<!\\S)#.*",
  string: QUOTED_STRING,
  keywords: "case do done elif else esac fi for if in then while",
});
const PATTERNS_BY_LANGUAGE = new Map([
  ["js", JAVASCRIPT],
  ["javascript", JAVASCRIPT],
  ["ts", JAVASCRIPT],
  ["typescript", JAVASCRIPT],
  ["json", JAVASCRIPT],
  ["sh", SHELL],
  ["bash", SHELL],
]);

/**
 * Builds a pattern whose group names are the tokens' CSS classes.
 * @param {{comment: string, string: string, keywords: string}} syntax
 */
function tokenPattern({ comment, string, keywords }) {
  const keyword = `\\b(?:${keywords.replaceAll(" ", "|")})\\b`;
  return new RegExp(`(?<comment>${comment})|(?<string>${string})|(?<keyword>${keyword})`, "g");
}

/**
 * @param {string} text
 * @param {{language?: string, initialLines?: number}} options
 */
export function renderCodeBlock(text, { language = "", initialLines = 40 } = {}) {
  const lines = text.replace(/^\n|\n$/g, "").split("\n");
  /** @param {string[]} shownLines */
  const render = (shownLines) => el("pre", "", highlight(shownLines.join("\n"), language));
  return el("div", "code", expandableLines(lines, initialLines, render));
}

/**
 * @param {string} source
 * @param {string} language
 */
function highlight(source, language) {
  const pattern = PATTERNS_BY_LANGUAGE.get(language);
  if (!pattern || source.length > MAX_HIGHLIGHTED_CHARS) return highlightInvisible(source);

  const nodes = [];
  let end = 0;
  for (const match of source.matchAll(pattern)) {
    const groups = match.groups ?? {};
    const tokenClass = Object.keys(groups).find((name) => groups[name]);
    nodes.push(...highlightInvisible(source.slice(end, match.index)));
    nodes.push(el("span", tokenClass, highlightInvisible(match[0])));
    end = match.index + match[0].length;
  }
  return [...nodes, ...highlightInvisible(source.slice(end))];
}
