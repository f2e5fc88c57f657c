import { type Abortable, unlessAborted } from "./abort.js";
import { TroupeError } from "./error.js";
import type { Fault, McpMessage, Methods } from "./protocol.js";
import { type Dial, disconnected, type Transport } from "./transport.js";

export type Method = keyof Methods;
export type Params<M extends Method> = Methods[M]["params"];
export type Result<M extends Method> = Methods[M]["result"];

/** The daemon hangs up on a larger message. */
const MESSAGE_BYTES = 16 << 20;

interface Incoming {
  id?: number | null;
  result?: unknown;
  error?: Fault;
  method?: string;
  params?: unknown;
}

interface Pending {
  resolve(result: unknown): void;
  reject(error: TroupeError): void;
}

/** JSON-RPC over any transport. */
export class Connection {
  /** Gives the reason, once the transport is freed. */
  readonly closed: Promise<TroupeError>;
  onMcpMessage: ((message: McpMessage) => void) | undefined;

  readonly #transport: Transport;
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #failure: TroupeError | undefined;

  constructor(dial: Dial) {
    let settle: (why: TroupeError) => void;
    this.closed = new Promise((resolve) => (settle = resolve));
    this.#transport = dial({
      message: (message) => this.#receive(message),
      ended: (why) => settle(this.#fail(why)),
    });
  }

  /** Sends before it returns, so that requests take effect in the order of the calls. */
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

  async close(why = disconnected("the connection to Troupe has been closed")): Promise<void> {
    if (!this.#failure) {
      this.#fail(why);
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
      if (message.error) pending?.reject(errorOf(message.error));
      else pending?.resolve(message.result);
    } else if (message.error) {
      // Some request will never be answered, and there is no telling which.
      void this.close(errorOf(message.error));
    }
  }

  #fail(why: TroupeError): TroupeError {
    this.#failure ??= why;
    for (const pending of this.#pending.values()) pending.reject(this.#failure);
    return this.#failure;
  }
}

function errorOf({ data, message }: Partial<Fault>): TroupeError {
  return new TroupeError(data ?? { kind: "failed" }, message ?? "the request failed");
}

function encode(id: number, method: string, params: unknown): string {
  // Half of a surrogate pair, as `slice` can leave, would make the whole message unreadable.
  const text = JSON.stringify({ jsonrpc: "2.0", id, method, params }).replace(
    /\\(?:\\|(ud[89a-f][\da-f]{2}))/g,
    (escape, half?: string) => (half ? "\ufffd" : escape),
  );
  if (text.length * 3 >= MESSAGE_BYTES && new TextEncoder().encode(text).length >= MESSAGE_BYTES) {
    throw new TroupeError({ kind: "too_large" }, `${method} is over the limit of 16 MiB a message`);
  }
  return text;
}

function decode(text: string): Incoming | null {
  try {
    const message: unknown = JSON.parse(text);
    return typeof message === "object" ? message : null;
  } catch {
    return null;
  }
}
