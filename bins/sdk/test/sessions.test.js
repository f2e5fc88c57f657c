import assert from "node:assert/strict";
import { test } from "node:test";

import { assertDone, collect, ofType, range, readUntil, seqs } from "./support/updates.js";
import { endlessTurn, model, openSession, World } from "./support/world.js";

const create = (name) => ({
  script: `await tools.Create({ file_path: "${name}", content: "hi\\n" })`,
});

test("a run gives each of its own records once, to readers early and late", async (t) => {
  const turns = [{ text: "One." }, create("a.txt"), { text: "Two." }, { text: "Three." }];
  const { world, session } = await openSession(t, turns, { auto: "low" });
  const before = await session.run("First");
  const run = session.run("Second", { diffs: true });
  const [early, alongside] = await Promise.all([collect(run), collect(run)]);
  const result = await run;
  await session.run("Third");

  for (const updates of [early, alongside, await collect(run)]) {
    assert.deepEqual(seqs(updates), range(before.seq + 1, result.seq));
    assert.match(ofType(updates, "diff")[0].diff, /^\+hi$/m);
  }
  assert.equal(early.at(-1).type, "run_ended");
  assert.deepEqual(result.files_changed, [`${world.cwd}/a.txt`]);
});

test("with `view`, records say how they change calls, whatever the cursor", async (t) => {
  const turns = [create("a.txt"), { text: "Made." }];
  const { session } = await openSession(t, turns, { auto: "low" });
  const changesOf = (updates) => updates.flatMap((update) => update.changes ?? []);

  const updates = await collect(session.run("Make it", { view: true }));
  const ended = ofType(changesOf(updates), "call_ended");
  const summaries = ended.map(({ call }) => `${call.tool} ${call.status}`);
  assert.deepEqual(summaries, ["Create succeeded", "Script succeeded"]);

  const after = ofType(updates, "tool_call").at(-1).seq;
  const laterUpdates = await collect(session.attach({ after, view: true }));
  assert.deepEqual(ofType(changesOf(laterUpdates), "call_ended"), ended);
  assert.deepEqual(changesOf(await collect(session.attach({ after: 0 }))), []);
});

test("leaving a loop frees its subscription, and the run goes on", async (t) => {
  const turns = [create("a.txt"), { text: "Made." }];
  const { troupe, session } = await openSession(t, turns, { approvals: true });
  const release = () => troupe.request("session.release", { session_id: session.id });
  const run = session.run("Make it");
  await session.approve((await readUntil(run, "approval_asked")).seq, "allow");
  assertDone(await run, "Made.");

  for await (const update of session.updates({ cursor: "start" })) {
    assert.equal(update.seq, 1);
    assert.equal(await release(), null, "a session that is followed stays");
    break;
  }
  assert.notEqual(await release(), null);
});

test("a run that is only awaited leaves no subscription", async (t) => {
  const { troupe, session } = await openSession(t, [{ text: "Hi." }]);
  assertDone(await session.run("Hello"), "Hi.");
  assert.notEqual(await troupe.request("session.release", { session_id: session.id }), null);
});

test("an interrupt stops a run, and finish goes on with it", async (t) => {
  const turns = [{ script: "await sleep(3_600_000)" }, { text: "Awake." }];
  const { session } = await openSession(t, turns);
  const run = session.run("Sleep");
  for await (const update of run) if (update.type === "script_started") await session.interrupt();
  assert.equal((await run).outcome.reason, "interrupted");
  assertDone(await session.finish(), "Awake.");
});

test("an interrupt straight after the prompt is not lost", async (t) => {
  const { session } = await openSession(t, [endlessTurn]);
  const [result] = await Promise.all([session.run("Wait"), session.interrupt()]);
  assert.equal(result.outcome.reason, "interrupted");
});

test("a signal interrupts a run, which rejects once the session is free", async (t) => {
  const turns = [{ script: "await sleep(3_600_000)" }, { text: "Free." }];
  const { session } = await openSession(t, turns);
  const controller = new AbortController();
  const { signal } = controller;
  const run = session.run("Sleep", { signal });
  await readUntil(run, "script_started");
  controller.abort(new Error("enough"));
  await assert.rejects(run, /enough/);
  await assert.rejects(collect(run), /enough/);

  await assert.rejects(session.run("Never sent", { signal }), /enough/);
  assertDone(await session.run("Go on"), "Free.");
  const prompts = ofType(await collect(session.attach({ after: 0 })), "prompt");
  assert.deepEqual(
    prompts.map((prompt) => prompt.text),
    ["Sleep", "Go on"],
  );
});

test("a signal ends a stream or an attachment, and leaves the run alone", async (t) => {
  const { session } = await openSession(t, [endlessTurn]);
  await readUntil(session.run("Wait"), "request");
  const controller = new AbortController();
  const { signal } = controller;
  const waits = [collect(session.updates({ signal })), session.attach({ signal })];
  const failures = waits.map((wait) => assert.rejects(wait, { name: "AbortError" }));
  await session.status();
  controller.abort();
  await Promise.all(failures);
  await assert.rejects(session.run("Me too"), { kind: "busy" });
});

