// The card above the prompt box, with the oldest approval, question or plan that waits for the user.

/** @import { Approval, Autonomy, Question } from "#protocol" */
/** @import { SessionController } from "../daemon/session-controller.js" */
/** @import { Composer } from "./composer.js" */
import { asFields } from "../model/call.js";
import { Draft, randomKey } from "../model/draft.js";
import { renderDiff } from "../text/diff.js";
import { highlightInvisible } from "../text/invisible.js";
import { button, el, updateChildren } from "../ui/dom.js";
import { ErrorBanner } from "../ui/widgets.js";
import { formatCount } from "../util/format.js";
import { sessionLink } from "../util/route.js";
import { renderInput } from "./call.js";

const PLAN_APPROVAL_PROMPT = "I approve the plan. Go ahead.";
const PLAN_HEADING = /^#+[^\p{L}\p{N}\n]*plan\b/imu;
/** An approval is shown whole, up to a size that would freeze the page. */
const APPROVAL_LINES = 5000;

/** @typedef {{key: string, render: () => Node[]}} CardContent The card is rendered when its key changes. */

export class AskCard {
  node = el("section", { class: "ask", tabindex: -1, hidden: true, "aria-label": "Waiting for you" });
  #counter = el("span", "counter");
  #errors = new ErrorBanner();
  #session;
  #composer;
  /** @type {string | undefined} */
  #shownKey;
  #shouldFocus = false;
  /** @type {Draft | null} The answer that the user is typing. */
  #answerDraft = null;

  /**
   * @param {SessionController} session
   * @param {Composer} composer
   */
  constructor(session, composer) {
    this.#session = session;
    this.#composer = composer;
    // A key that is held down must not answer the next card too.
    this.node.addEventListener("keydown", (event) => {
      if (event.repeat && event.key === "Enter") event.preventDefault();
    });
  }

  focusWhenShown() {
    this.#shouldFocus = true;
  }

  update() {
    const { state, follower, isRunning } = this.#session;
    const askCount = isRunning ? state.pendingAsks.size : 0;
    updateChildren(this.#counter, askCount > 1 && `1 of ${askCount}`);

    const content = follower.isLoaded ? this.#chooseContent() : null;
    if (content?.key !== this.#shownKey) this.#show(content);
  }

  /** @param {CardContent | null} content */
  #show(content) {
    this.#shownKey = content?.key;
    this.#moveUnsentAnswerToComposer();

    const isTyping = document.activeElement?.matches("textarea, input");
    const takesFocus = this.node.contains(document.activeElement) || (this.#shouldFocus && !isTyping);
    this.#shouldFocus = false;
    this.#errors = new ErrorBanner();
    this.node.replaceChildren(...(content?.render() ?? []), this.#errors.node);
    this.node.hidden = !content;
    if (!takesFocus) return;

    // The card takes the focus, never a button, so that no key that was meant as text can approve.
    if (content) this.node.focus();
    else this.#composer.focus();
  }

  #moveUnsentAnswerToComposer() {
    if (this.#answerDraft?.text) this.#composer.appendLine(this.#answerDraft.text);
    this.#answerDraft?.setText("");
    this.#answerDraft = null;
  }

  /** @returns {CardContent | null} */
  #chooseContent() {
    const { state, isRunning, askingAncestor, isDelegated } = this.#session;
    if (isRunning && state.pendingAsks.size > 0) {
      const [[seq, ask]] = state.pendingAsks;
      const render = () =>
        ask.type === "approval" ? this.#renderApproval(seq, ask) : this.#renderQuestion(seq, ask);
      return { key: `ask ${seq}`, render };
    }
    if (isRunning && askingAncestor) {
      return { key: "ancestor", render: () => renderAncestorLink(askingAncestor.session_id) };
    }

    const isReadOnlyAnswer = !isDelegated && state.outcome?.status === "done" && state.level === "read-only";
    if (isReadOnlyAnswer && PLAN_HEADING.test(state.answer)) {
      return { key: `plan ${state.runs.length}`, render: () => this.#renderPlan() };
    }
    return null;
  }

  /**
   * @param {number} seq
   * @param {Approval} approval
   */
  #renderApproval(seq, { agent, call, tool, input, reason, needs, diff, always }) {
    const session = this.#session;
    const action = highlightInvisible(describeAction(tool, input));
    const title = el("h2", "", this.#describeAsker(agent, call), " asks to run ", action);
    const body = diff ? renderDiff(diff, APPROVAL_LINES) : renderInput(tool, input, APPROVAL_LINES);
    const footer = el(
      "footer",
      "",
      this.#choiceButton("primary", () => session.approve(seq, "allow"), "Allow once"),
      this.#choiceButton("", () => session.approve(seq, "deny"), "Deny"),
      always && this.#choiceButton("", () => session.approve(seq, "allow_always"), "Always allow"),
      always && el("span", "scope", highlightInvisible(always), ", in this session"),
    );
    return [
      el("header", "", title, this.#counter, el("span", "badge asking", `needs ${needs}`)),
      el("p", "reason", renderReason(reason, input)),
      el("div", "ask-body", body),
      footer,
    ];
  }

  /**
   * @param {number} seq
   * @param {Question} question
   */
  #renderQuestion(seq, { agent, call, text, options }) {
    const session = this.#session;
    const draft = new Draft(`${session.id}.${seq}`);
    this.#answerDraft = draft;

    const hint = options.length > 0 ? "Or your own answer" : "Your answer";
    const field = el("input", { placeholder: hint, "aria-label": hint });
    const submit = () => this.#submitAnswer(seq, field, draft);
    field.value = draft.text;
    field.addEventListener("input", () => draft.setText(field.value));
    field.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.isComposing) submit();
    });

    const title = el("h2", "", this.#describeAsker(agent, call), " has a question");
    const optionButtons = options.map((option) =>
      this.#choiceButton("", () => session.respond(seq, option), ...highlightInvisible(option)),
    );
    const skipButton = this.#choiceButton("plain", () => session.respond(seq, null), "Skip");
    return [
      el("header", "", title, this.#counter),
      el("div", "ask-body", el("p", "question", highlightInvisible(text))),
      el("footer", "", optionButtons),
      el("footer", "", field, button("button", submit, "Answer"), skipButton),
    ];
  }

  /**
   * @param {number} seq
   * @param {HTMLInputElement} field
   * @param {Draft} draft
   */
  async #submitAnswer(seq, field, draft) {
    if (!field.value.trim()) return;

    // The answer's record can arrive before the reply, and a draft would then look unsent.
    draft.setText("");
    const isSent = await this.#errors.attempt(() => this.#session.respond(seq, field.value));
    if (isSent) return;

    if (field.isConnected) draft.setText(field.value);
    else this.#composer.appendLine(field.value);
  }

  #renderPlan() {
    const key = randomKey();
    /** @param {Autonomy} level */
    const approvePlan = async (level) => {
      await this.#session.setLevel(level);
      await this.#session.send({ text: PLAN_APPROVAL_PROMPT, key });
    };
    const footer = el(
      "footer",
      "",
      this.#choiceButton("primary", () => approvePlan("low"), "Yes, and let it edit files"),
      this.#choiceButton("", () => approvePlan("medium"), "Yes, and also build, test and commit"),
      el("span", "scope", "or say below what to change"),
    );
    return [el("header", "", el("h2", "", "Go ahead with this plan?")), footer];
  }

