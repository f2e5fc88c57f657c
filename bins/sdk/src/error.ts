import type { FaultCause } from "./protocol.js";

/** The daemon's faults, and those that arise on this side. Later releases may add kinds. */
export type ErrorData =
  | FaultCause
  /** Troupe could not be started or reached. */
  | { kind: "unreachable" }
  /** The connection was closed or lost. */
  | { kind: "disconnected" }
  /** A value failed a check of its schema library's. */
  | { kind: "misfit"; value: unknown };

/** Why something could not be done. How a run ended is no error, but its result's `outcome`. */
export class TroupeError extends Error {
  override readonly name = "TroupeError";
  readonly kind: ErrorData["kind"];
  /** The kind with its details. */
  readonly data: ErrorData;

  constructor(data: ErrorData, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.kind = data.kind;
    this.data = data;
  }
}

/** A rejection handler that lets errors of these kinds pass as null. */
export function tolerate(...kinds: ErrorData["kind"][]): (error: unknown) => null {
  return (error) => {
    if (error instanceof TroupeError && kinds.includes(error.kind)) return null;
    throw error;
  };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A rejection handler for an error that reaches the caller another way, or concerns nobody. */
export function ignore(): void {
  return;
}
