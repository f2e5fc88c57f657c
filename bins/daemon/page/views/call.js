// One call in a conversation. It shows a summary line and its changes, and everything else once expanded.

/** @import { Image, Output } from "#protocol" */
/** @import { SessionController } from "../daemon/session-controller.js" */
/** @import { Call } from "../model/call.js" */
import { errorMessage } from "/sdk/error.js";
import { asFields } from "../model/call.js";
import { callStatus } from "../model/status.js";
import { renderCodeBlock } from "../text/code.js";
import { renderDiff } from "../text/diff.js";
import { escapeInvisible, highlightInvisible } from "../text/invisible.js";
import { button, el, setAttributes, updateChildren } from "../ui/dom.js";
import { KeyedChildren } from "../ui/keyed-children.js";
import { ErrorBanner, icon, statusIcon } from "../ui/widgets.js";
import { formatCount, formatDuration, joinWithDots } from "../util/format.js";
import { sessionLink } from "../util/route.js";

const COLLAPSED_STEPS = 6;
const COLLAPSED_DIFFS = 5;
const PREVIEW_LINES = 4;
const PREVIEW_LINE_CHARS = 300;
const STEPS_PER_PAGE = 100;

export class CallEntryView {
  #head = button("call-head", () => this.#toggle());
  #actions = el("span", "call-actions");
  #input = el("div", "call-part");
  /** @type {KeyedChildren<Call>} */
  #steps = new KeyedChildren(el("div", "steps"), (step) => new CallEntryView(step, this.#session));
  #moreStepsButton = button("more", () => this.#showMore());
  #diffs = el("div", "call-part");
  #output = el("div", "call-part");
  #errors = new ErrorBanner();
  #call;
  #session;
  #isExpanded = false;
  /** How many steps, and how many diffs, an expanded call shows. */
  #expandedLimit = STEPS_PER_PAGE;
  /** @type {Map<HTMLElement, string>} The key that each part was last rendered for. */
  #renderedKeys = new Map();

  /**
   * @param {Call} call
   * @param {SessionController} session
   */
  constructor(call, session) {
    this.#call = call;
    this.#session = session;
    const line = el("div", "call-line", this.#head, this.#actions);
    const parts = [
      this.#errors.node,
      this.#input,
      this.#steps.node,
      this.#moreStepsButton,
      this.#diffs,
      this.#output,
    ];
    this.node = el("div", call.parent ? "call step" : "call", line, parts);
  }

  update() {
    const { tool, input, end } = this.#call;
    const isExpanded = this.#isExpanded;
    this.#updateHead();
    this.#updateActions();
    this.#updatePart(this.#input, `${isExpanded}`, () => (isExpanded ? renderInput(tool, input) : []));
    this.#updateSteps();
    this.#updateDiffs();
    this.#updatePart(this.#output, `${isExpanded} ${end}`, () => this.#renderOutput());
  }

  #updateHead() {
    const call = this.#call;
    const status = callStatus(call.status);
    const duration = call.end !== null && formatDuration(call.end - call.start);
    setAttributes(this.#head, { "aria-expanded": this.#isExpanded });
    updateChildren(
      this.#head,
      statusIcon(status),
      el("span", "tool", escapeInvisible(call.tool)),
      el("span", "subject", escapeInvisible(call.label)),
      el("span", `result ${status.style}`, escapeInvisible(describeResult(call))),
      el("span", "duration", joinWithDots(call.view.job?.id, duration)),
      icon("chevron"),
    );
  }

  #updateActions() {
    const { agent, job } = this.#call.view;
    const actions = [];
    if (agent) {
      const label = `Open the sub-agent ${agent.session}`;
      actions.push(el("a", { href: sessionLink(agent.session), "aria-label": label }, "Open"));
    }
    if (job && this.#call.end === null) {
      const stopJob = () => this.#errors.attempt(() => this.#session.stopJob(job.id));
      actions.push(button("link", stopJob, "Stop job"));
    }
    updateChildren(this.#actions, actions);
  }

  #updateSteps() {
    const shownSteps = this.#chooseSteps();
    const hiddenCount = this.#call.steps.length - shownSteps.length;
    this.#steps.setItems(shownSteps);
    this.#moreStepsButton.hidden = hiddenCount === 0;
    updateChildren(
      this.#moreStepsButton,
      formatCount(hiddenCount, shownSteps.length > 0 ? "more call" : "call"),
    );
  }

  #chooseSteps() {
    const { steps } = this.#call;
    if (this.#isExpanded) return steps.slice(0, this.#expandedLimit);
    if (steps.length <= COLLAPSED_STEPS) return steps;
    return steps.filter(isNotableStep).slice(0, COLLAPSED_STEPS);
  }

