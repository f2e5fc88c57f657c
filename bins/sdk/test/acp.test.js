import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Editor } from "./support/editor.js";
import { World } from "./support/world.js";

const create = (name) => ({
  script: `await tools.Create({ file_path: "${name}", content: "hi\\n" })`,
});
const edit = { script: 'await tools.Edit({ file_path: "a.txt", old_str: "two", new_str: "2" })' };
const done = { text: "Over." };
const low = { flags: ["--auto", "low"] };

/** Starts an editor with a new session, whose model answers with `turns`. */
async function open(t, turns, options) {
  const world = new World(t, turns);
  const editor = await Editor.start(world, options);
  return { world, editor, ...(await editor.newSession()) };
}

const diffsOf = (...calls) =>
  calls.flatMap(({ content }) => content ?? []).filter(({ type }) => type === "diff");

test("initialize names the version and the capabilities", async (t) => {
  const { about } = await Editor.start(new World(t));
  const { loadSession, promptCapabilities, mcpCapabilities } = about.agentCapabilities;
  assert.equal(about.protocolVersion, 1);
  assert.deepEqual([loadSession, mcpCapabilities.http], [true, true]);
  assert.deepEqual([promptCapabilities.image, promptCapabilities.embeddedContext], [true, true]);
});

test("prompts stream their answers once, and take embedded context", async (t) => {
  const turns = [{ text: "Hello to you." }, { expect: "unsaved words", text: "I read them." }];
  const { editor, sessionId } = await open(t, turns);
  assert.equal(await editor.prompt(sessionId, "Hello"), "end_turn");
  assert.deepEqual(editor.transcript(), ["agent: Hello to you."]);
  const resource = { uri: "file:///draft.md", text: "unsaved words" };
  assert.equal(await editor.prompt(sessionId, "Read", { type: "resource", resource }), "end_turn");
  assert.match(editor.transcript().at(-1), /I read them\.$/);
});

test("an image reaches the session, and what is no image is refused", async (t) => {
  const pixel =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
  const { world, editor, sessionId } = await open(t, [done]);
  const show = (data) =>
    editor.prompt(sessionId, "Look", { type: "image", mimeType: "image/png", data });
  await assert.rejects(show(btoa("not a picture")), /image/i);
  assert.equal(await show(pixel), "end_turn");
  const journal = readFileSync(join(world.home, "sessions", sessionId, "journal.jsonl"), "utf8");
  assert.match(journal, /"media_type":"image\/png"/);
});

test("file changes are tool calls with diffs, and a failure is marked", async (t) => {
  const missing = { script: 'await tools.Read({ file_path: "absent" }).catch(() => {})' };
  const { world, editor, sessionId } = await open(t, [edit, create("b.txt"), missing, done], low);
  world.write("a.txt", "one\ntwo\n");
  assert.equal(await editor.prompt(sessionId, "Change them"), "end_turn");

  const edits = editor.calls().filter(({ kind }) => kind === "edit");
  assert.deepEqual(
    edits.map(({ status }) => status),
    ["completed", "completed"],
  );
  assert.deepEqual(
    diffsOf(...edits).map(({ path, oldText, newText }) => [path, oldText ?? null, newText]),
    [
      [join(world.cwd, "a.txt"), "one\ntwo\n", "one\n2\n"],
      [join(world.cwd, "b.txt"), null, "hi\n"],
    ],
  );
  const others = editor.calls().filter(({ status }) => status !== "completed");
  assert.deepEqual(
    others.map(({ kind, status }) => [kind, status]),
    [["read", "failed"]],
  );
});

