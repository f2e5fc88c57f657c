// Typed text, kept in local storage until the session's journal has it.

const KEY_PREFIX = "troupe.draft.";

/** @typedef {{key: string, text: string}} KeyedPrompt A prompt with its idempotency key. */

/** The public fields are the stored format. */
export class Draft {
  text = "";
  /** @type {KeyedPrompt | null} The prompt that was sent, and is not yet known to have arrived. */
  sent = null;
  #storageKey;

  /** @param {string} name */
  constructor(name) {
    this.#storageKey = KEY_PREFIX + name;
    Object.assign(this, JSON.parse(localStorage.getItem(this.#storageKey) ?? "{}"));
  }

  /** @param {string} text */
  setText(text) {
    this.text = text;
    this.#save();
  }

  /** The same text keeps its key, so a session accepts it once however often it is sent. */
  toPrompt() {
    if (this.sent?.text !== this.text) this.sent = { key: randomKey(), text: this.text };
    this.#save();
    return this.sent;
  }

  /** Removes the text that was sent, and keeps whatever has been typed since. */
  removeSentText() {
    const sentText = this.sent?.text ?? "";
    this.sent = null;
    this.setText(this.text.startsWith(sentText) ? this.text.slice(sentText.length) : this.text);
  }

  #save() {
    try {
      if (this.text) localStorage.setItem(this.#storageKey, JSON.stringify(this));
      else localStorage.removeItem(this.#storageKey);
    } catch {
      // The browser's quota is used up, but the text is still in its field.
    }
  }
}

export function randomKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
