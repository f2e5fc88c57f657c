// Starts an agent.

/** @import { Autonomy, Opened } from "#protocol" */
/** @import { Connection } from "../daemon/connection.js" */
import { ATTENDED } from "../daemon/session.js";
import { Draft } from "../model/draft.js";
import { messageOf } from "../text/format.js";
import { el, show } from "../ui/dom.js";
import { Composer, levelPicker } from "./composer.js";

const MODEL_KEY = "troupe.model";

export class StartView {
  title = "New agent";
  #folder = el("input", { spellcheck: "false", onchange: () => this.#listModels() });
  #model = el("input", { spellcheck: "false", list: "models" });
  #models = el("datalist", { id: "models" });
  #level = levelPicker("The config's level, or read-only");
  #worktree = el("input", { type: "checkbox" });
  #note = el("p", "hint");
  #connection;
  #started;
  #about;

  /**
   * @param {Connection} connection
   * @param {(opened: Opened) => void} started Is to send the new session's draft.
   */
  constructor(connection, started) {
    this.#connection = connection;
    this.#started = started;
    this.#about = connection.about;
    this.#model.value = localStorage.getItem(MODEL_KEY) ?? "";
    const controls = [
      this.#level,
      el("label", "check", this.#worktree, "In a git worktree"),
      el("span", "spacer"),
    ];
    this.composer = new Composer(new Draft("new"), ({ text }) => this.#start(text), controls);
    this.composer.field.placeholder = "Describe a task";
    const terms = el(
      "div",
      "terms",
      el("label", "", "Folder", this.#folder),
      el("label", "", "Model", this.#model),
      this.#models,
    );
    const heading = el("h1", "", "Start an agent");
    const lead = el("p", "lead", "It runs in the daemon, so it goes on when you close this window.");
    this.node = el("div", "start", el("div", "column", heading, lead, this.composer.node, terms, this.#note));
    this.#listModels();
  }

  update() {
    if (this.#about === this.#connection.about) return;
    this.#about = this.#connection.about;
    this.#listModels();
  }

  async #listModels() {
    if (this.#connection.state !== "open") return;
    this.#folder.placeholder = this.#about?.cwd ?? "";
    try {
      const known = await this.#connection.request("models.list", { cwd: this.#folder.value.trim() || null });
      const usable = known.filter((it) => it.is_allowed && it.key.state !== "missing");
      const usual = usable.find((it) => it.is_default);
      this.#model.placeholder = usual?.name ?? "PROVIDER/MODEL";
      show(
        this.#models,
        ["auto", ...usable.map((it) => it.name)].map((value) => el("option", { value })),
      );
      show(this.#note, !usable.length && "No provider's key was set where `troupe daemon open` was run.");
    } catch (error) {
      show(this.#note, messageOf(error));
    }
  }

  /** @param {string} text */
  async #start(text) {
    const model = this.#model.value.trim();
    const options = {
      cwd: this.#folder.value.trim() || null,
      model: model || null,
      auto: /** @type {Autonomy | ""} */ (this.#level.value) || null,
      worktree: this.#worktree.checked,
      ...ATTENDED,
    };
    const opened = await this.#connection.request("session.open", { options });
    localStorage.setItem(MODEL_KEY, model);
    new Draft(opened.session_id).set(text);
    this.#started(opened);
  }
}