test("a background command is in progress until its job ends", async (t) => {
  const command = "until [ -e go ]; do sleep 0.05; done; echo finished";
  const start = { script: `await tools.Execute(${JSON.stringify({ command, background: true })})` };
  const turns = [start, { text: "Waiting." }, done];
  const { world, editor, sessionId } = await open(t, turns, { flags: ["--auto", "high"] });
  const commandCall = () => editor.calls().find(({ kind }) => kind === "execute");

  const turn = editor.prompt(sessionId, "Start it");
  await editor.until("agent_message_chunk");
  const statusAsJob = commandCall().status;
  world.write("go", "");
  assert.equal(await turn, "end_turn");

  assert.deepEqual([statusAsJob, commandCall().status], ["in_progress", "completed"]);
  assert.match(commandCall().content[0].content.text, /finished/);
});

test("a server that ends with the run has not failed", async (t) => {
  const start = { script: "await tools.Execute({command: 'sleep 600', background: true, wake: false})" };
  const { editor, sessionId } = await open(t, [start, done], { flags: ["--auto", "high"] });

  assert.equal(await editor.prompt(sessionId, "Start it"), "end_turn");

  assert.equal(editor.calls().find(({ kind }) => kind === "execute").status, "completed");
});

test("a command that exits with an error code has failed", async (t) => {
  const turns = [{ script: 'await tools.Execute({ command: "exit 3" })' }, done];
  const { editor, sessionId } = await open(t, turns, { flags: ["--auto", "high"] });
  await editor.prompt(sessionId, "Run it");
  assert.equal(editor.calls().find(({ kind }) => kind === "execute").status, "failed");
});

test("to-dos are a plan", async (t) => {
  const todos = (...statuses) =>
    statuses.map((status, index) => ({ content: `Step ${index}`, status }));
  const plans = [todos("in_progress", "pending"), todos("completed", "completed")];
  const turns = plans.map((todos) => ({
    script: `await tools.TodoWrite(${JSON.stringify({ todos })})`,
  }));
  const { editor, sessionId } = await open(t, [...turns, done], low);
  await editor.prompt(sessionId, "Plan it");
  const steps = ({ entries }) => entries.map(({ content, status }) => ({ content, status }));
  assert.deepEqual(editor.ofKind("plan").map(steps), plans);
});

for (const [kind, asks, content] of [
  ["allow_once", 2, "hi\n"],
  ["allow_always", 1, "hi\n"],
  ["reject_once", 2, null],
]) {
  test(`a permission is answered with ${kind}`, async (t) => {
    const turns = [create("a.txt"), create("b.txt"), done];
    const { world, editor, sessionId } = await open(t, turns, { decide: () => kind });
    assert.equal(await editor.prompt(sessionId, "Make them"), "end_turn");
    assert.deepEqual([world.read("a.txt"), world.read("b.txt")], [content, content]);

    assert.equal(editor.permissions.length, asks);
    const [{ options, toolCall }] = editor.permissions;
    assert.deepEqual(options.map((option) => option.kind).sort(), [
      "allow_always",
      "allow_once",
      "reject_once",
    ]);
    const call = editor.calls().find(({ toolCallId }) => toolCallId === toolCall.toolCallId);
    assert.deepEqual([call.kind, call.status], ["edit", content ? "completed" : "failed"]);
  });
}

test("a mode is a level of autonomy", async (t) => {
  const { world, editor, sessionId, modes } = await open(t, [create("a.txt"), done]);
  assert.equal(modes.currentModeId, "read-only");
  assert.deepEqual(
    modes.availableModes.map(({ id }) => id),
    ["read-only", "low", "medium", "high"],
  );
  const setMode = (modeId) => editor.agent.request("session/set_mode", { sessionId, modeId });
  await assert.rejects(setMode("total"), { code: -32602 });
  await setMode("low");
  await editor.prompt(sessionId, "Make it");
  assert.deepEqual([editor.permissions, world.read("a.txt")], [[], "hi\n"]);
});

