// The oldest thing that waits for the user: an approval, a question or a plan.

/** @import { Approval, Autonomy, Question } from "#protocol" */
/** @import { Session } from "../daemon/session.js" */
import { fieldsOf } from "../model/calls.js";
import { Draft, randomKey } from "../model/draft.js";
import { sessionLink } from "../route.js";
import { diffBlocks } from "../text/diff.js";
import { count } from "../text/format.js";
import { visible } from "../text/visible.js";
import { button, el, show } from "../ui/dom.js";
import { Problem } from "../ui/parts.js";
import { inputBlocks } from "./call.js";

const GO_ON = "I approve the plan. Go ahead.";
const PLAN = /^#+[^\p{L}\p{N}\n]*plan\b/imu;
/** An approval is shown whole, short of what would freeze the page. */
const APPROVAL_LINES = 5000;

export class AskView {
  node = el("section", { class: "ask", tabindex: -1, hidden: true, "aria-label": "Waiting for you" });
  #place = el("span", "place");
  #problem = new Problem();
  #session;
  #composer;
  #shown = "";
  #wantsFocus = false;
  /** @type {Draft | null} The answer that is being typed. */
  #answer = null;

  /**
   * @param {Session} session
   * @param {{add: (text: string) => void, focus: () => void}} composer
   */
  constructor(session, composer) {
    this.#session = session;
    this.#composer = composer;
    // A held key must not answer what comes up next.
    this.node.addEventListener(
      "keydown",
      (event) => event.repeat && event.key === "Enter" && event.preventDefault(),
    );
  }

  focusWhenShown() {
    this.#wantsFocus = true;
  }

  update() {
    const { journal, follower, isRunning } = this.#session;
    const [name, draw] = follower.isLoaded ? this.#choose() : [""];
    show(this.#place, isRunning && journal.asks.size > 1 && `1 of ${journal.asks.size}`);
    if (name === this.#shown) return;
    this.#shown = name;
    // Words for a question that is no longer asked go to the prompt.
    if (this.#answer?.text) this.#composer.add(this.#answer.text);
    this.#answer?.set("");
    this.#answer = null;
    const isTyping = document.activeElement?.matches("textarea, input");
    const hadFocus = this.node.contains(document.activeElement) || (this.#wantsFocus && !isTyping);
    this.#wantsFocus = false;
    this.#problem = new Problem();
    this.node.replaceChildren(...(draw?.() ?? []), this.#problem.node);
    this.node.hidden = !draw;
    // The card takes the focus, never a button, so no key that was meant as text can approve.
    if (hadFocus) (draw ? this.node : this.#composer).focus();
  }

  /** @returns {[string, (() => Node[])?]} */
  #choose() {
    const { journal, isRunning, askingAncestor, isAssigned } = this.#session;
    const [ask] = isRunning ? journal.asks.values() : [];
    if (ask)
      return [
        `${ask.seq}`,
        () => (ask.type === "approval_asked" ? this.#approval(ask) : this.#question(ask)),
      ];
    if (askingAncestor && isRunning) {
      const link = el("a", { href: sessionLink(askingAncestor.session_id) }, "Answer it there");
      return [
        "above",
        () => [el("header", "", el("h2", "", "Something waits for you in the top session"), link)],
      ];
    }
    const isPlan =
      !isAssigned &&
      journal.outcome?.status === "done" &&
      journal.auto === "read-only" &&
      PLAN.test(journal.answer);
    return isPlan ? [`plan ${journal.runs.length}`, () => this.#plan()] : [""];
  }

  /** @param {Approval & {seq: number}} approval */
  #approval({ seq, agent, call, tool, input, reason, needs, diff, always }) {
    const { command } = fieldsOf(input);
    const lines = typeof command === "string" ? command.trim().split("\n").length : 1;
    const what = tool !== "Execute" ? tool : lines > 1 ? `a command of ${count(lines, "line")}` : "a command";
    const title = el("h2", "", this.#who(agent, call), " asks to run ", visible(what));
    const body = diff ? diffBlocks(diff, APPROVAL_LINES) : inputBlocks(tool, input, APPROVAL_LINES);
    const session = this.#session;
    return [
      el("header", "", title, this.#place, el("span", "badge asking", `needs ${needs}`)),
      el("p", "reason", withCode(reason, input)),
      el("div", "ask-body", body),
      el(
        "footer",
        "",
        this.#choice("primary", () => session.approve(seq, "allow"), "Allow once"),
        this.#choice("", () => session.approve(seq, "deny"), "Deny"),
        always && this.#choice("", () => session.approve(seq, "allow_always"), "Always allow"),
        always && el("span", "scope", visible(always), ", in this session"),
      ),
    ];
  }

  /** @param {Question & {seq: number}} question */
  #question({ seq, agent, call, text, options }) {
    const session = this.#session;
    const draft = (this.#answer = new Draft(`${session.id}.${seq}`));
    const hint = options.length ? "Or your own answer" : "Your answer";
    const field = el("input", { placeholder: hint, "aria-label": hint });
    field.addEventListener("input", () => draft.set(field.value));
    field.value = draft.text;
    const answer = async () => {
      if (!field.value.trim()) return;
      // The record of the answer can come before the reply, and would take this for unsent.
      draft.set("");
      if (await this.#problem.attempt(() => session.respond(seq, field.value))) return;
      if (field.isConnected) draft.set(field.value);
      else this.#composer.add(field.value);
    };
    field.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && answer());
    return [
      el("header", "", el("h2", "", this.#who(agent, call), " has a question"), this.#place),
      el("div", "ask-body", el("p", "question", visible(text))),
      el(
        "footer",
        "",
        options.map((it) => this.#choice("", () => session.respond(seq, it), ...visible(it))),
      ),
      el(
        "footer",
        "",
        field,
        button("button", answer, "Answer"),
        this.#choice("plain", () => session.respond(seq, null), "Skip"),
      ),
    ];
  }

  #plan() {
    const key = randomKey();
    /** @param {Autonomy} auto */
    const goOn = async (auto) => {
      await this.#session.setAuto(auto);
      await this.#session.send({ text: GO_ON, key });
    };
    return [
      el("header", "", el("h2", "", "Go ahead with this plan?")),
      el(
        "footer",
        "",
        this.#choice("primary", () => goOn("low"), "Yes, and let it edit files"),
        this.#choice("", () => goOn("medium"), "Yes, and also build, test and commit"),
        el("span", "scope", "or say below what to change"),
      ),
    ];
  }

  /**
   * @param {string} classes
   * @param {() => Promise<unknown>} act
   * @param {...(Node | string)} words
   */
  #choice(classes, act, ...words) {
    // The second click of a double click would answer the next one unread.
    return button(`button ${classes}`, (event) => event.detail <= 1 && this.#problem.attempt(act), ...words);
  }

  /**
   * @param {string} agent
   * @param {string} call
   */
  #who(agent, call) {
    const isScript = call.split(".").length > 2;
    if (agent === this.#session.id) return [isScript ? "A Script" : "The agent"];
    const type = this.#session.journal.ledger.agents.get(agent)?.type ?? "";
    return [
      isScript ? "A Script of the " : "The ",
      el("a", { href: sessionLink(agent) }, visible(`${type} sub-agent ${agent}`.trim())),
    ];
  }
}

/**
 * Shows what a reason quotes as code, unless the backticks may be the call's own.
 * @param {string} reason
 * @param {unknown} input
 */
function withCode(reason, input) {
  if (JSON.stringify(input).includes("`")) return visible(reason);
  return reason.split(/`([^`]+)`/).map((part, at) => el(at % 2 ? "code" : "span", "", visible(part)));
}
