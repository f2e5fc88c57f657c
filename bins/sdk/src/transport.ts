import { TroupeError } from "./error.js";

/** Carries whole messages. It takes them at once, even while it still connects. */
export interface Transport {
  send(message: string): void;
  /** Leads to `Receiver.ended`. */
  close(): void;
}

export interface Receiver {
  message(message: string): void;
  /** Comes once, when all that the transport held is freed. */
  ended(why: TroupeError): void;
}

export type Dial = (receiver: Receiver) => Transport;

/** A daemon's WebSocket, as `troupe daemon token` prints it. */
export interface Endpoint {
  /** `HOST:PORT`, or a `ws:` or `wss:` URL. */
  address: string;
  token: string;
}

export function urlOf({ address, token }: Endpoint): URL {
  const refuse = (problem: string) => new TroupeError({ kind: "invalid_params" }, problem);
  // Callers in JavaScript may leave it out, and it must fit in a header.
  if (typeof token !== "string" || !/^[\w.~+-]+$/.test(token)) {
    throw refuse("the token is missing or malformed; `troupe daemon token` prints one");
  }
  const text = /^\w+:\/\//.test(address) ? address : `ws://${address}`;
  if (!address || !/^wss?:/.test(text) || !URL.canParse(text)) {
    throw refuse(`the address must be HOST:PORT, or a ws: or wss: URL, not \`${address}\``);
  }
  return new URL(text);
}

export function unreachable(message: string, cause?: unknown): TroupeError {
  return new TroupeError({ kind: "unreachable" }, message, cause ? { cause } : {});
}

export function disconnected(message: string, cause?: unknown): TroupeError {
  return new TroupeError({ kind: "disconnected" }, message, cause ? { cause } : {});
}
