import { type Abortable, withAbortCallback } from "./abort.js";
import { HandlerDispatcher, type Handlers } from "./approval-handlers.js";
import type { Connection, Method, Params, Result } from "./connection.js";
import { ignore, ignoreKinds, TroupeError } from "./error.js";
import type * as wire from "./protocol.js";
import { Run, type RunResult } from "./run.js";
import { type Schema, toJsonSchema, validate } from "./schema.js";
import { type SessionSubscription, Subscription } from "./subscription.js";

interface SubscribeOptions {
  /** Whether each `files_planned` is followed by a `diff`. */
  diffs?: boolean | undefined;
  /** Whether records have `changes`: what each does to the session's calls, jobs and notices. */
  view?: boolean | undefined;
}

export interface FollowOptions extends SubscribeOptions, Abortable {}

export interface RunOptions<T = unknown>
  extends FollowOptions, Pick<wire.Prompt, "key" | "attachments" | "verify"> {
  /** The schema of the answer. The model is asked again until its answer matches. */
  schema?: Schema<T>;
  /** Interrupts the run, which rejects with the signal's reason once it has stopped. */
  signal?: AbortSignal | undefined;
}

type SessionMethod = Extract<Method, `session.${string}`>;

/** One conversation with an agent. */
export class Session implements AsyncDisposable {
  readonly id: wire.SessionId;
  /** The session's state when it was opened, with any warnings. */
  readonly opened: wire.OpenedSession;

  readonly #connection: Connection;
  readonly #handlers: Handlers;
  readonly #subscriptions = new Set<SessionSubscription>();
  /** The runs that this handle follows: the controller that aborts each, and its result. */
  readonly #runs = new Map<AbortController, Promise<unknown>>();
  #handlerSubscription: SessionSubscription | undefined;
  #closed: Promise<wire.StopReport | null> | undefined;

  /** @internal */
  constructor(connection: Connection, opened: wire.OpenedSession, handlers: Handlers) {
    this.id = opened.session_id;
    this.opened = opened;
    this.#connection = connection;
    this.#handlers = handlers;
    // A run that is under way may be waiting for an answer already.
    this.#startHandlers(opened.is_running ? "start" : "now");
  }

