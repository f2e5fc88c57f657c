import type { Abortable } from "../abort.js";
import type { Context } from "../protocol.js";
import type { Endpoint } from "../transport.js";
import { Troupe } from "../troupe.js";
import { dialWebSocket } from "./websocket.js";

export * from "../api.js";

export interface ConnectOptions extends Endpoint, Context, Abortable {}

/** Connects to a daemon. The folder and environment come from the shell that made the token. */
export async function connect(options: ConnectOptions): Promise<Troupe> {
  const { address, token, signal, ...context } = options;
  return Troupe.connect(dialWebSocket({ address, token }), context, { signal });
}