  #updateDiffs() {
    const call = this.#call;
    // A Script shows its steps' diffs, so a step shows its own diff only when expanded.
    const candidates = call.parent && !this.#isExpanded ? [] : [call, ...call.steps];
    const callsWithDiffs = candidates.filter(({ diff, status }) => diff && status === "succeeded");
    const shownCalls = callsWithDiffs.slice(0, this.#isExpanded ? this.#expandedLimit : COLLAPSED_DIFFS);
    const hiddenCount = callsWithDiffs.length - shownCalls.length;

    this.#updatePart(this.#diffs, `${shownCalls.length} ${hiddenCount}`, () => {
      const diffs = shownCalls.flatMap(({ diff }) => renderDiff(diff));
      if (hiddenCount === 0) return diffs;
      return [...diffs, button("more", () => this.#showMore(), formatCount(hiddenCount, "more change"))];
    });
  }

  /** @returns {Node[]} */
  #renderOutput() {
    const { tool, parent, output } = this.#call;
    if (!output || (parent && !this.#isExpanded)) return [];

    const images = (output.images ?? []).map((image) => renderImage(image, this.#session));
    if (this.#isExpanded) return [el("h4", "", "Output"), this.#renderFullOutput(output), ...images];

    const preview = tool === "Script" || tool === "Execute" ? outputPreview(output) : "";
    return preview ? [el("pre", "output-preview", highlightInvisible(preview)), ...images] : images;
  }

  /** @param {Output} output */
  #renderFullOutput({ text, value }) {
    const container = el("div");
    if (text || !value) {
      container.append(renderCodeBlock(text || "(nothing)"));
    } else if ("inline" in value) {
      container.append(renderValue(value.inline));
    } else {
      this.#session.readBlobText(value.blob).then(
        (json) => container.append(renderValue(JSON.parse(json))),
        (error) => container.append(el("p", "error", errorMessage(error))),
      );
    }
    return container;
  }

  /**
   * Renders a part again only if its key has changed, so that what the user has expanded in it stays.
   * @param {HTMLElement} part
   * @param {string} key
   * @param {() => Node[]} render
   */
  #updatePart(part, key, render) {
    if (this.#renderedKeys.get(part) === key) return;
    this.#renderedKeys.set(part, key);
    part.replaceChildren(...render());
  }

  #toggle() {
    this.#isExpanded = !this.#isExpanded;
    this.#expandedLimit = STEPS_PER_PAGE;
    this.update();
  }

  #showMore() {
    if (this.#isExpanded) this.#expandedLimit += STEPS_PER_PAGE;
    this.#isExpanded = true;
    this.update();
  }
}

/**
 * Whether a long, collapsed Script should show this step.
 * @param {Call} step
 */
function isNotableStep({ status, output, view, tool }) {
  return status !== "succeeded" || output?.changed || view.agent || tool === "Execute";
}

/** @param {Call} call */
function describeResult({ status, isScript, steps, summary }) {
  if (status === "cut_short") return "cut short";
  if (status === "waiting_for_user") return "waiting for you";
  if (status === "succeeded" && isScript && steps.length > 0) return formatCount(steps.length, "call");
  return summary;
}

/**
 * Returns the last few lines of the output of a Script or a command.
 * @param {Output} output
 */
function outputPreview({ text = "", is_error }) {
  const lines = text.trimEnd().split("\n");
  // The last line is the status, which the summary already gives.
  if (!is_error) lines.pop();

  const lastLines = lines.slice(-PREVIEW_LINES).map((line) => line.slice(0, PREVIEW_LINE_CHARS));
  const preview = lastLines.join("\n").replace(/^\n+|\n+$/g, "");
  return preview && lines.length > PREVIEW_LINES ? `…\n${preview}` : preview;
}

/**
 * Renders a call's whole input: its program or command as code, and every other field by name.
 * @param {string} tool
 * @param {unknown} input
 * @param {number} [initialLines] How many lines of each field to show at first.
 */
export function renderInput(tool, input, initialLines) {
  return Object.entries(asFields(input)).map(([name, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    if (tool === "Script" && name === "script")
      return renderCodeBlock(text, { language: "js", initialLines });
    if (tool === "Execute" && name === "command")
      return renderCodeBlock(text, { language: "sh", initialLines });

    const label = el("span", "name", highlightInvisible(name));
    return el("div", "field", label, renderCodeBlock(text, { initialLines }));
  });
}

/** @param {unknown} value */
function renderValue(value) {
  if (typeof value === "string") return renderCodeBlock(value);

  const { stdout, stderr } = asFields(value);
  if (typeof stdout === "string" && typeof stderr === "string") {
    return renderCodeBlock(stdout + stderr || "(nothing)");
  }
  return renderCodeBlock(JSON.stringify(value, null, 2), { language: "json" });
}

/**
 * @param {Image} image
 * @param {SessionController} session
 */
export function renderImage(image, session) {
  const node = el("img", { class: "picture", alt: "An image that the model was shown" });
  session.readImageUrl(image).then(
    (url) => (node.src = url),
    (error) => (node.alt = `The image could not be read: ${errorMessage(error)}`),
  );
  return node;
}
