// Source and output as blocks of text, with a little colour for the languages that agents run.

import { el } from "../ui/dom.js";
import { someLines } from "../ui/lines.js";
import { visible } from "./visible.js";

const COLOURED_CHARS = 20_000;
const STRING = /"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'/.source;
const JS_WORDS =
  "async await break catch class const continue else for function if in let new of return throw try while";
const SH_WORDS = "case do done elif else esac fi for if in then while";

/** @type {(comment: string, string: string, words: string) => RegExp} */
const grammar = (comment, string, words) =>
  new RegExp(
    `(?<comment>${comment})|(?<string>${string})|(?<keyword>\\b(?:${words.replaceAll(" ", "|")})\\b)`,
    "g",
  );
const JS = grammar("(?<!\\S)//.*", `${STRING}|\`[^\`]*\``, JS_WORDS);
const SH = grammar("(?<!\\S)#.*", STRING, SH_WORDS);
const GRAMMARS = new Map(
  Object.entries({ js: JS, javascript: JS, ts: JS, typescript: JS, json: JS, sh: SH, bash: SH }),
);

/**
 * @param {string} text
 * @param {{language?: string, lines?: number}} options `lines` is how many to show at first.
 */
export function codeBlock(text, { language = "", lines = 40 } = {}) {
  const all = text.replace(/^\n|\n$/g, "").split("\n");
  return el(
    "div",
    "code",
    someLines(all, lines, (some) => el("pre", "", coloured(some.join("\n"), language))),
  );
}

/**
 * @param {string} source
 * @param {string} language
 */
function coloured(source, language) {
  const tokens = GRAMMARS.get(language);
  if (!tokens || source.length > COLOURED_CHARS) return visible(source);
  const nodes = [];
  let end = 0;
  for (const match of source.matchAll(tokens)) {
    const kind = Object.entries(match.groups ?? {}).find(([, text]) => text)?.[0];
    nodes.push(...visible(source.slice(end, match.index)), el("span", kind, visible(match[0])));
    end = match.index + match[0].length;
  }
  return [...nodes, ...visible(source.slice(end))];
}
