// Generated from bins/sdk/src/subscription.ts by `npm run generate`. Do not edit.

import { onAbort } from "./abort.js";
import { ignore } from "./error.js";
export class Subscription {
    subscribed;
    closeSignal;
    #connection;
    #nextMethod;
    #closeController = new AbortController();
    #closed;
    #hasEnded = false;
    constructor(connection, nextMethod, subscribed) {
        this.#connection = connection;
        this.#nextMethod = nextMethod;
        this.subscribed = subscribed;
        this.closeSignal = this.#closeController.signal;
        subscribed.catch(ignore);
    }
    async *batches(signal) {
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
        }
        catch (error) {
            signal?.throwIfAborted();
            if (!this.closeSignal.aborted)
                throw error;
        }
        finally {
            removeCallback();
            await this.close();
        }
    }
    async *updates(signal) {
        for await (const batch of this.batches(signal)) {
            for (const update of batch.updates) {
                signal?.throwIfAborted();
                if (this.closeSignal.aborted)
                    return;
                yield update;
            }
        }
    }
    close() {
        this.#closed ??= this.#unsubscribe().catch(ignore);
        this.#closeController.abort();
        return this.#closed;
    }
    async #unsubscribe() {
        const { subscription } = await this.subscribed;
        if (!this.#hasEnded)
            await this.#connection.request("subscription.close", { subscription });
    }
}
