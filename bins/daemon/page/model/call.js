// One tool call: the daemon's view of it, with the input, output and diff that its records carry.

/** @import { CallView, Output } from "#protocol" */

export class Call {
  kind = /** @type {const} */ ("call");
  /** Increases whenever the call or one of its steps changes. */
  version = 0;
  /** @type {Call[]} The calls that this call made, if it is a Script. */
  steps = [];
  /** @type {Output | null} */
  output = null;
  diff = "";

  /**
   * @param {CallView} view The call's first state. The `view` field always holds the latest.
   * @param {unknown} input
   * @param {Call | undefined} parent The Script that made the call.
   */
  constructor(view, input, parent) {
    this.view = view;
    this.id = view.id;
    this.tool = view.tool;
    this.subject = view.subject;
    this.seq = view.seq;
    this.start = view.started_at;
    this.input = input;
    this.parent = parent;
  }

  get isScript() {
    return this.tool === "Script";
  }

  get status() {
    return this.view.status;
  }

  get end() {
    return this.view.ended_at ?? null;
  }

  /** The call's subject. For a Script it is a list of its steps' tools, such as `Read ×4, Edit`. */
  get label() {
    if (!this.isScript || this.steps.length === 0) return this.subject;

    const parts = [];
    for (const [tool, steps] of Map.groupBy(this.steps, (step) => step.tool)) {
      parts.push(steps.length > 1 ? `${tool} ×${steps.length}` : tool);
    }
    return parts.join(", ");
  }

  /** The output's summary, or else what the call's sub-agent is doing. */
  get summary() {
    return this.output?.summary ?? this.view.agent?.doing ?? "";
  }

  markChanged() {
    this.version++;
    this.parent?.markChanged();
  }
}

/**
 * Returns any JSON value as named fields. A value that is not an object becomes the field `input`.
 * @param {unknown} input
 * @returns {Record<string, unknown>}
 */
export function asFields(input) {
  if (input === null || input === undefined) return {};
  return typeof input === "object" ? { ...input } : { input };
}