  /**
   * @param {string} classes
   * @param {() => Promise<unknown>} action
   * @param {...(Node | string)} label
   */
  #choiceButton(classes, action, ...label) {
    /** @param {MouseEvent} event */
    const onClick = (event) => {
      // The second click of a double click would answer the next card unread.
      if (event.detail <= 1) this.#errors.attempt(action);
    };
    return button(`button ${classes}`, onClick, ...label);
  }

  /**
   * @param {string} agentId
   * @param {string} callId
   */
  #describeAsker(agentId, callId) {
    // The id of a Script's call is the Script's id with a third part.
    const isFromScript = callId.split(".").length > 2;
    if (agentId === this.#session.id) return [isFromScript ? "A Script" : "The agent"];

    const agentType = this.#session.state.requestLog.agents.get(agentId)?.type ?? "";
    const name = `${agentType} sub-agent ${agentId}`.trim();
    const link = el("a", { href: sessionLink(agentId) }, highlightInvisible(name));
    return [isFromScript ? "A Script of the " : "The ", link];
  }
}

/** @param {string} ancestorId */
function renderAncestorLink(ancestorId) {
  const link = el("a", { href: sessionLink(ancestorId) }, "Answer it there");
  return [el("header", "", el("h2", "", "Something waits for you in the top session"), link)];
}

/**
 * @param {string} tool
 * @param {unknown} input
 */
function describeAction(tool, input) {
  if (tool !== "Execute") return tool;

  const { command } = asFields(input);
  const lineCount = typeof command === "string" ? command.trim().split("\n").length : 1;
  return lineCount > 1 ? `a command of ${formatCount(lineCount, "line")}` : "a command";
}

/**
 * Shows the text between backticks as code, unless the backticks may come from the call's input.
 * @param {string} reason
 * @param {unknown} input
 */
function renderReason(reason, input) {
  if (JSON.stringify(input).includes("`")) return highlightInvisible(reason);
  return reason
    .split(/`([^`]+)`/)
    .map((part, index) => el(index % 2 ? "code" : "span", "", highlightInvisible(part)));
}
