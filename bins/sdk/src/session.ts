import { type Abortable, whileWatching } from "./abort.js";
import { attend, type Handlers } from "./attendant.js";
import type { Connection, Method, Params, Result } from "./connection.js";
import { ignore, tolerate, TroupeError } from "./error.js";
import type * as wire from "./protocol.js";
import { Run, type RunResult } from "./run.js";
import { parse, type Schema, toJsonSchema } from "./schema.js";
import { type SessionSubscription, Subscription } from "./subscription.js";

export interface FollowOptions extends Abortable {
  /** Whether each `files_planned` is followed by a `diff`. */
  diffs?: boolean;
}

export interface RunOptions<T = unknown>
  extends FollowOptions, Pick<wire.Prompt, "key" | "attachments"> {
  /** What the answer must fit. The model is asked again until it does. */
  schema?: Schema<T>;
  /** Interrupts the run, which rejects with the signal's reason once it has stopped. */
  signal?: AbortSignal | undefined;
}

type SessionMethod = Extract<Method, `session.${string}`>;

/** One conversation with an agent. */
export class Session implements AsyncDisposable {
  readonly id: wire.SessionId;
  /** How it stood when it was opened, with any warnings. */
  readonly opened: wire.Opened;

  readonly #connection: Connection;
  readonly #handlers: Handlers;
  readonly #subscriptions = new Set<SessionSubscription>();
  readonly #runs = new Map<AbortController, Promise<unknown>>();
  #attended: SessionSubscription | undefined;
  #closed: Promise<wire.Closed | null> | undefined;

  /** @internal */
  constructor(connection: Connection, opened: wire.Opened, handlers: Handlers) {
    this.id = opened.session_id;
    this.opened = opened;
    this.#connection = connection;
    this.#handlers = handlers;
    // A run that is under way may be waiting for an answer already.
    this.#attend(opened.is_running ? "start" : "now");
  }

