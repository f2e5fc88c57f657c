import type { FaultKind } from "./protocol.js";

/** The daemon's errors, and the SDK's own. Later releases may add kinds. */
export type ErrorData =
  | FaultKind
  /** Troupe could not be started or reached. */
  | { kind: "unreachable" }
  /** The connection was closed or lost. */
  | { kind: "disconnected" }
  /** A value failed a schema library's validation. */
  | { kind: "misfit"; value: unknown };

/** A request that could not be carried out. A run that fails is reported in its `outcome` instead. */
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

/** Whether `error` is a `TroupeError` of one of these kinds. */
export function hasKind(error: unknown, ...kinds: ErrorData["kind"][]): boolean {
  return error instanceof TroupeError && kinds.includes(error.kind);
}

/** Returns a rejection handler that turns errors of these kinds into null, and rethrows others. */
export function ignoreKinds(...kinds: ErrorData["kind"][]): (error: unknown) => null {
  return (error) => {
    if (hasKind(error, ...kinds)) return null;
    throw error;
  };
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A rejection handler for an error that reaches the caller another way, or does not matter. */
export function ignore(): void {
  return;
}
