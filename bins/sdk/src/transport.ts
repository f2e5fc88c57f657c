import { TroupeError } from "./error.js";

/** Carries whole messages. `send` may be called while the transport is still connecting. */
export interface Transport {
  send(message: string): void;
  /** Closes the transport, which then calls `Receiver.onClose`. */
  close(): void;
}

/** The callbacks that a transport reports to. */
export interface Receiver {
  onMessage(message: string): void;
  /** Called once, when the transport has released its socket or process. */
  onClose(reason: TroupeError): void;
}

/** Opens a transport. */
export type Dial = (receiver: Receiver) => Transport;

/** A daemon's WebSocket, as `troupe daemon token` prints it. */
export interface Endpoint {
  /** `HOST:PORT`, or a `ws:` or `wss:` URL. */
  address: string;
  token: string;
}

/** Validates an endpoint, and returns its URL. */
export function endpointUrl({ address, token }: Endpoint): URL {
  const invalid = (problem: string) => new TroupeError({ kind: "invalid_params" }, problem);
  // Callers in JavaScript may omit the token, and it must be valid in a header.
  if (typeof token !== "string" || !/^[\w.~+-]+$/.test(token)) {
    throw invalid("the token is missing or malformed; `troupe daemon token` prints one");
  }

  const text = /^\w+:\/\//.test(address) ? address : `ws://${address}`;
  if (!address || !/^wss?:/.test(text) || !URL.canParse(text)) {
    throw invalid(`the address must be HOST:PORT, or a ws: or wss: URL, not \`${address}\``);
  }
  return new URL(text);
}

export function unreachable(message: string, cause?: unknown): TroupeError {
  return new TroupeError({ kind: "unreachable" }, message, cause ? { cause } : {});
}

export function disconnected(message: string, cause?: unknown): TroupeError {
  return new TroupeError({ kind: "disconnected" }, message, cause ? { cause } : {});
}