  /** Starts a run that continues the conversation. */
  run<T = unknown>(text: string, options: RunOptions<T> = {}): Run<RunResult<T>> {
    const { schema, signal, diffs, view, ...rest } = options;
    return this.#createRun({ signal, diffs, view }, async (signal) => {
      const prompt = { ...rest, text, schema: schema && toJsonSchema(schema, "the answer") };
      const result = await this.#runInterruptibly(signal, () =>
        this.#request("session.prompt", { prompt }),
      );
      const isAnswered = schema && result.outcome.status === "done";
      const structured = isAnswered
        ? await validate(schema, result.structured, "the answer")
        : null;
      return { ...result, structured };
    });
  }

  /** Continues a run that was interrupted, stopped or cut short by a crash. */
  finish(options: FollowOptions = {}): Run {
    return this.#createRun(options, (signal) =>
      this.#runInterruptibly(signal, () => this.#request("session.finish", {})),
    );
  }

  /**
   * Follows the current run, even if another client started it, from the record after `after` or
   * else from now. If no run is active, the result is the last one in memory, or null. The signal
   * cancels only the wait.
   */
  attach(options: FollowOptions & { after?: number } = {}): Run<RunResult | null> {
    const wait = (signal: AbortSignal) => this.#request("session.wait", {}, { signal });
    return this.#createRun(options, wait, options.after);
  }

  /** Yields the updates of all runs, from now or from `cursor`, until the session closes or stops. */
  async *updates(
    options: FollowOptions & { cursor?: wire.Cursor } = {},
  ): AsyncGenerator<wire.Update, void> {
    yield* this.#subscribe(options.cursor ?? "now", options).updates(options.signal);
  }

  /** Sends a message to the current run, which the model reads at its next step. */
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

  /** Changes the autonomy level, even during a run. Returns the level that the policy allows. */
  setAuto(auto: wire.Autonomy): Promise<wire.Autonomy> {
    return this.#request("session.set_auto", { auto });
  }

  /** Changes the model, between runs. */
  async setModel(model: wire.ModelName): Promise<void> {
    await this.#request("session.set_model", { model });
  }

  /** Returns the session's model, level, context, spend, to-dos and jobs. */
  status(): Promise<wire.Status> {
    return this.#request("session.status", {});
  }

  /** Opens a copy of the session, with the same options and handlers. */
  async fork(): Promise<Session> {
    return new Session(this.#connection, await this.#request("session.fork", {}), this.#handlers);
  }

  /**
   * Interrupts any run that this handle started, and ends the handle's streams. Unless the session
   * is still running or followed, the daemon unloads it and reports what it left behind. A closed
   * session can be resumed.
   */
  close(): Promise<wire.StopReport | null> {
    this.#closed ??= this.#release();
    return this.#closed;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  async #release(): Promise<wire.StopReport | null> {
    this.#abortRuns(this.#closedError());
    await Promise.allSettled(this.#runs.values());
    await Promise.all(Array.from(this.#subscriptions, (subscription) => subscription.close()));
    const releasing = this.#request("session.release", {});
    return releasing.catch(ignoreKinds("disconnected", "gone", "not_open", "not_found"));
  }

  #closedError(): TroupeError {
    return new TroupeError({ kind: "gone" }, `the session ${this.id} has been closed`);
  }

  /** Starts the handlers unless they are running. A rewind, for example, ends their subscription. */
  #startHandlers(cursor: wire.Cursor): void {
    const { onApproval, onQuestion } = this.#handlers;
    if (!onApproval && !onQuestion) return;
    if (this.#handlerSubscription && !this.#handlerSubscription.closeSignal.aborted) return;

    this.#handlerSubscription = this.#subscribe(cursor);
    const dispatcher = new HandlerDispatcher(this.#handlers, {
      approve: (approval, decision) => this.approve(approval, decision),
      respond: (question, answer) => this.respond(question, answer),
      fail: (error) => this.#abortRuns(error),
    });
    void dispatcher.run(this.#handlerSubscription).then(() => {
      // A run may have started before the SDK learned that the subscription had ended.
      const hasActiveRun = [...this.#runs.keys()].some((run) => !run.signal.aborted);
      if (hasActiveRun) this.#startHandlers("start");
    });
  }

  #abortRuns(reason: unknown): void {
    for (const run of this.#runs.keys()) run.abort(reason);
  }

  #createRun<R extends RunResult | null>(
    { signal, ...subscribeOptions }: FollowOptions,
    start: (signal: AbortSignal) => Promise<R>,
    after?: number,
  ): Run<R> {
    const run = new AbortController();
    const abort = () => run.abort(signal?.reason);
    if (signal?.aborted) abort();
    else if (this.#closed) run.abort(this.#closedError());
    else this.#startHandlers("now");

    const startAndTrack = () => {
      const result = withAbortCallback(signal, abort, start(run.signal));
      this.#runs.set(run, result);
      return result.finally(() => this.#runs.delete(run));
    };
    return new Run((cursor) => this.#subscribe(cursor, subscribeOptions), startAndTrack, after);
  }

  /** On abort, interrupts the run and waits for it to stop, so the session is free on rejection. */
  async #runInterruptibly(signal: AbortSignal, start: () => Promise<wire.RunOutcome>): Promise<wire.RunOutcome> {
    signal.throwIfAborted();
    const result = await withAbortCallback(
      signal,
      () => void this.interrupt().catch(ignore),
      start(),
    );
    signal.throwIfAborted();
    return result;
  }

  #subscribe(
    cursor: wire.Cursor,
    { diffs = false, view }: SubscribeOptions = {},
  ): SessionSubscription {
    // `view` is sent only when set, because an older daemon would reject the field.
    const subscribed = this.#request("session.subscribe", { cursor, diffs, ...(view && { view }) });
    const subscription = new Subscription(this.#connection, "session.next", subscribed);
    this.#subscriptions.add(subscription);
    subscription.closeSignal.addEventListener("abort", () => {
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
