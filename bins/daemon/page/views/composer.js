// The box for a prompt. Its text stays until the daemon has it.

/** @import { Autonomy } from "#protocol" */
/** @import { Draft } from "../model/draft.js" */
/** @import { Child } from "../ui/dom.js" */
import { el } from "../ui/dom.js";
import { iconButton, Problem } from "../ui/parts.js";

/** @type {Record<Autonomy, string>} */
const LEVELS = {
  "read-only": "Read-only",
  low: "Low: edit files",
  medium: "Medium: build and test",
  high: "High: anything",
};

export class Composer {
  field = el("textarea", { rows: 1, "aria-label": "Prompt", dir: "auto" });
  problem = new Problem();
  sendButton = iconButton("send", "Send", () => this.submit());
  #draft;
  #send;
  #isSending = false;
  #isClosed = false;

  /**
   * @param {Draft} draft
   * @param {(prompt: {text: string, key: string}) => Promise<unknown>} send
   * @param {Child[]} controls
   */
  constructor(draft, send, controls) {
    this.#draft = draft;
    this.#send = send;
    this.field.value = draft.text;
    this.field.addEventListener("input", () => draft.set(this.field.value));
    this.field.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.altKey || event.isComposing) return;
      event.preventDefault();
      this.submit();
    });
    this.sendButton.classList.add("primary");
    const box = el("div", "box", this.field, el("div", "controls", controls, this.sendButton));
    this.node = el("div", "composer", this.problem.node, box);
  }

  async submit() {
    if (this.#isSending || !this.field.value.trim()) return;
    this.#isSending = true;
    this.node.ariaBusy = "true";
    const prompt = this.#draft.toPrompt();
    const isTaken = await this.problem.attempt(() => this.#send(prompt));
    if (isTaken && !this.#isClosed) this.settle(new Set([prompt.key]));
    this.#isSending = false;
    this.node.ariaBusy = null;
  }

  /**
   * Clears what was sent, if it is among these, even where its answer was lost.
   * @param {Set<string>} keys
   */
  settle(keys) {
    if (!this.#draft.sent || !keys.has(this.#draft.sent.key)) return;
    this.#draft.settle();
    this.field.value = this.#draft.text;
    this.problem.node.textContent = "";
  }

  /** @param {string} text */
  add(text) {
    this.field.value = [this.field.value, text].filter(Boolean).join("\n");
    this.#draft.set(this.field.value);
  }

  /** From now on the draft is that of whichever box shows it next. */
  close() {
    this.#isClosed = true;
  }

  focus() {
    this.field.focus();
  }
}

/** @param {string} [unset] The name of a first choice that sets no level. */
export function levelPicker(unset) {
  const options = Object.entries(LEVELS).map(([value, words]) => el("option", { value }, words));
  const attributes = { "aria-label": "Level", title: "What the agent may do without asking" };
  return el("select", attributes, unset && el("option", { value: "" }, unset), options);
}
