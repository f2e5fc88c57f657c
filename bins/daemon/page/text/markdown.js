// Renders a model's Markdown: paragraphs, headings, lists, quotes, tables and code.

import { el, setChildElements } from "../ui/dom.js";
import { renderCodeBlock } from "./code.js";
import { renderInline } from "./inline.js";

const MAX_DEPTH = 8;
const CODE_LINES = 400;
const FENCE = /^ {0,3}(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const LIST_ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const TABLE_DELIMITER = /^ *:?-+:? *$/;

/**
 * @typedef {(lines: string[], depth: number) => HTMLElement} BlockRenderer
 * @typedef {{lines: string[], render: BlockRenderer}} Block
 */

/** Shows a text that may grow. Only the blocks that have changed are rendered again. */
export class MarkdownView {
  node = el("div", "markdown");
  /** @type {{source: string, node: HTMLElement}[]} */
  #renderedBlocks = [];

  /** @param {string} text */
  setText(text) {
    this.#renderedBlocks = splitBlocks(text.split(/\r?\n/)).map(({ lines, render }, index) => {
      const source = lines.join("\n");
      const previous = this.#renderedBlocks[index];
      return previous?.source === source ? previous : { source, node: render(lines, 0) };
    });
    const nodes = this.#renderedBlocks.map((block) => block.node);
    setChildElements(this.node, nodes);
  }
}

/** @param {string[]} lines */
function splitBlocks(lines) {
  /** @type {Block[]} */
  const blocks = [];
  let start = 0;
  while (start < lines.length) {
    if (isBlank(lines[start])) {
      start++;
      continue;
    }
    const { render, end } = findBlock(lines, start);
    blocks.push({ lines: lines.slice(start, end), render });
    start = end;
  }
  return blocks;
}

/**
 * Identifies the block that starts at a line.
 * @param {string[]} lines
 * @param {number} start
 * @returns {{render: BlockRenderer, end: number}} `end` is the index of the line after the block.
 */
function findBlock(lines, start) {
  /** @param {(line: string, index: number) => boolean} continuesBlock */
  function scanWhile(continuesBlock) {
    let end = start + 1;
    while (end < lines.length && continuesBlock(lines[end], end)) end++;
    return end;
  }

  const first = lines[start];
  if (FENCE.test(first)) {
    const closingFence = scanWhile((line) => !closesFence(first, line));
    return { render: renderFencedCode, end: closingFence + 1 };
  }
  if (HEADING.test(first)) return { render: renderHeading, end: start + 1 };
  if (RULE.test(first)) return { render: () => el("hr"), end: start + 1 };
  if (QUOTE.test(first)) return { render: renderQuote, end: scanWhile((line) => QUOTE.test(line)) };
  if (LIST_ITEM.test(first)) {
    // A blank line belongs to the list if the line after it does.
    const end = scanWhile((line, index) => continuesList(first, isBlank(line) ? lines[index + 1] : line));
    return { render: renderList, end };
  }
  if (startsTable(lines, start)) return { render: renderTable, end: scanWhile((line) => line.includes("|")) };
  return {
    render: renderParagraph,
    end: scanWhile((line, index) => !isBlank(line) && !startsBlock(lines, index)),
  };
}

/** @param {string} line */
function isBlank(line) {
  return line.trim() === "";
}

/**
 * Whether a block other than a paragraph starts at this line.
 * @param {string[]} lines
 * @param {number} index
 */
function startsBlock(lines, index) {
  const hasMarker = [FENCE, HEADING, RULE, QUOTE, LIST_ITEM].some((pattern) => pattern.test(lines[index]));
  return hasMarker || startsTable(lines, index);
}

/**
 * @param {string[]} lines
 * @param {number} index
 */
function startsTable(lines, index) {
  const nextLine = lines[index + 1] ?? "";
  if (!lines[index].includes("|") || !nextLine.includes("|")) return false;
  return splitCells(nextLine).every((cell) => TABLE_DELIMITER.test(cell));
}