test("cancel ends a turn, and the session goes on", async (t) => {
  const { editor, sessionId } = await open(t, [{ script: "await sleep(3_600_000)" }, done]);
  const turn = editor.prompt(sessionId, "Sleep");
  await editor.until("tool_call");
  await editor.agent.notify("session/cancel", { sessionId });
  assert.equal(await turn, "cancelled");
  assert.deepEqual(
    editor.calls().map(({ status }) => status),
    ["failed"],
  );
  assert.equal(await editor.prompt(sessionId, "Go on"), "end_turn");
});

test("cancel while a permission is open runs nothing", async (t) => {
  const decide = ({ sessionId }) => editor.agent.notify("session/cancel", { sessionId });
  const { world, editor, sessionId } = await open(t, [create("a.txt"), done], { decide });
  assert.equal(await editor.prompt(sessionId, "Make it"), "cancelled");
  assert.equal(world.read("a.txt"), null);
});

test("another process lists a session, replays it and goes on with it", async (t) => {
  const turns = [edit, { text: "Changed." }, { expect: "And now?", text: "Still here." }];
  const { world, editor: earlier, sessionId } = await open(t, turns, low);
  world.write("a.txt", "two\n");
  await earlier.prompt(sessionId, "Change it");
  await earlier.quit();

  const { cwd } = world;
  const editor = await Editor.start(world);
  const { sessions } = await editor.agent.request("session/list", { cwd });
  assert.deepEqual(
    sessions.map((session) => [session.sessionId, session.cwd, session.title]),
    [[sessionId, cwd, "Change it"]],
  );
  await editor.agent.request("session/load", { sessionId, cwd, mcpServers: [] });
  assert.deepEqual(editor.transcript(), ["user: Change it", "agent: Changed."]);
  assert.deepEqual(
    diffsOf(...editor.calls()).map(({ newText }) => newText),
    ["2\n"],
  );
  assert.equal(await editor.prompt(sessionId, "And now?"), "end_turn");
  assert.match(editor.transcript().at(-1), /Still here\.$/);
});

test("the editor's MCP servers reach the agent", async (t) => {
  const turns = [
    { script: "text(await tools.house.motto({}))" },
    { expect: "Break a leg", ...done },
  ];
  const editor = await Editor.start(new World(t, turns));
  const { sessionId } = await editor.newSession([
    {
      name: "house",
      command: process.execPath,
      args: [join(import.meta.dirname, "support/mcp-server.js")],
      env: [{ name: "MOTTO", value: "Break a leg" }],
    },
  ]);
  assert.equal(await editor.prompt(sessionId, "Motto?"), "end_turn");
  assert.deepEqual(editor.transcript(), ["agent: Over."]);
});

test("a failed run and an unknown session are errors that name the cause", async (t) => {
  const { world, editor, sessionId } = await open(t, [{ expect: "unsaid", text: "No." }]);
  await assert.rejects(editor.prompt(sessionId, "Hello"), /unsaid/);
  const absent = { sessionId: "nosuch", cwd: world.cwd, mcpServers: [] };
  await assert.rejects(editor.agent.request("session/load", absent), /nosuch/);
});

for (const method of ["session/load", "session/resume"]) {
  test(`in the daemon a run outlives its editor, and ${method} asks permission again`, async (t) => {
    const world = new World(t, [create("a.txt"), done]);
    await world.startDaemon();
    let onQuit;
    const quit = new Promise((resolve) => (onQuit = resolve));
    const decide = () => new Promise(() => onQuit(first.quit()));
    const first = await Editor.start(world, { flags: ["--daemon"], decide });
    const { sessionId } = await first.newSession();
    await Promise.allSettled([first.prompt(sessionId, "Make it"), quit]);

    const second = await Editor.start(world, { flags: ["--daemon"], decide: () => "allow_once" });
    await second.agent.request(method, { sessionId, cwd: world.cwd, mcpServers: [] });
    await second.until("agent_message_chunk");
    assert.equal(world.read("a.txt"), "hi\n");
    assert.equal(second.permissions.length, 1);
    assert.equal(second.calls().at(-1).status, "completed");
  });
}
