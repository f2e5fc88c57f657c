// The globals that a program sees, on every engine. The engine calls this function once with the
// host's callbacks, and then drives the program through the returned object. Only primitives and
// arrays cross the boundary, so that an engine has little to convert.

/**
 * @typedef {object} Host
 * @property {(call: number, tool: string, input: string) => void} call
 * @property {(line: string) => void} print
 * @property {(json: string) => void} image
 * @property {(key: string, json: string) => void} store
 *
 * @typedef {[
 *   tools: string[], blocks: [string, string][], store: [string, string][],
 *   seed: number, now: number, concurrency: number,
 * ]} Options
 *
 * @typedef {object} Call
 * @property {string} tool
 * @property {string} input
 * @property {Error} site Created at the call site, so that its stack has the program's line.
 * @property {(value: unknown) => void} resolve
 * @property {(error: Error) => void} reject
 *
 * @typedef {[message: string, stack: string]} Problem
 */

(function (/** @type {Host} */ host, /** @type {Options} */ options) {
  "use strict";
  const MAX_PRINTED = 16e6;
  const MAX_STORED = 1e6;
  const MAX_IMAGES = 20;
  const MAX_WARNINGS = 5;
  /** Timers due later than this after the program returns probably lost a race, and are dropped. */
  const LAST_TIMER_MS = 1000;
  const NOT_AWAITED = "a promise was used as a value; add `await`";

  const [toolNames, blocks, storedAtStart, firstSeed, startTime, concurrency] = options;

  // These globals expose the real time, other threads or the garbage collector, which would make a
  // replay differ, or they hold memory that no limit counts.
  const removedGlobals = [
    "performance",
    "Intl",
    "Temporal",
    "WeakRef",
    "FinalizationRegistry",
    "SharedArrayBuffer",
    "Atomics",
    "WebAssembly",
  ];
  for (const name of removedGlobals) Reflect.deleteProperty(globalThis, name);
  Reflect.deleteProperty(Date.prototype, "toTemporalInstant");

  const { construct } = Reflect;
  // No limit counts the memory of a resizable buffer, so the option is dropped.
  ArrayBuffer.prototype.constructor = globalThis.ArrayBuffer = new Proxy(ArrayBuffer, {
    construct: (real, args, target) => construct(real, [args[0]], target),
  });

  // The time and the random seed come from the host, so that a program can be replayed.

  let now = startTime;
  let clock = now;
  // The clock advances a little at each reading, so that a loop which polls it still ends.
  const readClock = () => Math.floor((clock += 0.001));

  /** @param {number} time */
  function setClock(time) {
    now = Math.max(now, time);
    clock = Math.max(clock, now);
  }

  const RealDate = Date;
  RealDate.now = readClock;
  RealDate.prototype.constructor = globalThis.Date = new Proxy(RealDate, {
    apply: () => new RealDate(readClock()).toString(),
    construct: (_, args, target) => construct(RealDate, args.length ? args : [readClock()], target),
  });

  let seed = firstSeed;
  Math.random = () => {
    seed = (seed + 0x9e3779b9) | 0;
    let mixed = Math.imul(seed ^ (seed >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32;
  };

  /** @type {Map<number, {due: number, fire: () => void}>} */
  const timers = new Map();
  let lastTimer = 0;

  /** @param {(...args: unknown[]) => void} callback @param {number} [ms] @param {unknown[]} args */
  function setTimeout(callback, ms, ...args) {
    // A delay of at least 1 ms lets tool results arrive during a loop that only sleeps.
    const delay = Math.min(Math.max(Math.ceil(Number(ms)) || 1, 1), 2 ** 31);
    timers.set(++lastTimer, { due: now + delay, fire: () => callback(...args) });
    return lastTimer;
  }

  // Converting values for the host.

  // Otherwise a forgotten `await` would write "[object Promise]" into a file.
  Promise.prototype.toString = () => {
    throw new TypeError(NOT_AWAITED);
  };

  /** @param {string} _ @param {unknown} value */
  function jsonReplacer(_, value) {
    if (typeof value === "string") return value.toWellFormed();
    if (value instanceof Promise) throw new TypeError(NOT_AWAITED);
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof RegExp) return value.source;
    if (value instanceof Error || typeof value === "bigint") return String(value).toWellFormed();
    return value;
  }

  /** @param {unknown} value */
  const toJson = (value) => JSON.stringify(value, jsonReplacer) ?? "null";

  /** @param {unknown} value */
  const toText = (value) =>
    typeof value === "object" && !(value instanceof Error)
      ? toJson(value)
      : String(value).toWellFormed();

  // Printing tools' values for reading. The values themselves stay plain data.

  /** @type {WeakMap<object, () => string | undefined>} */
  const printers = new WeakMap();
  /** @type {WeakSet<object>} */
  const grepMatches = new WeakSet();
  let hasPrinters = false;

  /**
   * A value that the program has given other fields is printed as JSON, so that nothing is hidden.
   * @param {object} value @param {string[]} fields
   */
  const hasOnly = (value, fields) => Object.keys(value).every((field) => fields.includes(field));

  /** @param {any} value */
  const isMatch = (value) =>
    grepMatches.has(value) && hasOnly(value, ["path", "line", "text", "before", "after"]);

  /** @param {string} stream */
  const withNewline = (stream) => (stream === "" || stream.endsWith("\n") ? stream : `${stream}\n`);

  /** @param {any} exit */
  function exitToText(exit) {
    const { exit_code, stdout, stderr, note } = exit;
    const hasStreams = typeof stdout === "string" && typeof stderr === "string";
    if (!hasStreams || !hasOnly(exit, ["exit_code", "stdout", "stderr", "note"])) return undefined;
    // With no output nothing is escaped, and the JSON shows that both streams are empty.
    if (!stdout && !stderr) return undefined;
    const errors = stderr && `[stderr]\n${withNewline(stderr)}`;
    return `${withNewline(stdout)}${errors}[exit ${exit_code}${note ? `; ${note}` : ""}]`;
  }

  /** @param {any} job */
  function jobToText({ output, ...others }) {
    if (typeof output !== "string" || !output.includes("\n")) return undefined;
    return withNewline(output) + toJson(others);
  }

  /** Writes matches as grep does. @param {any[]} matches */
  function matchesToText(matches) {
    const hasContext = matches.some((match) => match.before || match.after);
    const lines = [];
    let nextPlace;
    for (const { path, line, text, before = [], after = [] } of matches) {
      let number = line - before.length;
      if (hasContext && nextPlace && nextPlace !== `${path}:${number}`) lines.push("--");
      for (const context of before) lines.push(`${path}-${number++}-${context}`);
      lines.push(`${path}:${number++}:${text}`);
      for (const context of after) lines.push(`${path}-${number++}-${context}`);
      nextPlace = `${path}:${number}`;
    }
    if (lines.some((line) => line.includes(" bytes…]"))) {
      lines.push("[Long lines are cut; Read with that line as offset and limit 1 gives all of one.]");
    }
    return lines.join("\n");
  }

  /** @param {any} found @param {number} nextOffset */
  function foundToText(found, nextOffset) {
    const hasMatches = Array.isArray(found.matches) && found.matches.every(isMatch);
    if (!hasMatches || !hasOnly(found, ["matches", "truncated", "skipped"])) return undefined;
    const lines = matchesToText(found.matches) || "No matches.";
    if (!found.truncated) return lines;
    return `${lines}\n[There are more matches; the rest start at offset ${nextOffset}.]`;
  }

  /** Remembers how to print the `value` that `call` gave. @param {Call} call @param {any} value */
  function addPrinter({ tool, input }, value) {
    if (typeof value !== "object" || value === null) return;
    if (tool === "Execute" || tool === "Jobs") {
      printers.set(value, () => exitToText(value) ?? jobToText(value));
      hasPrinters = true;
    } else if (tool === "Grep" && Array.isArray(value.matches)) {
      const nextOffset = (JSON.parse(input)?.offset ?? 0) + value.matches.length;
      for (const match of value.matches) grepMatches.add(Object(match));
      printers.set(value, () => foundToText(value, nextOffset));
      hasPrinters = true;
    }
  }

  /** The text for a tool's value, or for some of Grep's matches. @param {any} value */
  function toolValueToText(value) {
    const matches = Array.isArray(value) ? value : [value];
    if (matches.length > 0 && matches.every(isMatch)) return matchesToText(matches);
    return printers.get(value)?.();
  }

  /** @param {unknown} container */
  function holdsToolValue(container) {
    let isFound = false;
    JSON.stringify(container, (key, value) => {
      if (typeof value === "object" && toolValueToText(value) !== undefined) {
        isFound = true;
        return undefined;
      }
      return jsonReplacer(key, value);
    });
    return isFound;
  }

  /**
   * The text for a tool's value, or for an array or object that holds one. Each member is printed
   * under its path, as in `[0].value:`.
   * @param {any} value @returns {string | undefined}
   */
  function toReadable(value, path = "") {
    if (!hasPrinters || typeof value !== "object" || value === null) return undefined;
    const own = toolValueToText(value);
    if (own !== undefined) return path ? `${path}:\n${own}` : own;
    if (!holdsToolValue(value)) return undefined;

    const container = /** @type {object} */ (jsonReplacer("", value));
    const members = Object.entries(container).map(([key, member]) => {
      const name = Array.isArray(container) ? `${path}[${key}]` : `${path}${path && "."}${key}`;
      const isMultiline = typeof member === "string" && member.includes("\n");
      if (isMultiline) return `${name}:\n${member.replace(/\n$/, "")}`;
      return toReadable(member, name) ?? `${name}: ${toJson(member)}`;
    });
    return members.join("\n");
  }

  let printed = 0;
  /** @param {unknown[]} values */
  function text(...values) {
    let line = "";
    let separator = "";
    for (const value of values) {
      const readable = toReadable(value)?.toWellFormed();
      if (readable === undefined) line += separator + toText(value);
      else line += (separator && "\n") + readable;
      separator = readable === undefined ? " " : "\n";
    }
    printed += line.length + 1;
    if (printed > MAX_PRINTED) throw new RangeError(`printed over ${MAX_PRINTED} characters`);
    host.print(line);
  }

  let images = 0;
  /** @param {{blob?: string} | undefined} value */
  function image(value) {
    const json = toJson(value);
    if (!value?.blob) throw new TypeError("image() takes what tools.Read gives for an image");
    if (++images > MAX_IMAGES) throw new RangeError(`a Script may show ${MAX_IMAGES} images`);
    host.image(json);
  }

  const stored = new Map(storedAtStart);
  /** @param {string} key */
  const sizeOf = (key, json = stored.get(key) ?? "null") =>
    json === "null" ? 0 : key.length + json.length;
  let storedSize = storedAtStart.reduce((sum, [key]) => sum + sizeOf(key), 0);

  /** @param {unknown} name @param {unknown} value */
  function store(name, value) {
    const key = toText(name);
    const json = toJson(value);
    const size = storedSize - sizeOf(key) + sizeOf(key, json);
    if (size > MAX_STORED) throw new RangeError(`the store holds ${MAX_STORED} characters in all`);
    if (json === (stored.get(key) ?? "null")) return;
    storedSize = size;
    stored.set(key, json);
    host.store(key, json);
  }

  /** @param {unknown} name */
  const load = (name) => JSON.parse(stored.get(toText(name)) ?? "null") ?? undefined;

  // Tool calls.

  /** @type {Map<number, Call>} Unsettled calls. Calls numbered above `lastSent` are queued. */
  const calls = new Map();
  /** @type {Map<Promise<unknown>, Call>} */
  const unawaited = new Map();
  let lastCall = 0;
  let lastSent = 0;
  let inFlight = 0;

  /**
   * `await` calls `then` on a subclass of Promise, which shows that the result is awaited.
   * @extends {Promise<unknown>}
   */
  class ToolPromise extends Promise {
    static get [Symbol.species]() {
      return Promise;
    }
    /** @param {any} [fulfilled] @param {any} [rejected] @returns {Promise<any>} */
    then(fulfilled, rejected) {
      unawaited.delete(this);
      return super.then(fulfilled, rejected);
    }
  }

  function sendCalls() {
    while (inFlight < concurrency && lastSent < lastCall) {
      const call = /** @type {Call} */ (calls.get(++lastSent));
      inFlight++;
      host.call(lastSent, call.tool, call.input);
    }
  }

  /** @param {string} tool @param {unknown} input */
  function callTool(tool, input) {
    const call = /** @type {Call} */ ({ tool, input: toJson(input ?? {}), site: new Error() });
    const promise = new ToolPromise((resolve, reject) => Object.assign(call, { resolve, reject }));
    calls.set(++lastCall, call);
    unawaited.set(promise, call);
    sendCalls();
    return promise;
  }

  /**
   * Makes a mistyped name an error that lists the right ones.
   * @param {object} members @param {string} kind
   */
  const withCheckedNames = (members, kind) =>
    new Proxy(members, {
      get(_, name) {
        if (typeof name === "symbol" || name in members || name === "then" || name === "toJSON") {
          return Reflect.get(members, name);
        }
        const known = Object.keys(members).join(", ") || "none";
        throw new ReferenceError(`this Script has no ${kind} named ${name}; it has: ${known}`);
      },
    });


  /** @param {string} tool */
  const toolFunction = (tool) => (/** @type {unknown} */ input) => callTool(tool, input);

  /**
   * The functions of a namespace may not be known yet, so the host rejects unknown names.
   * @param {string} prefix
   */
  const toolNamespace = (prefix) =>
    new Proxy({}, {
      get: (empty, name) =>
        typeof name === "symbol" || name in empty || name === "then" || name === "toJSON"
          ? Reflect.get(empty, name)
          : toolFunction(prefix + name.toWellFormed()),
    });

  const tools = toolNames.map((name) =>
    name.endsWith(".") ? [name.slice(0, -1), toolNamespace(name)] : [name, toolFunction(name)],
  );

  Object.assign(globalThis, {
    tools: withCheckedNames(Object.fromEntries(tools), "tool"),
    inputs: withCheckedNames(Object.fromEntries(blocks), "raw block"),
    console: { log: text, info: text, warn: text, error: text, debug: text, table: text, dir: text },
    text,
    image,
    store,
    load,
    setTimeout,
    clearTimeout: (/** @type {number} */ id) => void timers.delete(id),
    queueMicrotask: (/** @type {() => void} */ job) =>
      void Promise.resolve().then(() => void job()).catch(fail),
    sleep: (/** @type {number} */ ms) => new Promise((wake) => setTimeout(wake, ms)),
  });

  // Running the program.

  let returned = false;
  let timerCutoff = Infinity;
  /** @type {Problem | undefined} */
  let failure;
  /** @type {Map<unknown, unknown>} Rejected promises that nothing handles, and their reasons. */
  const unhandled = new Map();

  /** @param {unknown} thrown @returns {Problem} */
  function toProblem(thrown, prefix = "") {
    const stack = thrown instanceof Error ? String(thrown.stack).toWellFormed() : "";
    try {
      return [prefix + (thrown instanceof Error ? "" : "Thrown: ") + toText(thrown), stack];
    } catch {
      return [`${prefix}a value that cannot be printed was thrown`, stack];
    }
  }

  /** @param {unknown} thrown */
  const fail = (thrown) => void (failure ??= toProblem(thrown));

  return {
    /** @param {() => Promise<unknown>} body */
    run(body) {
      const finish = (/** @type {unknown} */ value) => {
        if (value !== undefined) text(value);
        returned = true;
        timerCutoff = now + LAST_TIMER_MS;
      };
      body().then(finish).catch(fail);
    },

    /** @param {number} number @param {boolean} ok @param {string} result @param {number} time */
    settle(number, ok, result, time) {
      const call = calls.get(number);
      if (!call) return;
      setClock(time);
      calls.delete(number);
      inFlight--;
      sendCalls();
      if (ok) {
        const value = JSON.parse(result);
        addPrinter(call, value);
        call.resolve(value);
      } else {
        call.reject(Object.assign(call.site, { message: `${call.tool}: ${result}` }));
      }
    },

    /** Fires the earliest due timer, and returns whether there was one. @param {number} time */
    tick(time) {
      setClock(time);

      let earliest;
      for (const [id, timer] of timers) {
        if (timer.due <= now && (!earliest || timer.due < earliest.timer.due)) {
          earliest = { id, timer };
        }
      }
      if (!earliest) return false;

      timers.delete(earliest.id);
      try {
        earliest.timer.fire();

      } catch (thrown) {
        fail(thrown);
      }
      return true;
    },

    /** @param {unknown} promise @param {unknown} reason @param {boolean} handled */
    rejection(promise, reason, handled) {
      if (handled) unhandled.delete(promise);
      else unhandled.set(promise, reason);
    },

    /**
     * The program's state after its promise jobs have all run.
     * @returns {[over: false, returned: boolean, wakeAt?: number]
     *   | [over: true, failure: Problem | undefined, warnings: Problem[]]}
     */
    status() {
      let wakeAt;
      for (const { due } of timers.values()) wakeAt = Math.min(wakeAt ?? due, due);
      if (!failure && (calls.size > 0 || (wakeAt !== undefined && wakeAt <= timerCutoff))) {
        return [false, returned, wakeAt];
      }

      for (const reason of unhandled.values()) {
        failure ??= toProblem(reason, "A promise that nothing awaited failed. ");
      }
      if (!returned) {
        failure ??= ["The Script awaits a promise that nothing is left to settle.", ""];
      }

      /** @type {Problem[]} */
      const warnings = [...unawaited.values()]
        .slice(0, MAX_WARNINGS)
        .map(({ tool, site }) => [`tools.${tool} was called but not awaited.`, String(site.stack)]);
      if (unawaited.size > MAX_WARNINGS) {
        warnings.push([`${unawaited.size - MAX_WARNINGS} more calls were not awaited.`, ""]);
      }
      if (!failure && timers.size > 0) {
        warnings.push([`${timers.size} of its timers had not fired; await any that matter.`, ""]);
      }
      return [true, failure, warnings];
    },
  };
});
