import { ignore } from "./error.js";
import type { Cursor, RunOutcome, Update } from "./protocol.js";
import type { SessionSubscription } from "./subscription.js";

/** How a run ended. `structured` is null unless the run had a schema and is done. */
export type RunResult<T = unknown> = Omit<RunOutcome, "structured"> & { structured: T | null };

/** A run in progress. Await it for its result, or read its updates with `for await`, or both. */
export class Run<R extends RunResult | null = RunResult>
  implements Promise<R>, AsyncIterable<Update>
{
  readonly [Symbol.toStringTag] = "Run";

  readonly #subscribe: (cursor: Cursor) => SessionSubscription;
  readonly #result: Promise<R>;
  /** The `seq` of the last record that is not part of this run. */
  readonly #afterSeq: Promise<number>;
  /** Opened before the run starts, so that the first reader misses no streamed text. */
  #unusedSubscription: SessionSubscription | undefined;

  /** @internal */
  constructor(
    subscribe: (cursor: Cursor) => SessionSubscription,
    start: () => Promise<R>,
    after?: number,
  ) {
    const first = subscribe(after === undefined ? "now" : { after });
    this.#subscribe = subscribe;
    this.#unusedSubscription = first;
    this.#afterSeq = first.subscribed.then(({ seq }) => after ?? seq);
    this.#result = start().finally(() => this.#takeUnusedSubscription()?.close());

    // A caller may only await or only iterate. Each reports a failure, so none is left unhandled.
    this.#afterSeq.catch(ignore);
    this.#result.catch(ignore);
  }

  /** Yields every record of the run once. Leaving the loop does not stop the run. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Update, void> {
    const subscription = this.#takeUnusedSubscription() ?? (await this.#subscribeAgain());

    // The stream ends once it has yielded the last record, whose `seq` only the result gives.
    const progress = { seenSeq: -1, lastSeq: Infinity };
    const closeIfComplete = () => {
      if (progress.seenSeq >= progress.lastSeq) void subscription.close();
    };
    void Promise.all([this.#result, subscription.subscribed, this.#afterSeq]).then(
      ([result, { seq }, after]) => {
        progress.seenSeq = Math.max(progress.seenSeq, after);
        progress.lastSeq = result?.seq ?? seq;
        closeIfComplete();
      },
      () => subscription.close(),
    );

    for await (const update of subscription.updates()) {
      if ("seq" in update) progress.seenSeq = update.seq;
      yield update;
      closeIfComplete();
    }
    await this.#result;
  }

  then<A = R, B = never>(
    fulfilled?: ((result: R) => A | PromiseLike<A>) | null,
    rejected?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    return this.#result.then(fulfilled, rejected);
  }

  catch<B = never>(rejected?: ((error: unknown) => B | PromiseLike<B>) | null): Promise<R | B> {
    return this.#result.catch(rejected);
  }

  finally(settled?: (() => void) | null): Promise<R> {
    return this.#result.finally(settled);
  }

  #takeUnusedSubscription(): SessionSubscription | undefined {
    const subscription = this.#unusedSubscription;
    this.#unusedSubscription = undefined;
    return subscription;
  }

  async #subscribeAgain(): Promise<SessionSubscription> {
    return this.#subscribe({ after: await this.#afterSeq });
  }
}
