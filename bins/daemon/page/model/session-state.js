// What the page knows of one session, built only from its subscription's updates. Calls, approvals,
// questions and notices come from the daemon's view of the journal, as the `changes` of each record.

/** @import { Autonomy, CallView, Image, JournalRecord, Notice, Origin, Outcome, Todo } from "#protocol" */
/** @import { Update, UserAsk, ViewChange } from "#protocol" */
/** @import { ModelRequest } from "./request-log.js" */
import { firstLine } from "../util/format.js";
import { Call } from "./call.js";
import { RequestLog } from "./request-log.js";

const REASONING_TAIL_CHARS = 400;
/** The page shows these events in other ways, or not at all. */
const HIDDEN_NOTICE_KINDS = new Set(["asleep", "cache_renewed", "compacting", "jobs_delivered"]);

/**
 * @typedef {{seq: number, version: number}} EntryBase
 * @typedef {EntryBase & {kind: "prompt", text: string, isSteer: boolean}} PromptEntry
 * @typedef {EntryBase & {kind: "text", text: string}} TextEntry
 * @typedef {EntryBase & {kind: "notice", notice: Notice, images: Image[]}} NoticeEntry
 * @typedef {EntryBase & {kind: "todos", todos: Todo[]}} TodosEntry
 * @typedef {PromptEntry | TextEntry | NoticeEntry | TodosEntry | Call} Entry
 *
 * @typedef {{seq: number, start: number, end: number | null}} Run
 */

export class SessionState {
  /** The `seq` of the last record that was applied. */
  seq = 0;
  lastRecordAt = 0;
  /** @type {Entry[]} The conversation. */
  entries = [];
  /** @type {(ModelRequest | Call)[]} The timeline: requests and the model's own calls, oldest first. */
  spans = [];
  /** @type {Run[]} */
  runs = [];
  /** @type {Map<string, Call>} Every call, including those of Scripts, by id. */
  calls = new Map();
  /** @type {Map<number, UserAsk>} The open approvals and questions, by the `seq` of their records. */
  pendingAsks = new Map();
  /** @type {PromptEntry[]} Prompts that the model has not read yet. */
  pendingSteers = [];
  /** @type {Set<string>} The idempotency keys of the prompts in the journal. */
  promptKeys = new Set();
  requestLog = new RequestLog((request) => this.spans.push(request));
  title = "";
  cwd = "";
  /** @type {Autonomy | null} */
  level = null;
  /** @type {Origin | null} The parent or the fleet that the session works for. */
  origin = null;
  /** @type {Outcome | null} How the last run ended. */
  outcome = null;
  /** The text of the last response. */
  answer = "";
  /** What the run is doing, in words for the user. */
  activity = "";
  /** The end of the reasoning that is streaming. */
  reasoningTail = "";
  /** @type {TextEntry | null} The entry of the response that is streaming. */
  #streamingEntry = null;
  /** Once a run has made a request, any further prompt steers that run. */
  #hasRunMadeRequest = false;

  /** @param {string} id */
  constructor(id) {
    this.id = id;
  }

  /** The last run, if it has not ended. */
  get openRun() {
    const lastRun = this.runs.at(-1);
    return lastRun?.end === null ? lastRun : null;
  }

  /** @param {Update} update */
  apply(update) {
    if (update.type === "diff") this.#setDiff(update.call, update.diff);
    else if (update.type === "text_delta") this.#appendText(update.text);
    else if (update.type === "reasoning_delta") this.#appendReasoning(update.text);
    else if (update.seq > this.seq) this.#applyRecord(update, update.changes ?? []);
  }

  discardStreamingText() {
    if (this.#streamingEntry) this.entries.splice(this.entries.lastIndexOf(this.#streamingEntry), 1);
    this.#streamingEntry = null;
    this.reasoningTail = "";
  }

  /**
   * @param {string} callId
   * @param {string} diff
   */
  #setDiff(callId, diff) {
    const call = this.calls.get(callId);
    if (!call) return;
    call.diff = diff;
    call.markChanged();
  }

