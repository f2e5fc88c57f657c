// A unified diff, file by file, with line numbers.

import { el } from "../ui/dom.js";
import { someLines } from "../ui/lines.js";
import { visible } from "./visible.js";

/**
 * @typedef {{kind: "added" | "removed" | "same" | "note", text: string, number?: number}} Line
 * @typedef {{path: string, lines: Line[]}} FileDiff
 */

/**
 * @param {string} diff
 * @param {number} lines How many of each file to show at first.
 */
export function diffBlocks(diff, lines = 40) {
  return parse(diff).map((file) => {
    /** @param {Line["kind"]} kind */
    const tally = (kind) => file.lines.filter((it) => it.kind === kind).length;
    const counts = [el("span", "plus", `+${tally("added")}`), el("span", "minus", `−${tally("removed")}`)];
    const head = el("header", "", el("span", "path", visible(file.path)), counts);
    return el(
      "div",
      "diff",
      head,
      someLines(file.lines, lines, (some) => el("div", "", some.map(drawLine))),
    );
  });
}

/** @param {Line} line */
function drawLine({ kind, text, number }) {
  const sign = { added: "+", removed: "−", same: "", note: "" }[kind];
  const tag = kind === "added" ? "ins" : kind === "removed" ? "del" : "span";
  return el(
    "div",
    { class: `line ${kind}`, "data-number": number ?? "", "data-sign": sign },
    el(tag, "", visible(text)),
  );
}

/** @param {string} diff */
function parse(diff) {
  /** @type {FileDiff[]} */
  const files = [];
  // A hunk's counts say where it ends, so a line of a file cannot pass for a header.
  let [before, after, beforeLeft, afterLeft] = [0, 0, 0, 0];
  const lines = () => (files.at(-1) ?? files[files.push({ path: "", lines: [] }) - 1]).lines;
  for (const line of diff.replace(/\n$/, "").split("\n")) {
    const text = line.slice(1);
    const hunk = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(line);
    if (line.startsWith("\\")) {
      lines().push({ kind: "note", text: text.trim() });
      // Any note but this one cuts its hunk short.
      if (!text.includes("No newline")) beforeLeft = afterLeft = 0;
    } else if (beforeLeft > 0 || afterLeft > 0) {
      const kind = line[0] === "+" ? "added" : line[0] === "-" ? "removed" : "same";
      lines().push({ kind, text, number: kind === "removed" ? before : after });
      if (kind !== "added") [before, beforeLeft] = [before + 1, beforeLeft - 1];
      if (kind !== "removed") [after, afterLeft] = [after + 1, afterLeft - 1];
    } else if (hunk) {
      [before, beforeLeft, after, afterLeft] = hunk.slice(1).map((it) => Number(it ?? 1));
      if (lines().some((it) => it.kind !== "note")) lines().push({ kind: "note", text: "⋯" });
    } else if (line.startsWith("--- ")) {
      files.push({ path: line.slice(4), lines: [] });
    } else if (line.startsWith("+++ ") && files.length) {
      if (line === "+++ /dev/null") lines().push({ kind: "note", text: "The file is removed" });
      else files[files.length - 1].path = line.slice(4);
    } else if (line) {
      lines().push({ kind: "note", text: line });
    }
  }
  return files;
}
