// One call in a conversation: a line, what it changed, and all the rest when it is opened.

/** @import { Image, Output } from "#protocol" */
/** @import { Session } from "../daemon/session.js" */
/** @import { Call } from "../model/calls.js" */
import { fieldsOf } from "../model/calls.js";
import { stateNamed } from "../model/states.js";
import { sessionLink } from "../route.js";
import { codeBlock } from "../text/code.js";
import { diffBlocks } from "../text/diff.js";
import { count, dotted, messageOf, span } from "../text/format.js";
import { spelledOut, visible } from "../text/visible.js";
import { button, el, setAttributes, show } from "../ui/dom.js";
import { Mirror } from "../ui/mirror.js";
import { icon, mark, Problem } from "../ui/parts.js";

/** How much a call shows until it is opened. */
const FEW_STEPS = 6;
const FEW_DIFFS = 5;
const OUTPUT_LINES = 4;
const MORE_STEPS = 100;

export class CallView {
  #head = button("call-head", () => this.#toggle());
  #extra = el("span", "call-extra");
  #input = el("div", "call-part");
  /** @type {Mirror<Call>} */
  #steps = new Mirror(el("div", "steps"), (step) => this.#stepPiece(step));
  #more = button("more", () => this.#showMore());
  #diffs = el("div", "call-part");
  #output = el("div", "call-part");
  #problem = new Problem();
  #call;
  #session;
  #isOpen = false;
  #mostSteps = MORE_STEPS;
  /** What each part was last drawn from. */
  #drawn = new Map();

