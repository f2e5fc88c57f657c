export interface Abortable {
  signal?: AbortSignal | undefined;
}

/** One listener a signal, since Node.js warns of a leak when a dozen runs share one. */
const reactions = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls `react` when the signal is aborted, or now if it has been. Gives a way to withdraw it. */
export function onAbort(signal: AbortSignal | undefined, react: () => void): () => void {
  if (signal?.aborted) react();
  if (!signal || signal.aborted) return () => undefined;
  const all = reactions.get(signal) ?? listenTo(signal);
  all.add(react);
  return () => all.delete(react);
}

function listenTo(signal: AbortSignal): Set<() => void> {
  const all = new Set<() => void>();
  reactions.set(signal, all);
  signal.addEventListener("abort", () => all.forEach((react) => react()), { once: true });
  return all;
}

/** Awaits `work`, and calls `react` if the signal is aborted before it settles. */
export async function whileWatching<T>(
  signal: AbortSignal | undefined,
  react: () => void,
  work: PromiseLike<T>,
): Promise<T> {
  const withdraw = onAbort(signal, react);
  try {
    return await work;
  } finally {
    withdraw();
  }
}

/** Settles as `work` does, or rejects with the signal's reason if that comes first. */
export function unlessAborted<T>(signal: AbortSignal | undefined, work: Promise<T>): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    whileWatching(signal, () => reject(signal.reason as Error), work).then(resolve, reject);
  });
}
