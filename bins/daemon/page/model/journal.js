// A session as the user sees it: a fold of its updates, and nothing else.

/** @import { Approval, Autonomy, Image, JournalRecord, Origin, Outcome, Question, Todo, Update } from "#protocol" */
/** @import { Call } from "./calls.js" */
/** @import { ModelCall } from "./ledger.js" */
/** @import { Notice } from "./notices.js" */
import { firstLine } from "../text/format.js";
import { Calls, subjectOf } from "./calls.js";
import { Ledger } from "./ledger.js";
import { noticeOf } from "./notices.js";

const THOUGHT_CHARS = 400;

/**
 * @typedef {{seq: number, version: number}} Placed
 * @typedef {Placed & {kind: "prompt", text: string, isSteer: boolean}} PromptEntry
 * @typedef {Placed & {kind: "text", text: string}} TextEntry
 * @typedef {Placed & Notice & {kind: "notice", images?: Image[]}} NoticeEntry
 * @typedef {Placed & {kind: "todos", todos: Todo[]}} TodosEntry
 * @typedef {PromptEntry | TextEntry | NoticeEntry | TodosEntry | Call} Entry
 *
 * @typedef {{seq: number} & (Approval & {type: "approval_asked"} | Question & {type: "question_asked"})} Ask
 * @typedef {{seq: number, start: number, end: number | null}} Run
 */

export class Journal {
  seq = 0;
  /** When the last record was written. */
  at = 0;
  /** @type {Entry[]} The conversation. */
  entries = [];
  /** @type {(ModelCall | Call)[]} Requests and the model's own calls, in the order that they began. */
  spans = [];
  /** @type {Run[]} */
  runs = [];
  /** @type {Map<number, Ask>} What waits for the user, by the record that asks. */
  asks = new Map();
  /** @type {PromptEntry[]} Prompts that the model has not read yet. */
  steers = [];
  /** @type {Set<string>} The keys of the prompts that it has taken. */
  keys = new Set();
  calls = new Calls((call) => {
    this.entries.push(call);
    this.spans.push(call);
  });
  ledger = new Ledger((request) => this.spans.push(request));
  title = "";
  cwd = "";
  /** @type {Autonomy | null} */
  auto = null;
  /** @type {Origin | null} */
  origin = null;
  /** @type {Outcome | null} How the last run ended. */
  outcome = null;
  /** The last response's words. */
  answer = "";
  /** What the run is waiting for, and the end of the model's reasoning. */
  activity = "";
  thought = "";
  /** @type {TextEntry | null} The response under way. */
  #draft = null;
  #hasRequested = false;

  /** @param {string} id */
  constructor(id) {
    this.id = id;
  }

  /** The run that has no end yet. */
  get run() {
    const last = this.runs.at(-1);
    return last?.end === null ? last : null;
  }

  /** @param {Update} update */
  apply(update) {
    if (update.type === "diff") this.calls.change(update.call, (call) => (call.diff = update.diff));
    else if (update.type === "text_delta") this.#write(update.text);
    else if (update.type === "reasoning_delta") this.#think(update.text);
    else if (update.seq > this.seq) this.#record(update);
  }

  dropDraft() {
    if (this.#draft) this.entries.splice(this.entries.lastIndexOf(this.#draft), 1);
    this.#draft = null;
    this.thought = "";
  }

  /** @param {string} text */
  #write(text) {
    if (this.activity === "Summarizing") return;
    this.activity = "Writing";
    this.#setDraft((this.#draft?.text ?? "") + text);
  }

