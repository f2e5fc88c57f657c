import { type Abortable, unlessAborted } from "./abort.js";
import type { Connection } from "./connection.js";
import { ignore, ignoreKinds } from "./error.js";
import type * as wire from "./protocol.js";
import { Subscription } from "./subscription.js";

/** Many tasks under one budget. Read its updates with `for await`. */
export class Fleet implements AsyncIterable<wire.FleetUpdate>, AsyncDisposable {
  readonly id: string;
  /** Warnings from the fleet's start, to show to the user. */
  readonly warnings: readonly string[];

  readonly #connection: Connection;
  readonly #result: Promise<wire.FleetResult>;
  #hasEnded = false;

  /** @internal */
  constructor(connection: Connection, { fleet_id, warnings }: wire.LaunchedFleet) {
    this.id = fleet_id;
    this.warnings = warnings;
    this.#connection = connection;
    // The result is requested at once, since a daemon keeps an ended fleet in memory only for a while.
    this.#result = connection.request("fleet.wait", { fleet_id });
    this.#result.finally(() => (this.#hasEnded = true)).catch(ignore);
  }

  /** Yields the updates of the fleet's whole run. Leaving the loop does not stop the fleet. */
  async *updates({ signal }: Abortable = {}): AsyncGenerator<wire.FleetUpdate, void> {
    const subscribed = this.#connection.request("fleet.subscribe", { fleet_id: this.id });
    yield* new Subscription(this.#connection, "fleet.next", subscribed).updates(signal);
  }

  [Symbol.asyncIterator](): AsyncGenerator<wire.FleetUpdate, void> {
    return this.updates();
  }

  /** Waits for the fleet to end. The signal cancels only the wait. */
  wait({ signal }: Abortable = {}): Promise<wire.FleetResult> {
    return unlessAborted(signal, this.#result);
  }

  /** Interrupts the running tasks and starts no more. `resumeFleet` continues them. */
  async cancel(): Promise<void> {
    // Once this run has ended, the id may name a resumed run.
    if (this.#hasEnded) return;
    await this.#connection.request("fleet.cancel", { fleet_id: this.id });
  }

  /** Returns the status of every task. */
  status(): Promise<wire.FleetStatusReport> {
    return this.#connection.request("fleet.status", { fleet_id: this.id });
  }

  /** Merges the branches of the finished tasks into a new branch. */
  merge(): Promise<wire.Merged[]> {
    return this.#connection.request("fleet.merge", { fleet_id: this.id });
  }

  /** Cancels the fleet if it is still running, and waits for it to end. */
  async [Symbol.asyncDispose](): Promise<void> {
    const ending = Promise.all([this.wait(), this.cancel()]);
    await ending.catch(ignoreKinds("disconnected", "gone"));
  }
}
