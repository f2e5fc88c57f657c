// A session's tool calls, each Script with those that it made.

/** @import { JournalRecord, Output } from "#protocol" */
import { firstLine } from "../text/format.js";

/** The field that says most about a call, as the terminal UI chooses it. */
const TELLING =
  "command pattern patterns file_path directory_path url action script prompt query question name".split(" ");

export class Call {
  kind = /** @type {const} */ ("call");
  /** Goes up with each change, its steps' too. */
  version = 0;
  /** @type {Call[]} */
  steps = [];
  /** @type {number | null} */
  end = null;
  /** @type {Output | null} */
  output = null;
  diff = "";
  job = "";
  /** The session of its sub-agent, and what that is doing. */
  agent = "";
  doing = "";
  /** @type {{start: number, end: number | null} | null} When it waited for the user. */
  wait = null;

  /**
   * @param {{call: string, tool: string, seq: number, at: number, input?: unknown}} record
   * @param {Call | undefined} parent
   */
  constructor({ call, tool, seq, at, input }, parent) {
    this.id = call;
    this.tool = tool;
    this.seq = seq;
    this.start = at;
    this.input = input;
    this.parent = parent;
    this.subject = subjectOf(input);
  }

  get isScript() {
    return this.tool === "Script";
  }

  get state() {
    if (this.end === null) return this.wait?.end === null ? "asking" : "working";
    if (!this.output) return "stopped";
    // To a Script a command that fails is a value, but not to whoever watches.
    const hasFailed =
      this.output.is_error || (this.tool === "Execute" && /^exit [1-9]/.test(this.output.summary));
    return hasFailed ? "failed" : "done";
  }

  /** Such as `5 calls: Read ×4, Edit`, for a Script. */
  get label() {
    if (!this.isScript || !this.steps.length) return this.subject;
    const tools = Map.groupBy(this.steps, (it) => it.tool);
    return Array.from(tools, ([tool, { length }]) => (length > 1 ? `${tool} ×${length}` : tool)).join(", ");
  }

  touch() {
    this.version++;
    this.parent?.touch();
  }
}

export class Calls {
  /** @type {Map<string, Call>} */
  byId = new Map();
  /** @type {Set<Call>} */
  #running = new Set();
  /** @type {Map<string, Call>} */
  #jobs = new Map();
  /** @type {Map<string, Call>} */
  #agents = new Map();
  #begun;

  /** @param {(call: Call) => void} begun Is told of each of the model's own calls. */
  constructor(begun) {
    this.#begun = begun;
  }

  /** @param {JournalRecord} record */
  apply(record) {
    switch (record.type) {
      case "tool_call":
        return void this.#begin(record);
      case "tool_result": {
        // One that was never run has only its result, and a job's first result is not its last.
        const call = this.#begin(record);
        return call.job ? undefined : this.#end(call, record.at, record.output);
      }
      case "job_started":
        return this.change(record.call, (call) => {
          call.job = record.job;
          call.end = call.output = null;
          this.#running.add(call);
          this.#jobs.set(record.job, call);
        });
      case "job_ended": {
        const call = this.#jobs.get(record.job);
        return call && this.#end(call, record.at, record.output);
      }
      case "agent_started":
        return this.change(record.call, (call) => {
          call.agent = record.agent;
          this.#agents.set(record.agent, call);
        });
      case "agent_spent":
        return this.change(this.#agents.get(record.agent)?.id, (call) => (call.doing = record.doing));
    }
  }

  /**
   * @param {string | undefined} id
   * @param {(call: Call) => unknown} change
   */
  change(id, change) {
    const call = this.byId.get(id ?? "");
    if (!call) return;
    change(call);
    call.touch();
  }

  /** @param {string} agent */
  ofAgent(agent) {
    return this.#agents.get(agent);
  }

  /** @param {number} at */
  cutShort(at) {
    for (const call of this.#running) this.#end(call, at, null);
  }

  /** @param {ConstructorParameters<typeof Call>[0]} record */
  #begin(record) {
    const known = this.byId.get(record.call);
    if (known) return known;
    const parent = this.byId.get(record.call.split(".", 2).join("."));
    const call = new Call(record, parent);
    this.byId.set(call.id, call);
    this.#running.add(call);
    if (parent) parent.steps.push(call);
    else this.#begun(call);
    call.touch();
    return call;
  }

  /**
   * @param {Call} call
   * @param {number} at
   * @param {Output | null} output
   */
  #end(call, at, output) {
    call.end = at;
    call.output = output;
    if (call.wait) call.wait.end ??= at;
    this.#running.delete(call);
    call.touch();
  }
}

/**
 * @param {unknown} input
 * @returns {Record<string, unknown>}
 */
export function fieldsOf(input) {
  if (input === null || input === undefined) return {};
  return typeof input === "object" ? { ...input } : { input };
}

/** @param {unknown} input */
export function subjectOf(input) {
  const fields = fieldsOf(input);
  const value = TELLING.map((key) => fields[key]).find((it) => it !== undefined);
  if (value === undefined) return "";
  const words =
    typeof value === "string"
      ? value
      : [value]
          .flat()
          .map((it) => (typeof it === "string" ? it : JSON.stringify(it)))
          .join(" ");
  return firstLine(words.replace(/^\/\/ background/, ""));
}