/**
 * @param {string} firstItem
 * @param {string} line
 */
function continuesList(firstItem, line = "") {
  const isIndented = /^\s+\S/.test(line);
  return isIndented || (LIST_ITEM.test(line) && isNumberedItem(line) === isNumberedItem(firstItem));
}

/** @param {string} line */
function isNumberedItem(line) {
  return LIST_ITEM.exec(line)?.[2] !== undefined;
}

/**
 * @param {string} openingLine
 * @param {string} line
 */
function closesFence(openingLine, line) {
  const fence = FENCE.exec(openingLine)?.[1] ?? "";
  return /^\s*(`+|~+)\s*$/.test(line) && line.trim().startsWith(fence);
}

/** @param {string} line */
function splitCells(line) {
  const withoutOuterBars = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return withoutOuterBars.split(/(?<!\\)\|/);
}

/**
 * Renders the blocks inside a quote or a list item.
 * @param {string[]} lines
 * @param {number} depth
 */
function renderNested(lines, depth) {
  if (depth >= MAX_DEPTH) return [renderParagraph(lines)];
  return splitBlocks(lines).map((block) => block.render(block.lines, depth + 1));
}

/** @param {string[]} lines */
function renderParagraph(lines) {
  return el("p", { dir: "auto" }, renderInline(lines.join("\n")));
}

/** @param {string[]} lines */
function renderHeading([line]) {
  const [, hashes, title] = HEADING.exec(line) ?? [];
  return el(hashes.length <= 2 ? "h2" : "h3", "", renderInline(title));
}

/** @param {string[]} lines */
function renderFencedCode([openingLine, ...rest]) {
  const isClosed = closesFence(openingLine, rest.at(-1) ?? "");
  const body = isClosed ? rest.slice(0, -1) : rest;
  const language = FENCE.exec(openingLine)?.[2];
  return renderCodeBlock(body.join("\n"), { language, initialLines: CODE_LINES });
}

/** @type {BlockRenderer} */
function renderQuote(lines, depth) {
  const unquoted = lines.map((line) => line.replace(QUOTE, ""));
  return el("blockquote", "", renderNested(unquoted, depth));
}

/** @type {BlockRenderer} */
function renderList(lines, depth) {
  const [, listIndent, startNumber] = LIST_ITEM.exec(lines[0]) ?? [];
  /** @type {string[][]} */
  const items = [];
  let contentIndent = 0;
  for (const line of lines) {
    const marker = LIST_ITEM.exec(line);
    if (marker && marker[1].length <= listIndent.length + 1) {
      contentIndent = marker[0].length;
      items.push([line.slice(contentIndent)]);
    } else {
      const lineIndent = line.length - line.trimStart().length;
      items.at(-1)?.push(line.slice(Math.min(contentIndent, lineIndent)));
    }
  }

  const children = items.map((item) => el("li", "", renderNested(item, depth)));
  return el(startNumber ? "ol" : "ul", { start: startNumber }, children);
}

/** @param {string[]} lines */
function renderTable([headLine, delimiterLine, ...bodyLines]) {
  const alignments = splitCells(delimiterLine).map(alignmentClass);

  /**
   * @param {"th" | "td"} tag
   * @param {string} line
   */
  function renderRow(tag, line) {
    const cells = splitCells(line).map((cell, column) =>
      el(tag, alignments[column], renderInline(cell.trim())),
    );
    return el("tr", "", cells);
  }

  const headRow = renderRow("th", headLine);
  const bodyRows = bodyLines.map((line) => renderRow("td", line));
  return el("div", "table", el("table", "", el("thead", "", headRow), el("tbody", "", bodyRows)));
}

/** @param {string} delimiterCell */
function alignmentClass(delimiterCell) {
  const delimiter = delimiterCell.trim();
  if (!delimiter.endsWith(":")) return "";
  return delimiter.startsWith(":") ? "center" : "right";
}
