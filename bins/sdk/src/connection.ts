import { type Abortable, unlessAborted } from "./abort.js";
import { TroupeError } from "./error.js";
import {
  type DaemonInfo,
  type Context,
  type Fault,
  type McpMessage,
  type Methods,
  VERSION,
} from "./protocol.js";
import { type Dial, disconnected, type Transport } from "./transport.js";

export type Method = keyof Methods;
export type Params<M extends Method> = Methods[M]["params"];
export type Result<M extends Method> = Methods[M]["result"];

/** The daemon closes the connection on a larger message. */
const MAX_MESSAGE_BYTES = 16 << 20;

interface IncomingMessage {
  id?: number | null;
  result?: unknown;
  error?: Fault;
  method?: string;
  params?: unknown;
}

interface PendingRequest {
  resolve(result: unknown): void;
  reject(error: TroupeError): void;
}

/** A JSON-RPC client for the daemon, over any transport. */
export class Connection {
  /** Resolves with the reason once the transport has closed. */
  readonly closed: Promise<TroupeError>;
  onMcpMessage: ((message: McpMessage) => void) | undefined;

  readonly #transport: Transport;
  readonly #pending = new Map<number, PendingRequest>();
  #lastId = 0;
  #failure: TroupeError | undefined;

  /** Connects and sends `hello`. Returns the connection with the daemon's answer. */
  static async open(
    dial: Dial,
    context: Context,
    { signal }: Abortable = {},
  ): Promise<{ connection: Connection; about: DaemonInfo }> {
    signal?.throwIfAborted();
    const connection = new Connection(dial);
    try {
      const about = await connection.request("hello", { protocol: VERSION, context }, { signal });
      return { connection, about };
    } catch (error) {
      await connection.close();
      throw error;
    }
  }

  private constructor(dial: Dial) {
    let resolveClosed: (reason: TroupeError) => void;
    this.closed = new Promise((resolve) => (resolveClosed = resolve));
    this.#transport = dial({
      onMessage: (message) => this.#receive(message),
      onClose: (reason) => resolveClosed(this.#fail(reason)),
    });
  }

  /** Sends synchronously, so that requests take effect in the order of the calls. */
  async request<M extends Method>(
    method: M,
    params: Params<M>,
    { signal }: Abortable = {},
  ): Promise<Result<M>> {
    signal?.throwIfAborted();
    if (this.#failure) throw this.#failure;

    const id = ++this.#lastId;
    const message = encode(id, method, params);
    const answer = new Promise((resolve, reject) => this.#pending.set(id, { resolve, reject }));
    this.#transport.send(message);
    try {
      return (await unlessAborted(signal, answer)) as Result<M>;
    } finally {
      this.#pending.delete(id);
    }
  }

  async close(reason = disconnected("the connection to Troupe has been closed")): Promise<void> {
    if (!this.#failure) {
      this.#fail(reason);
      this.#transport.close();
    }
    await this.closed;
  }

  #receive(text: string): void {
    if (this.#failure) return;

    const message = decode(text);
    if (!message) {
      void this.close(disconnected(`the peer does not speak JSON-RPC: ${text.slice(0, 200)}`));
    } else if (message.method !== undefined) {
      if (message.method === "mcp.message") this.onMcpMessage?.(message.params as McpMessage);
    } else if (typeof message.id === "number") {
      const pending = this.#pending.get(message.id);
      if (message.error) pending?.reject(toTroupeError(message.error));
      else pending?.resolve(message.result);
    } else if (message.error) {
      // An error without an id means that some unknown request will never be answered.
      void this.close(toTroupeError(message.error));
    }
  }

  /** Rejects every pending request. The first reason is the one that is kept. */
  #fail(reason: TroupeError): TroupeError {
    this.#failure ??= reason;
    for (const pending of this.#pending.values()) pending.reject(this.#failure);
    return this.#failure;
  }
}

function toTroupeError({ data, message }: Partial<Fault>): TroupeError {
  return new TroupeError(data ?? { kind: "failed" }, message ?? "the request failed");
}

function encode(id: number, method: string, params: unknown): string {
  // Half of a surrogate pair, as `slice` can leave, would make the whole message unreadable.
  const text = JSON.stringify({ jsonrpc: "2.0", id, method, params }).replace(
    /\\(?:\\|(ud[89a-f][\da-f]{2}))/g,
    (escape, loneSurrogate?: string) => (loneSurrogate ? "\ufffd" : escape),
  );

  // A UTF-16 unit takes at most three bytes, so a short text need not be measured.
  const mayBeTooLarge = text.length * 3 >= MAX_MESSAGE_BYTES;
  if (mayBeTooLarge && new TextEncoder().encode(text).length >= MAX_MESSAGE_BYTES) {
    throw new TroupeError({ kind: "too_large" }, `${method} is over the limit of 16 MiB a message`);
  }
  return text;
}

function decode(text: string): IncomingMessage | null {
  try {
    const message: unknown = JSON.parse(text);
    return typeof message === "object" ? message : null;
  } catch {
    return null;
  }
}