  /** @param {string} text */
  #think(text) {
    if (this.activity === "Summarizing") return;
    this.activity = "Thinking";
    this.thought = (this.thought + text).slice(-THOUGHT_CHARS);
  }

  /** @param {string} text */
  #setDraft(text) {
    if (!this.#draft) this.entries.push((this.#draft = { kind: "text", seq: this.seq, version: 0, text }));
    this.#draft.text = text;
    this.#draft.version++;
  }

  /** @param {JournalRecord} record */
  #record(record) {
    this.seq = record.seq;
    this.#followRun(record);
    this.#followAsks(record);
    this.calls.apply(record);
    this.ledger.apply(record);
    this.#tell(noticeOf(record), record.type === "note" ? record.images : undefined);
    this.at = record.at;
  }

  /** @param {JournalRecord} record */
  #followRun(record) {
    const { seq, at } = record;
    switch (record.type) {
      case "assigned":
        this.origin = record;
        break;
      case "run_started":
        // A run that has no end died with its last record. Only a recovery takes up its calls.
        if (record.recovered) this.#pause(this.at);
        else this.#rest(this.at);
        this.runs.push({ seq, start: at, end: null });
        Object.assign(this, { cwd: record.cwd, auto: record.auto, outcome: null, activity: "Starting" });
        break;
      case "autonomy_set":
        this.auto = record.auto;
        break;
      case "prompt": {
        const isSteer = this.#hasRequested;
        (isSteer ? this.steers : this.entries).push({
          kind: "prompt",
          seq,
          version: 0,
          text: record.text,
          isSteer,
        });
        this.title ||= firstLine(record.text);
        if (record.key) this.keys.add(record.key);
        break;
      }
      case "request":
        this.dropDraft();
        this.entries.push(...this.steers.splice(0));
        this.#hasRequested = true;
        this.activity = record.summary ? "Summarizing" : "Waiting for the model";
        break;
      case "response":
        this.answer = record.blocks.flatMap((it) => (it.type === "text" ? it.text : [])).join("\n\n");
        if (this.answer.trim()) this.#setDraft(this.answer);
        else this.dropDraft();
        this.#draft = null;
        this.activity = "Working";
        break;
      case "request_failed":
        this.dropDraft();
        this.activity = "Waiting to retry";
        break;
      case "asleep":
        this.activity = "Asleep until a job ends";
        break;
      case "todos":
        this.entries.push({ kind: "todos", seq, version: 0, todos: record.todos });
        break;
      case "run_ended":
        this.#rest(at);
        this.outcome = record.outcome;
        break;
      case "forked":
        this.#rest(this.at);
        break;
      case "rewound":
        this.#rewind(record.to);
    }
  }

  /** @param {JournalRecord} record */
  #followAsks(record) {
    if (record.type === "approval_asked" || record.type === "question_asked") {
      this.asks.set(record.seq, record);
      this.calls.change(this.#callOf(record), (call) => (call.wait = { start: record.at, end: null }));
    } else if (record.type === "approval_answered" || record.type === "question_answered") {
      const ask = this.asks.get(record.type === "approval_answered" ? record.approval : record.question);
      if (!ask) return;
      this.asks.delete(ask.seq);
      this.calls.change(this.#callOf(ask), (call) => call.wait && (call.wait.end = record.at));
      if (ask.type === "approval_asked" && record.type === "approval_answered") {
        const text = `${record.allowed ? "Allowed" : "Not allowed"}: ${ask.tool} ${subjectOf(ask.input)}`;
        this.#tell({ tone: record.allowed ? "good" : "warn", text });
      } else if (record.type === "question_answered") {
        this.#tell({
          tone: "quiet",
          text: record.answer === null ? "Not answered" : `You answered: ${record.answer}`,
        });
      }
    }
  }

  /**
   * A sub-agent's calls are in its own journal, so here it is its `Task` that waits.
   * @param {Ask} ask
   */
  #callOf(ask) {
    const task = this.calls.ofAgent(ask.agent);
    return task ? task.id : ask.agent === this.id ? ask.call : undefined;
  }

  /** @param {number} to */
  #rewind(to) {
    this.#rest(this.at);
    this.entries = this.entries.filter((it) => it.seq < to);
    this.spans = this.spans.filter((it) => it.seq < to);
    this.runs = this.runs.filter((it) => it.seq < to);
    this.title = firstLine(this.entries.find((it) => it.kind === "prompt")?.text ?? "");
    this.outcome = null;
    this.answer = "";
  }

  /** @param {number} at */
  #pause(at) {
    if (this.run) this.run.end = at;
    this.dropDraft();
    this.ledger.cutShort(at);
    this.asks.clear();
  }

  /** @param {number} at */
  #rest(at) {
    // What an interrupted model had said stays on show, as in the terminal.
    this.#draft = null;
    this.#pause(at);
    this.calls.cutShort(at);
    this.entries.push(...this.steers.splice(0));
    this.#hasRequested = false;
  }

  /**
   * @param {Notice | null} notice
   * @param {Image[]} [images]
   */
  #tell(notice, images) {
    if (notice) this.entries.push({ kind: "notice", seq: this.seq, version: 0, ...notice, images });
  }
}
