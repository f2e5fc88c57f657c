// A model's Markdown as elements: paragraphs, headings, lists, quotes, tables and code.

import { arrange, el } from "../ui/dom.js";
import { codeBlock } from "./code.js";
import { inline } from "./inline.js";

const DEEPEST = 8;
const FENCE = /^ {0,3}(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const ALIGNMENT = /^ *:?-+:? *$/;

/** @typedef {{lines: string[], draw: (lines: string[], depth: number) => HTMLElement}} Block */

/** Text that may grow. Only the blocks that change are made anew. */
export class Markdown {
  node = el("div", "markdown");
  /** @type {{source: string, node: HTMLElement}[]} */
  #drawn = [];

  /** @param {string} text */
  show(text) {
    this.#drawn = blocksOf(text.split(/\r?\n/)).map(({ lines, draw }, index) => {
      const source = lines.join("\n");
      return this.#drawn[index]?.source === source ? this.#drawn[index] : { source, node: draw(lines, 0) };
    });
    arrange(
      this.node,
      this.#drawn.map((it) => it.node),
    );
  }
}

/** @param {string[]} lines */
function blocksOf(lines) {
  /** @type {Block[]} */
  const blocks = [];
  for (let start = 0; start < lines.length;) {
    if (!lines[start].trim()) {
      start++;
      continue;
    }
    const [draw, end] = blockAt(lines, start);
    blocks.push({ lines: lines.slice(start, end), draw });
    start = end;
  }
  return blocks;
}

/**
 * @param {string[]} lines
 * @param {number} start
 * @returns {[Block["draw"], number]} How to draw the block that starts there, and where it ends.
 */
function blockAt(lines, start) {
  /** @param {(line: string, index: number) => boolean} goesOn */
  const reach = (goesOn) => {
    let end = start + 1;
    while (end < lines.length && goesOn(lines[end], end)) end++;
    return end;
  };
  const first = lines[start];
  if (FENCE.test(first)) return [drawCode, reach((line) => !closes(first, line)) + 1];
  if (HEADING.test(first)) return [drawHeading, start + 1];
  if (RULE.test(first)) return [() => el("hr"), start + 1];
  if (QUOTE.test(first)) return [drawQuote, reach((line) => QUOTE.test(line))];
  if (ITEM.test(first)) {
    const isOrdered = (/** @type {string} */ line) => ITEM.exec(line)?.[2] !== undefined;
    const belongs = (line = "") =>
      /^\s+\S/.test(line) || (ITEM.test(line) && isOrdered(line) === isOrdered(first));
    return [drawList, reach((line, index) => belongs(line.trim() ? line : lines[index + 1]))];
  }
  if (startsTable(lines, start)) return [drawTable, reach((line) => line.includes("|"))];
  const opens = (/** @type {string} */ line) =>
    [FENCE, HEADING, RULE, QUOTE, ITEM].some((it) => it.test(line));
  return [
    drawParagraph,
    reach((line, index) => line.trim() !== "" && !opens(line) && !startsTable(lines, index)),
  ];
}

/**
 * @param {string[]} lines
 * @param {number} depth
 */
function drawWithin(lines, depth) {
  if (depth >= DEEPEST) return [drawParagraph(lines)];
  return blocksOf(lines).map((block) => block.draw(block.lines, depth + 1));
}

/** @param {string[]} lines */
function drawParagraph(lines) {
  return el("p", { dir: "auto" }, inline(lines.join("\n")));
}

/** @param {string[]} lines */
function drawHeading([line]) {
  const [, marks, title] = HEADING.exec(line) ?? [];
  return el(marks.length <= 2 ? "h2" : "h3", "", inline(title));
}

/**
 * @param {string} opener
 * @param {string} line
 */
function closes(opener, line) {
  return /^\s*(`+|~+)\s*$/.test(line) && line.trim().startsWith(FENCE.exec(opener)?.[1] ?? "");
}

/** @param {string[]} lines */
function drawCode([opener, ...rest]) {
  const body = closes(opener, rest.at(-1) ?? "") ? rest.slice(0, -1) : rest;
  return codeBlock(body.join("\n"), { language: FENCE.exec(opener)?.[2], lines: 400 });
}

/** @type {Block["draw"]} */
function drawQuote(lines, depth) {
  return el(
    "blockquote",
    "",
    drawWithin(
      lines.map((it) => it.replace(QUOTE, "")),
      depth,
    ),
  );
}

/** @type {Block["draw"]} */
function drawList(lines, depth) {
  const [, margin, start] = ITEM.exec(lines[0]) ?? [];
  /** @type {string[][]} */
  const items = [];
  let indent = 0;
  for (const line of lines) {
    const item = ITEM.exec(line);
    if (item && item[1].length <= margin.length + 1) {
      indent = item[0].length;
      items.push([line.slice(indent)]);
    } else {
      items.at(-1)?.push(line.slice(Math.min(indent, line.length - line.trimStart().length)));
    }
  }
  return el(
    start ? "ol" : "ul",
    { start },
    items.map((item) => el("li", "", drawWithin(item, depth))),
  );
}

/** @param {string} line */
function cellsOf(line) {
  return line
    .trim()
    .replace(/^\||(?<!\\)\|$/g, "")
    .split(/(?<!\\)\|/);
}

/**
 * @param {string[]} lines
 * @param {number} index
 */
function startsTable(lines, index) {
  const below = lines[index + 1] ?? "";
  return (
    lines[index].includes("|") && below.includes("|") && cellsOf(below).every((it) => ALIGNMENT.test(it))
  );
}

/** @param {string[]} lines */
function drawTable([head, rule, ...body]) {
  const sides = cellsOf(rule).map((it) =>
    !it.trim().endsWith(":") ? "" : it.trim().startsWith(":") ? "center" : "right",
  );
  /** @type {(tag: "th" | "td", line: string) => HTMLElement} */
  const row = (tag, line) =>
    el(
      "tr",
      "",
      cellsOf(line).map((cell, at) => el(tag, sides[at], inline(cell.trim()))),
    );
  const table = el(
    "table",
    "",
    el("thead", "", row("th", head)),
    el(
      "tbody",
      "",
      body.map((it) => row("td", it)),
    ),
  );
  return el("div", "table", table);
}