  /**
   * @param {Call} call
   * @param {Session} session
   */
  constructor(call, session) {
    this.#call = call;
    this.#session = session;
    const line = el("div", "call-line", this.#head, this.#extra);
    const parts = [this.#problem.node, this.#input, this.#steps.node, this.#more, this.#diffs, this.#output];
    this.node = el("div", call.parent ? "call step" : "call", line, parts);
  }

  update() {
    const [call, isOpen] = [this.#call, this.#isOpen];
    this.#drawHead();
    this.#part(this.#input, isOpen, () => (isOpen ? inputBlocks(call.tool, call.input) : []));

    const telling = () =>
      call.steps.filter(
        (it) => it.state !== "done" || it.output?.changed || it.agent || it.tool === "Execute",
      );
    const steps = isOpen
      ? call.steps.slice(0, this.#mostSteps)
      : call.steps.length <= FEW_STEPS
        ? call.steps
        : telling().slice(0, FEW_STEPS);
    this.#steps.show(steps);
    this.#more.hidden = steps.length === call.steps.length;
    show(this.#more, count(call.steps.length - steps.length, steps.length ? "more call" : "call"));

    // A Script shows its steps' changes, so a step shows its own only when it is opened.
    const changers = (call.parent && !isOpen ? [] : [call, ...call.steps]).filter(
      (it) => it.diff && it.state === "done",
    );
    const shown = changers.slice(0, isOpen ? this.#mostSteps : FEW_DIFFS);
    const left = changers.length - shown.length;
    this.#part(this.#diffs, `${shown.length} ${left}`, () => [
      ...shown.flatMap((it) => diffBlocks(it.diff)),
      ...(left ? [button("more", () => this.#showMore(), count(left, "more change"))] : []),
    ]);
    this.#part(this.#output, `${isOpen} ${call.end}`, () =>
      call.output ? this.#outputBlocks(call.output) : [],
    );
  }

  #drawHead() {
    const call = this.#call;
    const { tool, state, steps, output, end, job, agent } = call;
    const news =
      state === "stopped"
        ? "cut short"
        : state === "asking"
          ? "waiting for you"
          : (output?.summary ?? call.doing);
    const isCounted = call.isScript && steps.length > 0 && state === "done";
    show(
      setAttributes(this.#head, { "aria-expanded": this.#isOpen }),
      mark(stateNamed(state)),
      el("span", "tool", spelledOut(tool)),
      el("span", "subject", spelledOut(call.label)),
      el("span", `news ${state}`, isCounted ? count(steps.length, "call") : spelledOut(news)),
      el("span", "took", dotted(job, end !== null && span(end - call.start))),
      icon("chevron"),
    );
    const stop = () => this.#problem.attempt(() => this.#session.stopJob(job));
    show(
      this.#extra,
      agent && el("a", { href: sessionLink(agent), "aria-label": `Open the sub-agent ${agent}` }, "Open"),
      job && end === null && button("link", stop, "Stop job"),
    );
  }

  /** @param {Output} output */
  #outputBlocks({ text = "", value, images = [], is_error }) {
    const { tool, parent } = this.#call;
    const pictures = this.#isOpen || !parent ? images.map((it) => picture(it, this.#session)) : [];
    if (!this.#isOpen) {
      if (parent || (tool !== "Script" && tool !== "Execute")) return pictures;
      // The last line is the status, which the summary stands for.
      const lines = text
        .trimEnd()
        .split("\n")
        .slice(0, is_error ? undefined : -1);
      const last = lines
        .slice(-OUTPUT_LINES)
        .map((it) => it.slice(0, 300))
        .join("\n")
        .replace(/^\n+|\n+$/g, "");
      const gist = (lines.length > OUTPUT_LINES ? "…\n" : "") + last;
      return [...(last ? [el("pre", "gist", visible(gist))] : []), ...pictures];
    }
    const block = el("div");
    if (text || !value) block.append(codeBlock(text || "(nothing)"));
    else if ("inline" in value) block.append(valueBlock(value.inline));
    else {
      this.#session.blobText(value.blob).then(
        (json) => block.append(valueBlock(JSON.parse(json))),
        (error) => block.append(el("p", "problem", messageOf(error))),
      );
    }
    return [el("h4", "", "Output"), block, ...pictures];
  }

  /**
   * @param {HTMLElement} node
   * @param {string | boolean} source
   * @param {() => Node[]} draw
   */
  #part(node, source, draw) {
    if (this.#drawn.get(node) === source) return;
    this.#drawn.set(node, source);
    node.replaceChildren(...draw());
  }

  /** @param {Call} step */
  #stepPiece(step) {
    const view = new CallView(step, this.#session);
    return { node: view.node, update: () => view.update() };
  }

  #toggle() {
    this.#isOpen = !this.#isOpen;
    this.#mostSteps = MORE_STEPS;
    this.update();
  }

  #showMore() {
    if (this.#isOpen) this.#mostSteps += MORE_STEPS;
    this.#isOpen = true;
    this.update();
  }
}

/**
 * The whole of a call's input: its program or command as code, and every other field by name.
 * @param {string} tool
 * @param {unknown} input
 * @param {number} [lines] How many of each field to show at first.
 */
export function inputBlocks(tool, input, lines) {
  return Object.entries(fieldsOf(input)).map(([name, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    if (tool === "Script" && name === "script") return codeBlock(text, { language: "js", lines });
    if (tool === "Execute" && name === "command") return codeBlock(text, { language: "sh", lines });
    return el("div", "field", el("span", "name", visible(name)), codeBlock(text, { lines }));
  });
}

/** @param {unknown} value */
function valueBlock(value) {
  const { stdout, stderr } = fieldsOf(value);
  if (typeof stdout === "string" && typeof stderr === "string")
    return codeBlock(stdout + stderr || "(nothing)");
  return typeof value === "string"
    ? codeBlock(value)
    : codeBlock(JSON.stringify(value, null, 2), { language: "json" });
}

/**
 * @param {Image} image
 * @param {Session} session
 */
export function picture(image, session) {
  const node = el("img", { class: "picture", alt: "An image that the model was shown" });
  session.imageAddress(image).then(
    (address) => (node.src = address),
    (error) => (node.alt = `The image could not be read: ${messageOf(error)}`),
  );
  return node;
}
