import assert from "node:assert/strict";
import { test } from "node:test";

import { assertDone, deferred, readUntil, untilAborted } from "./support/updates.js";
import { openSession } from "./support/world.js";

const create = (name) => `tools.Create({ file_path: "${name}", content: "hi" })`;
const createOne = [{ script: `await ${create("a.txt")}` }, { text: "Over." }];

test("an approval can be answered from the stream, once", async (t) => {
  const { world, session } = await openSession(t, createOne, { approvals: true });
  const run = session.run("Make it");
  const asked = await readUntil(run, "approval_asked");
  assert.deepEqual([asked.tool, asked.needs, world.read("a.txt")], ["Create", "low", null]);
  await session.approve(asked.seq, "allow");
  assertDone(await run, "Over.");
  assert.equal(world.read("a.txt"), "hi");
  await assert.rejects(session.approve(asked.seq, "deny"), { kind: "not_found" });
});

test("a handler decides each call", async (t) => {
  const script = `await Promise.allSettled([${create("yes.txt")}, ${create("no.txt")}])`;
  const onApproval = async ({ input }) => (input.file_path === "yes.txt" ? "allow" : "deny");
  const { world, session } = await openSession(t, [{ script }, { text: "Over." }], { onApproval });
  assertDone(await session.run("Make them"), "Over.");
  assert.deepEqual([world.read("yes.txt"), world.read("no.txt")], ["hi", null]);
});

test("a handler that throws or answers nonsense allows nothing, and fails the run", async (t) => {
  const handlers = [
    [() => Promise.reject(new Error("no dialog")), /no dialog/],
    [() => "yes", { kind: "invalid_params", message: /yes/ }],
  ];
  for (const [onApproval, expected] of handlers) {
    const { world, session } = await openSession(t, createOne, { onApproval });
    await assert.rejects(session.run("Make it"), expected);
    assert.equal(world.read("a.txt"), null);
  }
});

test("a handler is told when its answer is no longer wanted", async (t) => {
  const asked = deferred();
  const onApproval = async (_, { signal }) => {
    asked.resolve(signal);
    await untilAborted(signal);
    throw signal.reason;
  };
  const { session } = await openSession(t, createOne, { onApproval });
  const run = session.run("Make it");
  const [{ seq }, signal] = await Promise.all([readUntil(run, "approval_asked"), asked.promise]);
  assert.equal(signal.aborted, false);
  await session.approve(seq, "allow");
  await untilAborted(signal);
  assertDone(await run, "Over.");
});

test("a handler still works after a rewind", async (t) => {
  const options = { onApproval: () => "allow" };
  const turns = [...createOne, ...createOne];
  const { world, troupe, session } = await openSession(t, turns, options);
  await session.run("Make it");
  const rewinding = troupe.request("session.rewind", { session_id: session.id, restore: "files" });
  assertDone(await session.run("Make it again"), "Over.");
  assert.equal((await rewinding).restored.length, 1);
  assert.equal(world.read("a.txt"), "hi");
});

test("a handler answers the model's question", async (t) => {
  const turns = [
    { script: "text(await tools.AskUser({ question: 'Colour?', options: ['red', 'teal'] }))" },
    { expect: "Colour? teal", text: "Teal it is." },
  ];
  const onQuestion = ({ text, options }) => `${text} ${options[1]}`;
  const { session } = await openSession(t, turns, { auto: "low", onQuestion });
  assertDone(await session.run("Paint it"), "Teal it is.");
});
