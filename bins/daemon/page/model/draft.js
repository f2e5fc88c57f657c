// What has been typed for a session, kept until its journal has it.

const PREFIX = "troupe.draft.";

export class Draft {
  text = "";
  /** @type {{key: string, text: string} | null} What was sent of it, and is not known to have come. */
  sent = null;
  #name;

  /** @param {string} name */
  constructor(name) {
    this.#name = PREFIX + name;
    Object.assign(this, JSON.parse(localStorage.getItem(this.#name) ?? "{}"));
  }

  /** @param {string} text */
  set(text) {
    this.text = text;
    try {
      if (text) localStorage.setItem(this.#name, JSON.stringify(this));
      else localStorage.removeItem(this.#name);
    } catch {
      // Past the browser's quota, the text is still in its box.
    }
  }

  /** The same text keeps its key, so a session takes it once however often it is sent. */
  toPrompt() {
    if (this.sent?.text !== this.text) this.sent = { key: randomKey(), text: this.text };
    this.set(this.text);
    return this.sent;
  }

  /** Removes what was sent, and keeps whatever has been typed since. */
  settle() {
    const sent = this.sent?.text ?? "";
    this.sent = null;
    this.set(this.text.startsWith(sent) ? this.text.slice(sent.length) : this.text);
  }
}

export function randomKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
