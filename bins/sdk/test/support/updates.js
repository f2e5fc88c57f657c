import assert from "node:assert/strict";

export async function collect(updates) {
  const all = [];
  for await (const update of updates) all.push(update);
  return all;
}

/** Reads up to the first update of this type, and leaves the loop. */
export async function readUntil(updates, type) {
  for await (const update of updates) if (update.type === type) return update;
  assert.fail(`no ${type} came`);
}

export const ofType = (updates, type) => updates.filter((update) => update.type === type);
export const seqs = (updates) => updates.flatMap((update) => update.seq ?? []);
export const range = (from, to) =>
  Array.from({ length: to - from + 1 }, (_, index) => from + index);

/** The scripted model fails a run whose `expect` is not met, so this checks each `expect` too. */
export function assertDone(result, answer) {
  assert.deepEqual(result.outcome, { status: "done" });
  assert.equal(result.answer, answer);
}

/** `Promise.withResolvers`, which Node.js 20 lacks. */
export function deferred() {
  let resolve;
  const promise = new Promise((resolvePromise) => (resolve = resolvePromise));
  return { promise, resolve };
}

export function untilAborted(signal) {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    signal.addEventListener("abort", () => resolve());
  });
}
