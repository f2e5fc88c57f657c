import { onAbort } from "./abort.js";
import type { Connection, Result } from "./connection.js";
import { ignore } from "./error.js";
import type { Subscribed } from "./protocol.js";

type Next = "session.next" | "fleet.next";

/** Pulls updates at its reader's pace. It is read once, and closed when the reader leaves. */
export class Subscription<M extends Next> {
  readonly begun: Promise<Subscribed>;
  /** Aborted when it is closed, by either side. */
  readonly closing: AbortSignal;

  readonly #connection: Connection;
  readonly #next: M;
  readonly #closer = new AbortController();
  #closed: Promise<void> | undefined;
  #hasEnded = false;

  constructor(connection: Connection, next: M, begun: Promise<Subscribed>) {
    this.#connection = connection;
    this.#next = next;
    this.begun = begun;
    this.closing = this.#closer.signal;
    begun.catch(ignore);
  }

  /** Ends quietly if it is closed, and throws the signal's reason if that is aborted. */
  async *read(signal?: AbortSignal): AsyncGenerator<Result<M>["updates"][number], void> {
    const withdraw = onAbort(signal, () => void this.close());
    try {
      signal?.throwIfAborted();
      const { subscription } = await this.begun;
      while (!this.#hasEnded) {
        const batch: Result<Next> = await this.#connection.request<Next>(
          this.#next,
          { subscription },
          { signal: this.closing },
        );
        this.#hasEnded = batch.ended;
        for (const update of batch.updates) {
          this.closing.throwIfAborted();
          yield update;
        }
      }
    } catch (error) {
      signal?.throwIfAborted();
      if (!this.closing.aborted) throw error;
    } finally {
      withdraw();
      await this.close();
    }
  }

  /** Never rejects: if the request fails, the subscription or its connection is gone anyway. */
  close(): Promise<void> {
    this.#closed ??= this.begun
      .then(async ({ subscription }) => {
        if (!this.#hasEnded) await this.#connection.request("subscription.close", { subscription });
      })
      .catch(ignore);
    this.#closer.abort();
    return this.#closed;
  }
}

export type SessionSubscription = Subscription<"session.next">;