  /** @param {string} text */
  #appendText(text) {
    if (this.activity === "Summarizing") return;
    this.activity = "Writing";
    this.#setStreamingText((this.#streamingEntry?.text ?? "") + text);
  }

  /** @param {string} text */
  #appendReasoning(text) {
    if (this.activity === "Summarizing") return;
    this.activity = "Thinking";
    this.reasoningTail = (this.reasoningTail + text).slice(-REASONING_TAIL_CHARS);
  }

  /** @param {string} text */
  #setStreamingText(text) {
    if (!this.#streamingEntry) {
      this.#streamingEntry = { kind: "text", seq: this.seq, version: 0, text };
      this.entries.push(this.#streamingEntry);
    }
    this.#streamingEntry.text = text;
    this.#streamingEntry.version++;
  }

  /**
   * @param {JournalRecord} record
   * @param {ViewChange[]} changes
   */
  #applyRecord(record, changes) {
    this.seq = record.seq;
    this.#applyToConversation(record);
    for (const change of changes) this.#applyViewChange(change, record);
    this.requestLog.apply(record, changes);
    this.lastRecordAt = record.at;
  }

  /** @param {JournalRecord} record */
  #applyToConversation(record) {
    switch (record.type) {
      case "assigned":
        this.origin = record;
        break;
      case "run_started":
        this.#startRun(record);
        break;
      case "autonomy_set":
        this.level = record.auto;
        break;
      case "prompt":
        this.#addPrompt(record);
        break;
      case "request":
        this.discardStreamingText();
        this.#flushSteers();
        this.#hasRunMadeRequest = true;
        this.activity = record.summary ? "Summarizing" : "Waiting for the model";
        break;
      case "response":
        this.#finishResponse(record);
        break;
      case "request_failed":
        this.discardStreamingText();
        this.activity = "Waiting to retry";
        break;
      case "asleep":
        this.activity = "Asleep until a job ends";
        break;
      case "todos":
        this.entries.push({ kind: "todos", seq: record.seq, version: 0, todos: record.todos });
        break;
      case "run_ended":
        this.#endRun(record.at);
        this.outcome = record.outcome;
        break;
      case "forked":
        this.#endRun(this.lastRecordAt);
        break;
    }
  }

  /**
   * @param {ViewChange} change
   * @param {JournalRecord} record The record that caused the change.
   */
  #applyViewChange(change, record) {
    switch (change.type) {
      case "call_started":
      case "call_updated":
      case "call_detached":
      case "call_resumed":
        this.#updateCall(change.call, record).output = null;
        break;
      case "call_ended": {
        const hasOutput = record.type === "tool_result" || record.type === "job_ended";
        this.#updateCall(change.call, record).output = hasOutput ? record.output : null;
        break;
      }
      case "ask_opened":
        this.pendingAsks.set(change.seq, change.ask);
        break;
      case "ask_closed":
        this.pendingAsks.delete(change.seq);
        break;
      case "notice":
        this.#addNotice(change.notice, record);
        break;
      case "rewound":
        this.#rewind(change.to);
        break;
    }
  }

  /**
   * @param {CallView} view
   * @param {JournalRecord} record
   */
  #updateCall(view, record) {
    const call = this.calls.get(view.id) ?? this.#addCall(view, record);
    call.view = view;
    call.markChanged();
    return call;
  }

  /**
   * @param {CallView} view
   * @param {JournalRecord} record
   */
  #addCall(view, record) {
    const input = record.type === "tool_call" ? record.input : undefined;
    const parent = view.parent ? this.calls.get(view.parent) : undefined;
    const call = new Call(view, input, parent);
    this.calls.set(call.id, call);
    if (parent) {
      parent.steps.push(call);
    } else {
      this.entries.push(call);
      this.spans.push(call);
    }
    return call;
  }

  /**
   * @param {Notice} notice
   * @param {JournalRecord} record
   */
  #addNotice(notice, record) {
    if (HIDDEN_NOTICE_KINDS.has(notice.kind)) return;
    const images = record.type === "note" ? (record.images ?? []) : [];
    this.entries.push({ kind: "notice", seq: record.seq, version: 0, notice, images });
  }

  /** @param {JournalRecord & {type: "run_started"}} record */
  #startRun({ seq, at, recovered, cwd, auto }) {
    // An earlier run without an end crashed at its last record. A recovery keeps its pending steers.
    if (recovered) this.#suspendRun(this.lastRecordAt);
    else this.#endRun(this.lastRecordAt);

    this.runs.push({ seq, start: at, end: null });
    this.cwd = cwd;
    this.level = auto;
    this.outcome = null;
    this.activity = "Starting";
  }

  /** @param {JournalRecord & {type: "prompt"}} record */
  #addPrompt({ seq, text, key }) {
    /** @type {PromptEntry} */
    const entry = { kind: "prompt", seq, version: 0, text, isSteer: this.#hasRunMadeRequest };
    if (entry.isSteer) this.pendingSteers.push(entry);
    else this.entries.push(entry);

    this.title ||= firstLine(text);
    if (key) this.promptKeys.add(key);
  }

  /** @param {JournalRecord & {type: "response"}} record */
  #finishResponse({ blocks }) {
    this.answer = blocks.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n\n");
    if (this.answer.trim()) this.#setStreamingText(this.answer);
    else this.discardStreamingText();
    this.#streamingEntry = null;
    this.activity = "Working";
  }

  /** @param {number} firstRemovedSeq */
  #rewind(firstRemovedSeq) {
    this.#endRun(this.lastRecordAt);
    this.entries = this.entries.filter((entry) => entry.seq < firstRemovedSeq);
    this.spans = this.spans.filter((span) => span.seq < firstRemovedSeq);
    this.runs = this.runs.filter((run) => run.seq < firstRemovedSeq);
    this.title = firstLine(this.entries.find((entry) => entry.kind === "prompt")?.text ?? "");
    this.outcome = null;
    this.answer = "";
  }

  /** @param {number} at */
  #suspendRun(at) {
    if (this.openRun) this.openRun.end = at;
    this.discardStreamingText();
    this.requestLog.abandonPending(at);
  }

  /** @param {number} at */
  #endRun(at) {
    // The partial text of an interrupted response stays visible, as in the terminal UI.
    this.#streamingEntry = null;
    this.#suspendRun(at);
    this.#flushSteers();
    this.#hasRunMadeRequest = false;
  }

  #flushSteers() {
    this.entries.push(...this.pendingSteers.splice(0));
  }
}