  /** Begins a run, which goes on from the conversation so far. */
  run<T = unknown>(text: string, options: RunOptions<T> = {}): Run<RunResult<T>> {
    const { schema, signal, diffs, ...rest } = options;
    return this.#follow({ signal, diffs }, async (signal) => {
      const prompt = { ...rest, text, schema: schema && toJsonSchema(schema, "the answer") };
      const ran = await this.#drive(signal, () => this.#request("session.prompt", { prompt }));
      const isAnswered = schema && ran.outcome.status === "done";
      const structured = isAnswered ? await parse(schema, ran.structured, "the answer") : null;
      return { ...ran, structured };
    });
  }

  /** Goes on with a run that was interrupted, stopped or cut short by a crash. */
  finish(options: FollowOptions = {}): Run {
    return this.#follow(options, (signal) =>
      this.#drive(signal, () => this.#request("session.finish", {})),
    );
  }

  /**
   * Follows the run under way, whoever began it, from the record after `after` or else from now.
   * With none under way it gives the last result that is in memory, or null. The signal only ends
   * the wait.
   */
  attach(options: FollowOptions & { after?: number } = {}): Run<RunResult | null> {
    const wait = (signal: AbortSignal) => this.#request("session.wait", {}, { signal });
    return this.#follow(options, wait, options.after);
  }

  /** Follows all its runs, from now unless `cursor` is set, until it is closed or stopped. */
  async *updates(
    options: FollowOptions & { cursor?: wire.Cursor } = {},
  ): AsyncGenerator<wire.Update, void> {
    yield* this.#subscribe(options.cursor ?? "now", options.diffs).read(options.signal);
  }

  /** Adds to the run under way. */
  async steer(text: string, options: Pick<wire.Prompt, "key" | "attachments"> = {}): Promise<void> {
    await this.#request("session.steer", { prompt: { ...options, text } });
  }

  /** Stops the run, whose outcome then says so. The session can go on. */
  async interrupt(): Promise<void> {
    await this.#request("session.interrupt", {});
  }

  /** Answers the `approval_asked` with this `seq`. */
  async approve(approval: number, decision: wire.Decision): Promise<void> {
    await this.#request("session.approve", { approval, decision });
  }

  /** Answers the `question_asked` with this `seq`, or declines with null. */
  async respond(question: number, answer: string | null): Promise<void> {
    await this.#request("session.respond", { question, answer });
  }

  /** Changes what it may do, even during a run. Gives the level that the policy allows. */
  setAuto(auto: wire.Autonomy): Promise<wire.Autonomy> {
    return this.#request("session.set_auto", { auto });
  }

  /** Changes who answers, between runs. */
  async setModel(model: wire.ModelName): Promise<void> {
    await this.#request("session.set_model", { model });
  }

  /** Gives its model, level, context, spend, to-dos and jobs. */
  status(): Promise<wire.Status> {
    return this.#request("session.status", {});
  }

  /** Opens a copy, with the same terms and handlers. */
  async fork(): Promise<Session> {
    return new Session(this.#connection, await this.#request("session.fork", {}), this.#handlers);
  }

  /**
   * Interrupts any run that this handle began, and ends its streams. Unless the session is still
   * running or followed, that takes it out of memory and gives what it left. It can be resumed.
   */
  close(): Promise<wire.Closed | null> {
    return (this.#closed ??= this.#release());
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  async #release(): Promise<wire.Closed | null> {
    this.#abortRuns(this.#closedError());
    await Promise.allSettled(this.#runs.values());
    await Promise.all(Array.from(this.#subscriptions, (subscription) => subscription.close()));
    const releasing = this.#request("session.release", {});
    return releasing.catch(tolerate("disconnected", "gone", "not_open", "not_found"));
  }

  #closedError(): TroupeError {
    return new TroupeError({ kind: "gone" }, `the session ${this.id} has been closed`);
  }

  /** Sets the handlers to work, unless they are; a rewind, for one, ends their subscription. */
  #attend(cursor: wire.Cursor): void {
    const { onApproval, onQuestion } = this.#handlers;
    if (!(onApproval ?? onQuestion) || this.#attended?.closing.aborted === false) return;
    this.#attended = this.#subscribe(cursor);
    void attend(this.#attended, this.#handlers, {
      approve: (approval, decision) => this.approve(approval, decision),
      respond: (question, answer) => this.respond(question, answer),
      fail: (error) => this.#abortRuns(error),
    }).then(() => {
      // A run may have begun before the news of that end arrived.
      if ([...this.#runs.keys()].some((run) => !run.signal.aborted)) this.#attend("start");
    });
  }

  #abortRuns(reason: unknown): void {
    for (const run of this.#runs.keys()) run.abort(reason);
  }

  #follow<R extends RunResult | null>(
    { signal, diffs }: { signal?: AbortSignal | undefined; diffs?: boolean | undefined },
    begin: (signal: AbortSignal) => Promise<R>,
    after?: number,
  ): Run<R> {
    const run = new AbortController();
    const abort = () => run.abort(signal?.reason);
    if (signal?.aborted) abort();
    else if (this.#closed) run.abort(this.#closedError());
    else this.#attend("now");
    const tracked = () => {
      const result = whileWatching(signal, abort, begin(run.signal));
      this.#runs.set(run, result);
      return result.finally(() => this.#runs.delete(run));
    };
    return new Run((cursor) => this.#subscribe(cursor, diffs), tracked, after);
  }

  /** Waits out an interrupt, so that the session is free by the time that the run rejects. */
  async #drive(signal: AbortSignal, begin: () => Promise<wire.Ran>): Promise<wire.Ran> {
    signal.throwIfAborted();
    const ran = await whileWatching(signal, () => void this.interrupt().catch(ignore), begin());
    signal.throwIfAborted();
    return ran;
  }

  #subscribe(cursor: wire.Cursor, diffs = false): SessionSubscription {
    const begun = this.#request("session.subscribe", { cursor, diffs });
    const subscription = new Subscription(this.#connection, "session.next", begun);
    this.#subscriptions.add(subscription);
    subscription.closing.addEventListener("abort", () => {
      void subscription.close().then(() => this.#subscriptions.delete(subscription));
    });
    return subscription;
  }

  #request<M extends SessionMethod>(
    method: M,
    params: Omit<Params<M>, "session_id">,
    options?: Abortable,
  ): Promise<Result<M>> {
    return this.#connection.request(method, { ...params, session_id: this.id }, options);
  }
}
