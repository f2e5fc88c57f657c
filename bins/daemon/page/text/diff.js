// Renders a unified diff, file by file, with line numbers.

import { el } from "../ui/dom.js";
import { expandableLines } from "../ui/expandable-lines.js";
import { highlightInvisible } from "./invisible.js";

/**
 * @typedef {{kind: "added" | "removed" | "same" | "note", text: string, number?: number}} DiffLine
 * @typedef {{path: string, lines: DiffLine[]}} FileDiff
 */

const HUNK_HEADER = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;
const LINE_STYLES = /** @type {const} */ ({
  added: { sign: "+", tag: "ins" },
  removed: { sign: "−", tag: "del" },
  same: { sign: "", tag: "span" },
  note: { sign: "", tag: "span" },
});

/**
 * Returns an element for each file.
 * @param {string} diff
 * @param {number} initialLines How many lines of each file to show at first.
 */
export function renderDiff(diff, initialLines = 40) {
  const parser = new DiffParser();
  for (const line of diff.replace(/\n$/, "").split("\n")) parser.parseLine(line);
  return parser.files.map((file) => renderFile(file, initialLines));
}

/**
 * @param {FileDiff} file
 * @param {number} initialLines
 */
function renderFile({ path, lines }, initialLines) {
  const addedCount = lines.filter((line) => line.kind === "added").length;
  const removedCount = lines.filter((line) => line.kind === "removed").length;
  const header = el(
    "header",
    "",
    el("span", "path", highlightInvisible(path)),
    el("span", "plus", `+${addedCount}`),
    el("span", "minus", `−${removedCount}`),
  );
  const body = expandableLines(lines, initialLines, (shownLines) =>
    el("div", "", shownLines.map(renderLine)),
  );
  return el("div", "diff", header, body);
}

/** @param {DiffLine} line */
function renderLine({ kind, text, number }) {
  const { sign, tag } = LINE_STYLES[kind];
  const attributes = { class: `line ${kind}`, "data-number": number ?? "", "data-sign": sign };
  return el("div", attributes, el(tag, "", highlightInvisible(text)));
}

/** A hunk's line counts say where the hunk ends, so a file's content cannot pass for a header. */
class DiffParser {
  /** @type {FileDiff[]} */
  files = [];
  /** For each side of the current hunk: the next line's number, and how many lines are to come. */
  #oldSide = { number: 0, remaining: 0 };
  #newSide = { number: 0, remaining: 0 };

  /** @param {string} line */
  parseLine(line) {
    const hunkHeader = HUNK_HEADER.exec(line);
    if (line.startsWith("\\")) {
      this.#parseBackslashNote(line.slice(1));
    } else if (this.#oldSide.remaining > 0 || this.#newSide.remaining > 0) {
      this.#parseHunkLine(line);
    } else if (hunkHeader) {
      this.#startHunk(hunkHeader);
    } else if (line.startsWith("--- ")) {
      this.files.push({ path: line.slice(4), lines: [] });
    } else if (line.startsWith("+++ ") && this.files.length > 0) {
      if (line === "+++ /dev/null") this.#addNote("The file is removed");
      else this.#currentFile().path = line.slice(4);
    } else if (line) {
      this.#addNote(line);
    }
  }

  /** @param {string} text */
  #parseBackslashNote(text) {
    this.#addNote(text.trim());
    if (text.includes("No newline")) return;

    // Any other note says that the hunk was truncated.
    this.#oldSide.remaining = 0;
    this.#newSide.remaining = 0;
  }

  /** @param {RegExpExecArray} header */
  #startHunk([, oldStart, oldCount = "1", newStart, newCount = "1"]) {
    this.#oldSide = { number: Number(oldStart), remaining: Number(oldCount) };
    this.#newSide = { number: Number(newStart), remaining: Number(newCount) };
    const followsAnotherHunk = this.#currentFile().lines.some((line) => line.kind !== "note");
    if (followsAnotherHunk) this.#addNote("⋯");
  }

  /** @param {string} line */
  #parseHunkLine(line) {
    const { lines } = this.#currentFile();
    const text = line.slice(1);
    if (line.startsWith("+")) {
      lines.push({ kind: "added", text, number: takeLineNumber(this.#newSide) });
    } else if (line.startsWith("-")) {
      lines.push({ kind: "removed", text, number: takeLineNumber(this.#oldSide) });
    } else {
      takeLineNumber(this.#oldSide);
      lines.push({ kind: "same", text, number: takeLineNumber(this.#newSide) });
    }
  }

  /** @param {string} text */
  #addNote(text) {
    this.#currentFile().lines.push({ kind: "note", text });
  }

  #currentFile() {
    if (this.files.length === 0) this.files.push({ path: "", lines: [] });
    return this.files[this.files.length - 1];
  }
}

/** @param {{number: number, remaining: number}} side */
function takeLineNumber(side) {
  side.remaining--;
  return side.number++;
}
