export interface Abortable {
  signal?: AbortSignal | undefined;
}

/** Each signal gets a single listener, since Node.js warns of a leak when a dozen runs share a signal. */
const callbacksBySignal = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `callback` when the signal is aborted, or at once if it already is.
 * Returns a function that removes the callback.
 */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (signal?.aborted) callback();
  if (!signal || signal.aborted) return () => undefined;

  const callbacks = callbacksBySignal.get(signal) ?? listenTo(signal);
  callbacks.add(callback);
  return () => callbacks.delete(callback);
}

function listenTo(signal: AbortSignal): Set<() => void> {
  const callbacks = new Set<() => void>();
  callbacksBySignal.set(signal, callbacks);
  const runCallbacks = () => {
    for (const callback of callbacks) callback();
  };
  signal.addEventListener("abort", runCallbacks, { once: true });
  return callbacks;
}

/** Awaits `work`, and calls `callback` if the signal is aborted before `work` settles. */
export async function withAbortCallback<T>(
  signal: AbortSignal | undefined,
  callback: () => void,
  work: PromiseLike<T>,
): Promise<T> {
  const removeCallback = onAbort(signal, callback);
  try {
    return await work;
  } finally {
    removeCallback();
  }
}

/** Settles as `work` does, or rejects with the signal's reason if the signal is aborted first. */
export function unlessAborted<T>(signal: AbortSignal | undefined, work: Promise<T>): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    withAbortCallback(signal, () => reject(signal.reason as Error), work).then(resolve, reject);
  });
}
