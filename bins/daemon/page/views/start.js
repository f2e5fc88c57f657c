// The form that starts an agent.

/** @import { Autonomy, OpenedSession } from "#protocol" */
/** @import { DaemonClient } from "../daemon/client.js" */
import { errorMessage } from "/sdk/error.js";
import { INTERACTIVE_OPTIONS } from "../daemon/session-controller.js";
import { Draft } from "../model/draft.js";
import { el, updateChildren } from "../ui/dom.js";
import { Composer, levelPicker } from "./composer.js";

const MODEL_KEY = "troupe.model";

export class StartView {
  title = "New agent";
  #folderField = el("input", { spellcheck: "false", onchange: () => this.#loadModels() });
  #modelField = el("input", { spellcheck: "false", list: "models" });
  #modelSuggestions = el("datalist", { id: "models" });
  #levelPicker = levelPicker("The config's level, or read-only");
  #worktreeCheckbox = el("input", { type: "checkbox" });
  #hint = el("p", "hint");
  #client;
  #onOpened;
  /** The daemon's answer to `hello` when the models were loaded. Each connection has a new answer. */
  #about;

  /**
   * @param {DaemonClient} client
   * @param {(opened: OpenedSession) => void} onOpened Must send the new session's draft.
   */
  constructor(client, onOpened) {
    this.#client = client;
    this.#onOpened = onOpened;
    this.#about = client.about;
    this.#modelField.value = localStorage.getItem(MODEL_KEY) ?? "";

    const worktreeOption = el("label", "check", this.#worktreeCheckbox, "In a git worktree");
    const controls = [this.#levelPicker, worktreeOption, el("span", "spacer")];
    this.composer = new Composer(new Draft("new"), ({ text }) => this.#openSession(text), controls);
    this.composer.field.placeholder = "Describe a task";

    const heading = el("h1", "", "Start an agent");
    const lead = el("p", "lead", "It runs in the daemon, so it goes on when you close this window.");
    const options = el(
      "div",
      "options",
      el("label", "", "Folder", this.#folderField),
      el("label", "", "Model", this.#modelField),
      this.#modelSuggestions,
    );
    this.node = el(
      "div",
      "start",
      el("div", "column", heading, lead, this.composer.node, options, this.#hint),
    );
    this.#loadModels();
  }

  focus() {
    this.composer.focus();
  }

  update() {
    if (this.#about === this.#client.about) return;
    this.#about = this.#client.about;
    this.#loadModels();
  }

  get #cwd() {
    return this.#folderField.value.trim() || null;
  }

  async #loadModels() {
    if (this.#client.state !== "open") return;
    this.#folderField.placeholder = this.#about?.cwd ?? "";
    try {
      const models = await this.#client.request("models.list", { cwd: this.#cwd });
      const usableModels = models.filter((model) => model.is_allowed && model.key.state !== "missing");
      const defaultModel = usableModels.find((model) => model.is_default);
      this.#modelField.placeholder = defaultModel?.name ?? "PROVIDER/MODEL";

      const names = ["auto", ...usableModels.map((model) => model.name)];
      const suggestions = names.map((value) => el("option", { value }));
      updateChildren(this.#modelSuggestions, suggestions);

      const noKeyHint = "No provider's key was set where `troupe daemon open` was run.";
      updateChildren(this.#hint, usableModels.length === 0 && noKeyHint);
    } catch (error) {
      updateChildren(this.#hint, errorMessage(error));
    }
  }

  /** @param {string} promptText */
  async #openSession(promptText) {
    const model = this.#modelField.value.trim();
    const options = {
      cwd: this.#cwd,
      model: model || null,
      auto: /** @type {Autonomy | ""} */ (this.#levelPicker.value) || null,
      worktree: this.#worktreeCheckbox.checked,
      ...INTERACTIVE_OPTIONS,
    };
    const opened = await this.#client.request("session.open", { options });

    localStorage.setItem(MODEL_KEY, model);
    new Draft(opened.session_id).setText(promptText);
    this.#onOpened(opened);
  }
}
