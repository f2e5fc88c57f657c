// Generated from bins/sdk/src/abort.ts by `npm run generate`. Do not edit.

const callbacksBySignal = new WeakMap();
export function onAbort(signal, callback) {
    if (signal?.aborted)
        callback();
    if (!signal || signal.aborted)
        return () => undefined;
    const callbacks = callbacksBySignal.get(signal) ?? listenTo(signal);
    callbacks.add(callback);
    return () => callbacks.delete(callback);
}
function listenTo(signal) {
    const callbacks = new Set();
    callbacksBySignal.set(signal, callbacks);
    const runCallbacks = () => {
        for (const callback of callbacks)
            callback();
    };
    signal.addEventListener("abort", runCallbacks, { once: true });
    return callbacks;
}
export async function withAbortCallback(signal, callback, work) {
    const removeCallback = onAbort(signal, callback);
    try {
        return await work;
    }
    finally {
        removeCallback();
    }
}
export function unlessAborted(signal, work) {
    if (!signal)
        return work;
    return new Promise((resolve, reject) => {
        withAbortCallback(signal, () => reject(signal.reason), work).then(resolve, reject);
    });
}
