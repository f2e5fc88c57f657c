import { type Abortable, unlessAborted } from "./abort.js";
import type { Connection } from "./connection.js";
import { ignore, tolerate } from "./error.js";
import type * as wire from "./protocol.js";
import { Subscription } from "./subscription.js";

/** Many tasks under one budget. Read its updates with `for await`. */
export class Fleet implements AsyncIterable<wire.FleetUpdate>, AsyncDisposable {
  readonly id: string;
  /** What the user should know of its start. */
  readonly warnings: readonly string[];

  readonly #connection: Connection;
  readonly #result: Promise<wire.FleetResult>;
  #hasEnded = false;

  /** @internal */
  constructor(connection: Connection, { fleet_id, warnings }: wire.Launched) {
    this.id = fleet_id;
    this.warnings = warnings;
    this.#connection = connection;
    // Asked for now, since a daemon keeps an ended fleet in memory only for a while.
    this.#result = connection.request("fleet.wait", { fleet_id });
    this.#result.finally(() => (this.#hasEnded = true)).catch(ignore);
  }

  /** Follows it from the start of its run to the end. Leaving the loop does not stop it. */
  async *updates({ signal }: Abortable = {}): AsyncGenerator<wire.FleetUpdate, void> {
    const begun = this.#connection.request("fleet.subscribe", { fleet_id: this.id });
    yield* new Subscription(this.#connection, "fleet.next", begun).read(signal);
  }

  [Symbol.asyncIterator](): AsyncGenerator<wire.FleetUpdate, void> {
    return this.updates();
  }

  /** Waits for its end. The signal only ends the wait. */
  wait({ signal }: Abortable = {}): Promise<wire.FleetResult> {
    return unlessAborted(signal, this.#result);
  }

  /** Interrupts its tasks and starts no more. A resume goes on with them. */
  async cancel(): Promise<void> {
    // Its name may belong to a resume by now.
    if (this.#hasEnded) return;
    await this.#connection.request("fleet.cancel", { fleet_id: this.id });
  }

  /** Tells how every task stands. */
  status(): Promise<wire.FleetStanding> {
    return this.#connection.request("fleet.status", { fleet_id: this.id });
  }

  /** Joins the branches of its tasks that are done on a new branch. */
  merge(): Promise<wire.Merged[]> {
    return this.#connection.request("fleet.merge", { fleet_id: this.id });
  }

  /** Cancels it if it still runs, and waits for its end. */
  async [Symbol.asyncDispose](): Promise<void> {
    const ending = Promise.all([this.wait(), this.cancel()]);
    await ending.catch(tolerate("disconnected", "gone"));
  }
}
