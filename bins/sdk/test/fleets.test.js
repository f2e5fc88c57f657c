import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";

import { collect, deferred, ofType, readUntil, untilAborted } from "./support/updates.js";
import { model, sdk, World } from "./support/world.js";

const statuses = ({ tasks }) => tasks.map(({ task, status }) => `${task} ${status}`);

test("a fleet runs tasks in dependency order, with custom tools and schemas", async (t) => {
  const count = [
    { script: "text(await tools.app.stock({}))" },
    { expect: "42", text: '{"n": 42}' },
  ];
  const world = new World(t, {
    session: [
      { prompt: "Sum up", turn: [{ expect: '"n":42', text: "All counted." }] },
      { prompt: "Count", turn: count },
    ],
  });
  const troupe = await world.start();
  let calls = 0;
  const stock = sdk.tool({
    readOnly: true,
    run: () => {
      calls++;
      return 42;
    },
  });
  const schema = z.object({ n: z.number() });
  const counts = ["a", "b", "c"].map((id) => ({ id: `count-${id}`, prompt: "Count", schema }));
  const tasks = [...counts, { id: "sum", prompt: "Sum up", needs: ["count-*"] }];
  const fleet = await troupe.startFleet({ id: "audit", model, tasks, tools: { stock } });

  const ended = ofType(await collect(fleet), "ended").map((update) => update.value.task);
  assert.deepEqual([ended.length, ended.at(-1)], [4, "sum"]);
  const result = await fleet.wait();
  assert.deepEqual([fleet.id, result.outcome, calls], ["audit", { status: "done" }, 3]);
  assert.deepEqual(result.tasks[0].structured, { n: 42 });
  assert.equal(result.tasks[3].answer, "All counted.");
  await fleet[Symbol.asyncDispose]();
  assert.deepEqual(statuses(await fleet.status()), statuses(result));
});

test("disposing of a fleet cancels it, and a resume runs only what is left", async (t) => {
  const world = new World(t, {
    session: [
      { prompt: "Quick", turn: [{ text: "Quick." }] },
      { prompt: "Slow", turn: [{ script: "await tools.app.hold({})" }, { text: "Slow." }] },
    ],
  });
  const tasks = '{ id = "quick", prompt = "Quick" }, { id = "slow", prompt = "Slow" }';
  world.write("fleet.toml", `task = [${tasks}]`);
  const troupe = await world.start();
  const toolStarted = deferred();
  const tools = {
    hold: (_, { signal }) => {
      toolStarted.resolve();
      return untilAborted(signal);
    },
  };
  const fleet = await troupe.startFleet({ file: "fleet.toml", model, auto: "high", tools });
  await Promise.all([readUntil(fleet, "ended"), toolStarted.promise]);
  await fleet[Symbol.asyncDispose]();
  assert.deepEqual(statuses(await fleet.status()), ["quick done", "slow unfinished"]);

  const resumed = await troupe.resumeFleet(fleet.id, { tools });
  const reports = (await collect(resumed)).filter(({ value }) => value.status);
  const seen = reports.map(({ type, value }) => `${value.task} ${type}`);
  assert.deepEqual(seen, ["quick earlier", "slow ended"]);
  assert.deepEqual(statuses(await resumed.wait()), ["quick done", "slow done"]);
});

test("the branches of a fleet's tasks can be merged", async (t) => {
  const make = (id) => ({
    prompt: `Make ${id}`,
    turn: [
      { script: `await tools.Create({ file_path: "${id}", content: "" })` },
      { text: "Made." },
    ],
  });
  const world = new World(t, { session: [make("left"), make("right")] });
  await world.git("init");
  await world.git("config", "user.name", "Test");
  await world.git("config", "user.email", "test@example.com");
  await world.git("commit", "--allow-empty", "--message", "Begin");
  const tasks = ["left", "right"].map((id) => ({ id, prompt: `Make ${id}`, worktree: true }));
  const fleet = await (await world.start()).startFleet({ model, auto: "low", tasks });
  assert.deepEqual(statuses(await fleet.wait()), ["left done", "right done"]);
  const [{ branch }] = await fleet.merge();
  assert.equal(await world.git("ls-tree", "--name-only", branch), "left\nright\n");
});

test("a faulty plan is refused with its cause", async (t) => {
  const troupe = await new World(t).start();
  const tasks = [{ id: "a", prompt: "Go", needs: ["absent"] }];
  await assert.rejects(troupe.startFleet({ model, tasks }), { kind: "refused", message: /absent/ });
  await assert.rejects(troupe.resumeFleet("nosuch"), { kind: "not_found" });
});
