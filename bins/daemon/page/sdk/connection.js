// Generated from bins/sdk/src/connection.ts by `npm run generate`. Do not edit.

import { unlessAborted } from "./abort.js";
import { TroupeError } from "./error.js";
import { VERSION, } from "./protocol.js";
import { disconnected } from "./transport.js";
const MAX_MESSAGE_BYTES = 16 << 20;
export class Connection {
    closed;
    onMcpMessage;
    #transport;
    #pending = new Map();
    #lastId = 0;
    #failure;
    static async open(dial, context, { signal } = {}) {
        signal?.throwIfAborted();
        const connection = new Connection(dial);
        try {
            const about = await connection.request("hello", { protocol: VERSION, context }, { signal });
            return { connection, about };
        }
        catch (error) {
            await connection.close();
            throw error;
        }
    }
    constructor(dial) {
        let resolveClosed;
        this.closed = new Promise((resolve) => (resolveClosed = resolve));
        this.#transport = dial({
            onMessage: (message) => this.#receive(message),
            onClose: (reason) => resolveClosed(this.#fail(reason)),
        });
    }
    async request(method, params, { signal } = {}) {
        signal?.throwIfAborted();
        if (this.#failure)
            throw this.#failure;
        const id = ++this.#lastId;
        const message = encode(id, method, params);
        const answer = new Promise((resolve, reject) => this.#pending.set(id, { resolve, reject }));
        this.#transport.send(message);
        try {
            return (await unlessAborted(signal, answer));
        }
        finally {
            this.#pending.delete(id);
        }
    }
    async close(reason = disconnected("the connection to Troupe has been closed")) {
        if (!this.#failure) {
            this.#fail(reason);
            this.#transport.close();
        }
        await this.closed;
    }
    #receive(text) {
        if (this.#failure)
            return;
        const message = decode(text);
        if (!message) {
            void this.close(disconnected(`the peer does not speak JSON-RPC: ${text.slice(0, 200)}`));
        }
        else if (message.method !== undefined) {
            if (message.method === "mcp.message")
                this.onMcpMessage?.(message.params);
        }
        else if (typeof message.id === "number") {
            const pending = this.#pending.get(message.id);
            if (message.error)
                pending?.reject(toTroupeError(message.error));
            else
                pending?.resolve(message.result);
        }
        else if (message.error) {
            void this.close(toTroupeError(message.error));
        }
    }
    #fail(reason) {
        this.#failure ??= reason;
        for (const pending of this.#pending.values())
            pending.reject(this.#failure);
        return this.#failure;
    }
}
function toTroupeError({ data, message }) {
    return new TroupeError(data ?? { kind: "failed" }, message ?? "the request failed");
}
function encode(id, method, params) {
    const text = JSON.stringify({ jsonrpc: "2.0", id, method, params }).replace(/\\(?:\\|(ud[89a-f][\da-f]{2}))/g, (escape, loneSurrogate) => (loneSurrogate ? "\ufffd" : escape));
    const mayBeTooLarge = text.length * 3 >= MAX_MESSAGE_BYTES;
    if (mayBeTooLarge && new TextEncoder().encode(text).length >= MAX_MESSAGE_BYTES) {
        throw new TroupeError({ kind: "too_large" }, `${method} is over the limit of 16 MiB a message`);
    }
    return text;
}
function decode(text) {
    try {
        const message = JSON.parse(text);
        return typeof message === "object" ? message : null;
    }
    catch {
        return null;
    }
}
