import { ignore } from "./error.js";
import type { Cursor, Ran, Update } from "./protocol.js";
import type { SessionSubscription } from "./subscription.js";

/** How a run ended. `structured` is null unless it had a schema and is done. */
export type RunResult<T = unknown> = Omit<Ran, "structured"> & { structured: T | null };

/** Work under way. Await it for its result, or read its updates with `for await`, or both. */
export class Run<R extends RunResult | null = RunResult>
  implements Promise<R>, AsyncIterable<Update>
{
  readonly [Symbol.toStringTag] = "Run";

  readonly #subscribe: (cursor: Cursor) => SessionSubscription;
  readonly #result: Promise<R>;
  /** The `seq` of the last record that is not part of it. */
  readonly #after: Promise<number>;
  /** Made before the run begins, so that the first reader misses no live text. */
  #unread: SessionSubscription | undefined;

  /** @internal */
  constructor(
    subscribe: (cursor: Cursor) => SessionSubscription,
    begin: () => Promise<R>,
    after?: number,
  ) {
    const first = subscribe(after === undefined ? "now" : { after });
    this.#subscribe = subscribe;
    this.#unread = first;
    this.#after = first.begun.then(({ seq }) => after ?? seq);
    this.#result = begin().finally(() => this.#takeUnread()?.close());
    // A caller may use only one of the two faces, and each reports a failure.
    this.#after.catch(ignore);
    this.#result.catch(ignore);
  }

  /** Gives every record of the run once. Leaving the loop does not stop the run. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Update, void> {
    const subscription = this.#takeUnread() ?? (await this.#subscribeAgain());
    const progress = { seen: -1, last: Infinity };
    const closeIfComplete = () => {
      if (progress.seen >= progress.last) void subscription.close();
    };
    void Promise.all([this.#result, subscription.begun, this.#after]).then(
      ([result, { seq }, after]) => {
        progress.seen = Math.max(progress.seen, after);
        progress.last = result?.seq ?? seq;
        closeIfComplete();
      },
      () => subscription.close(),
    );
    for await (const update of subscription.read()) {
      if ("seq" in update) progress.seen = update.seq;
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

  #takeUnread(): SessionSubscription | undefined {
    const subscription = this.#unread;
    this.#unread = undefined;
    return subscription;
  }

  async #subscribeAgain(): Promise<SessionSubscription> {
    return this.#subscribe({ after: await this.#after });
  }
}