test("one signal stops any number of runs, without a warning of a leak", async (t) => {
  const troupe = await new World(t, [endlessTurn]).start();
  const warn = t.mock.method(process, "emitWarning");
  const controller = new AbortController();
  const sessions = await Promise.all(range(1, 12).map(() => troupe.open({ model })));
  const runs = sessions.map((session) => session.run("Wait", { signal: controller.signal }));
  controller.abort();
  await Promise.all(runs.map((run) => assert.rejects(run, { name: "AbortError" })));
  assert.equal((await troupe.request("daemon.status", {})).running, 0);
  assert.equal(warn.mock.callCount(), 0);
});

test("steering reaches the model, and needs a run", async (t) => {
  const turns = [create("a.txt"), { expect: "in French", text: "Voilà." }];
  const { session } = await openSession(t, turns, { approvals: true });
  await assert.rejects(session.steer("Early"), { kind: "not_running" });
  const run = session.run("Make it");
  const asked = await readUntil(run, "approval_asked");
  await session.steer("Answer in French");
  await session.approve(asked.seq, "allow");
  assertDone(await run, "Voilà.");
});

test("a prompt with a key is taken once", async (t) => {
  const { session } = await openSession(t, [{ text: "Once." }, { text: "Twice." }]);
  assertDone(await session.run("Go", { key: "k" }), "Once.");
  const repeat = session.run("Go", { key: "k" });
  assert.deepEqual(await collect(repeat), []);
  assertDone(await repeat, "Once.");
});

test("closing a session interrupts its run and ends its streams, and it can be resumed", async (t) => {
  const turns = [{ script: "await sleep(3_600_000)" }, { text: "Back." }];
  const { troupe, session } = await openSession(t, turns, { onApproval: () => "deny" });
  const stream = collect(session.updates());
  const run = session.run("Sleep");
  await readUntil(run, "script_started");

  assert.deepEqual(await session.close(), { kept: null, files_changed: [], refused: [] });
  assert.equal(ofType(await stream, "prompt").length, 1);
  await assert.rejects(run, { kind: "gone" });
  await assert.rejects(session.run("More"), { kind: "gone", message: /has been closed/ });
  assertDone(await (await troupe.open({ resume: session.id })).run("More"), "Back.");
});

test("a fork is independent, with its own level and model", async (t) => {
  const { world, session } = await openSession(t, [{ text: "One." }, { text: "Two." }]);
  world.write("other.toml", 'turn = [{ text = "One." }, { text = "Deux." }]');
  await session.run("First");
  const fork = await session.fork();
  await fork.setModel("scripted/other.toml");
  assert.equal(await fork.setAuto("low"), "low");
  assertDone(await fork.run("Second"), "Deux.");
  assertDone(await session.run("Second"), "Two.");
  assert.equal((await session.status()).auto, "read-only");
});

test("after a lost connection, attach misses nothing and repeats nothing", async (t) => {
  const turns = [{ text: "One." }, create("a.txt"), create("b.txt"), { text: "Made both." }];
  const world = new World(t, turns);
  const endpoint = await world.startDaemon();
  const lost = await world.connect(endpoint);
  const session = await lost.open({ model, approvals: true });
  const before = await session.run("First");
  const seen = [];
  await assert.rejects(
    async () => {
      for await (const update of session.run("Make both")) {
        seen.push(update);
        if (update.type === "approval_asked") await lost.close();
      }
    },
    { kind: "disconnected" },
  );

  // The first approval was asked before the cursor, and must still reach the handler.
  const troupe = await world.connect();
  const rejoined = await troupe.open({ resume: session.id, onApproval: () => "allow" });
  assert.equal(rejoined.opened.is_running, true);
  const run = rejoined.attach({ after: seqs(seen).at(-1) });
  seen.push(...(await collect(run)));
  const result = await run;
  assertDone(result, "Made both.");
  assert.deepEqual(seqs(seen), range(before.seq + 1, result.seq));
  assert.deepEqual([world.read("a.txt"), world.read("b.txt")], ["hi\n", "hi\n"]);
});

test("a session that has not run can be joined, and attach to it ends at once", async (t) => {
  const { troupe, session } = await openSession(t, []);
  const run = (await troupe.open({ resume: session.id })).attach();
  assert.deepEqual(await collect(run), []);
  assert.equal(await run, null);
});

test("what cannot begin is an error with its cause, and what goes wrong is an outcome", async (t) => {
  const { troupe, session } = await openSession(t, [{ expect: "unsaid", text: "No." }]);
  await assert.rejects(troupe.open({ modle: model }), { kind: "invalid_params", message: /modle/ });
  await assert.rejects(troupe.open({ resume: "nosuch" }), { kind: "not_found" });
  await assert.rejects(troupe.open({ model: "anthropic/claude-opus-5-6" }), {
    data: { kind: "no_key", provider: "anthropic", variable: "ANTHROPIC_API_KEY" },
  });
  await assert.rejects(collect(session.run(" ")), { kind: "refused" });
  assert.equal((await session.run("Hello")).outcome.status, "failed");
});
