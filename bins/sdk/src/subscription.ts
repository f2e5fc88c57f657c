import { onAbort } from "./abort.js";
import type { Connection, Result } from "./connection.js";
import { ignore } from "./error.js";
import type { Subscribed } from "./protocol.js";

type NextMethod = "session.next" | "fleet.next";

/** Pulls updates at its reader's pace. A subscription is read once, and closes when the reader stops. */
export class Subscription<M extends NextMethod> {
  /** The daemon's answer to the request that opened the subscription. */
  readonly subscribed: Promise<Subscribed>;
  /** Aborted when either side closes the subscription. */
  readonly closeSignal: AbortSignal;

  readonly #connection: Connection;
  readonly #nextMethod: M;
  readonly #closeController = new AbortController();
  #closed: Promise<void> | undefined;
  #hasEnded = false;

  constructor(connection: Connection, nextMethod: M, subscribed: Promise<Subscribed>) {
    this.#connection = connection;
    this.#nextMethod = nextMethod;
    this.subscribed = subscribed;
    this.closeSignal = this.#closeController.signal;
    subscribed.catch(ignore);
  }

  /**
   * Yields each batch of updates that the daemon sends. Ends without an error if the subscription
   * is closed, and throws the signal's reason if the signal is aborted.
   */
  async *batches(signal?: AbortSignal): AsyncGenerator<Result<M>, void> {
    const removeCallback = onAbort(signal, () => void this.close());
    try {
      signal?.throwIfAborted();
      const { subscription } = await this.subscribed;
      const options = { signal: this.closeSignal };
      while (!this.#hasEnded) {
        const batch = await this.#connection.request(this.#nextMethod, { subscription }, options);
        this.#hasEnded = batch.ended;
        yield batch;
      }
    } catch (error) {
      signal?.throwIfAborted();
      if (!this.closeSignal.aborted) throw error;
    } finally {
      removeCallback();
      await this.close();
    }
  }

  /** Like `batches`, but yields one update at a time. */
  async *updates(signal?: AbortSignal): AsyncGenerator<Result<M>["updates"][number], void> {
    for await (const batch of this.batches(signal)) {
      for (const update of batch.updates) {
        signal?.throwIfAborted();
        if (this.closeSignal.aborted) return;
        yield update;
      }
    }
  }

  /** Never rejects: if the request fails, the subscription or its connection is gone anyway. */
  close(): Promise<void> {
    this.#closed ??= this.#unsubscribe().catch(ignore);
    this.#closeController.abort();
    return this.#closed;
  }

  async #unsubscribe(): Promise<void> {
    const { subscription } = await this.subscribed;
    if (!this.#hasEnded) await this.#connection.request("subscription.close", { subscription });
  }
}

export type SessionSubscription = Subscription<"session.next">;
