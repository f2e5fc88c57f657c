export interface Abortable {
  signal?: AbortSignal | undefined;
}

/** Awaits `work`, and calls `react` if the signal is aborted before it settles. */
export async function whileWatching<T>(
  signal: AbortSignal | undefined,
  react: () => void,
  work: PromiseLike<T>,
): Promise<T> {
  if (signal?.aborted) react();
  signal?.addEventListener("abort", react, { once: true });
  try {
    return await work;
  } finally {
    signal?.removeEventListener("abort", react);
  }
}

/** Settles as `work` does, or rejects with the signal's reason if that comes first. */
export function unlessAborted<T>(signal: AbortSignal | undefined, work: Promise<T>): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    whileWatching(signal, () => reject(signal.reason as Error), work).then(resolve, reject);
  });
}
