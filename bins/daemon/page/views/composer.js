// The box for writing a prompt. Its text stays until the daemon has the prompt.

/** @import { Autonomy } from "#protocol" */
/** @import { Draft, KeyedPrompt } from "../model/draft.js" */
/** @import { Child } from "../ui/dom.js" */
import { el } from "../ui/dom.js";
import { ErrorBanner, iconButton } from "../ui/widgets.js";

/** @type {Record<Autonomy, string>} */
const LEVEL_LABELS = {
  "read-only": "Read-only",
  low: "Low: edit files",
  medium: "Medium: build and test",
  high: "High: anything",
};

export class Composer {
  field = el("textarea", { rows: 1, "aria-label": "Prompt", dir: "auto" });
  errors = new ErrorBanner();
  #draft;
  #send;
  #isSending = false;
  #isClosed = false;

  /**
   * @param {Draft} draft
   * @param {(prompt: KeyedPrompt) => Promise<unknown>} send
   * @param {Child[]} controls Shown beside the send button.
   */
  constructor(draft, send, controls) {
    this.#draft = draft;
    this.#send = send;
    this.field.value = draft.text;
    this.field.addEventListener("input", () => draft.setText(this.field.value));
    this.field.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.altKey || event.isComposing) return;
      event.preventDefault();
      this.submit();
    });

    const sendButton = iconButton("send", "Send", () => this.submit());
    sendButton.classList.add("primary");
    const box = el("div", "box", this.field, el("div", "controls", controls, sendButton));
    this.node = el("div", "composer", this.errors.node, box);
  }

  async submit() {
    if (this.#isSending || !this.field.value.trim()) return;
    this.#isSending = true;
    this.node.ariaBusy = "true";

    const prompt = this.#draft.toPrompt();
    const isAccepted = await this.errors.attempt(() => this.#send(prompt));
    if (isAccepted && !this.#isClosed) this.clearIfAccepted(new Set([prompt.key]));

    this.#isSending = false;
    this.node.ariaBusy = null;
  }

  /**
   * Clears the sent text if the session has accepted it, even if the daemon's reply was lost.
   * @param {Set<string>} acceptedKeys
   */
  clearIfAccepted(acceptedKeys) {
    if (!this.#draft.sent || !acceptedKeys.has(this.#draft.sent.key)) return;
    this.#draft.removeSentText();
    this.field.value = this.#draft.text;
    this.errors.clear();
  }

  /** @param {string} text */
  appendLine(text) {
    this.field.value = [this.field.value, text].filter(Boolean).join("\n");
    this.#draft.setText(this.field.value);
  }

  /** Stops a late reply from changing the stored draft, which another composer may be showing by then. */
  close() {
    this.#isClosed = true;
  }

  focus() {
    this.field.focus();
  }
}

/** @param {string} [defaultLabel] The label of a first option that sets no level. */
export function levelPicker(defaultLabel) {
  const options = Object.entries(LEVEL_LABELS).map(([value, label]) => el("option", { value }, label));
  const attributes = { "aria-label": "Level", title: "What the agent may do without asking" };
  return el("select", attributes, defaultLabel && el("option", { value: "" }, defaultLabel), options);
}
