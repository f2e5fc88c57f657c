import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";

import { assertDone, collect, deferred, ofType, untilAborted } from "./support/updates.js";
import { model, openSession, sdk, World } from "./support/world.js";

/** Runs a Script with these tools, and returns the value of its body. */
async function evaluate(t, tools, body, options = { auto: "high" }) {
  const script = `const failure = (call) => call.then(() => "no error", (error) => error.message)
    text(JSON.stringify(await (async () => { ${body} })()))`;
  const { session } = await openSession(t, [{ script }, { text: "Over." }], { tools, ...options });
  const { output } = ofType(await collect(session.run("Go")), "tool_result").at(-1);
  assert.equal(output.is_error, false, output.text);
  return JSON.parse(output.text.split("\n")[0]);
}

test("a Script gets what a plain function returns", async (t) => {
  const values = ["text", "[1]", 0, false, [1, "two"], { deep: { list: [null] } }];
  const tools = { echo: async ({ value }) => value, nothing() {} };
  const calls = `${JSON.stringify(values)}.map((value) => tools.app.echo({ value }))`;
  const body = `return Promise.all([...${calls}, tools.app.nothing({})])`;
  assert.deepEqual(await evaluate(t, tools, body), [...values, ""]);
});

test("calls run side by side", async (t) => {
  const second = deferred();
  async function meet({ n }) {
    if (n === 2) second.resolve();
    await second.promise;
    return n;
  }
  const body = "return Promise.all([1, 2].map((n) => tools.app.meet({ n })))";
  assert.deepEqual(await evaluate(t, { meet }, body), [1, 2]);
});

test("a tool that throws, or gives what cannot be sent, fails only its call", async (t) => {
  const tools = {
    jam() {
      throw new Error("out of paper");
    },
    count: () => ({ big: 1n }),
    flood: () => "x".repeat(17 << 20),
    fine: () => "still here",
  };
  const body = `const failures = ["jam", "count", "flood"].map((name) => failure(tools.app[name]({})))
    return [...await Promise.all(failures), await tools.app.fine({})]`;
  const [jam, count, flood, fine] = await evaluate(t, tools, body);
  assert.match(jam, /out of paper/);
  assert.match(count, /BigInt/);
  assert.match(flood, /16 MiB/);
  assert.equal(fine, "still here");
});

test("a library's schema is shown to the model, and guards the function", async (t) => {
  const inputs = [];
  const stock = sdk.tool({
    description: "Counts a part on the shelves.",
    input: z.object({ part: z.string(), site: z.string().default("main") }),
    output: z.object({ on_hand: z.number() }),
    run: (input) => {
      inputs.push(input);
      return { on_hand: 4 };
    },
  });
  const body = `return [await tools.ToolSearch({ query: "shelves" }),
    await failure(tools.app.stock({ part: 5 })), await tools.app.stock({ part: "nut" })]`;
  const [declared, misfit, value] = await evaluate(t, { stock }, body);
  assert.match(declared, /Counts a part on the shelves[^]*part: ?string.*on_hand: ?number/);
  assert.match(misfit, /does not fit its schema: part: /);
  assert.deepEqual(value, { on_hand: 4 });
  assert.deepEqual(inputs, [{ part: "nut", site: "main" }]);
});

test("only a tool that is marked as read-only runs at the lowest level", async (t) => {
  const called = [];
  const tools = {
    look: sdk.tool({ readOnly: true, run: () => called.push("look") }),
    launch: () => called.push("launch"),
  };
  const body = "await tools.app.look({}); return failure(tools.app.launch({}))";
  assert.match(await evaluate(t, tools, body, {}), /high/);
  assert.deepEqual(called, ["look"]);
});

test("an interrupt aborts a tool's signal", async (t) => {
  const toolStarted = deferred();
  const hold = (_, { signal }) => {
    toolStarted.resolve(signal);
    return untilAborted(signal);
  };
  const turns = [{ script: "await tools.app.hold({})" }];
  const { session } = await openSession(t, turns, { tools: { hold }, auto: "high" });
  const run = session.run("Hold on");
  const signal = await toolStarted.promise;
  assert.equal(signal.aborted, false);
  await session.interrupt();
  await untilAborted(signal);
  assert.equal((await run).outcome.reason, "interrupted");
});

test("sessions that give one name to different functions each get their own", async (t) => {
  const turns = [{ script: "await tools.app.mark({})" }, { text: "Marked." }];
  const troupe = await new World(t, turns).start();
  const marks = [];
  const [a, b] = ["a", "b"].map((name) => () => marks.push(name));
  for (const mark of [a, b, a]) {
    const session = await troupe.open({ model, auto: "high", tools: { mark } });
    assertDone(await session.run("Mark"), "Marked.");
    await session.close();
  }
  assert.deepEqual(marks, ["a", "b", "a"]);
});

test("a tool that is defined wrongly is named", async (t) => {
  const troupe = await new World(t).start();
  const assertRefused = (options, message) =>
    assert.rejects(troupe.open({ model, ...options }), { kind: "invalid_params", message });
  const run = () => "";
  await assertRefused({ tools: { lazy: { description: "No run." } } }, /`lazy` must be a function/);
  await assertRefused({ tools: { "two words": run } }, /`two words` needs a name of/);
  await assertRefused(
    { tools: { bare: { input: z.string(), run } } },
    /`bare` must take an object/,
  );
  await assertRefused({ tools: { run }, servers: { app: { command: "true" } } }, /served as `app`/);
});
