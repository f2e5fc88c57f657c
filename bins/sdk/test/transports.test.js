import assert from "node:assert/strict";
import { once } from "node:events";
import { chmodSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, test } from "node:test";

import {
  assertDone,
  collect,
  deferred,
  ofType,
  readUntil,
  untilAborted,
} from "./support/updates.js";
import {
  bin,
  consumer,
  endlessTurn,
  execute,
  model,
  sdk,
  transports,
  World,
} from "./support/world.js";

for (const transport of transports) {
  describe(`over ${transport}`, () => {
    test("a session streams, calls a custom tool and takes a second turn", async (t) => {
      const world = new World(t, [
        { script: "text(await tools.app.greet({ name: 'Zoë 🎭' }))" },
        { expect: "Hello, Zoë 🎭", text: "Greeted." },
        { expect: "Again", text: "Twice." },
      ]);
      const troupe = await world.client(transport);
      assert.equal(troupe.about.cwd, world.cwd);
      const tools = { greet: ({ name }) => `Hello, ${name}` };
      const session = await troupe.open({ model, tools, auto: "high" });

      const run = session.run("Greet her");
      const deltas = ofType(await collect(run), "text_delta");
      assert.equal(deltas.map((delta) => delta.text).join(""), "Greeted.");
      assertDone(await run, "Greeted.");
      assertDone(await session.run("Again"), "Twice.");
    });

    test("messages of any size arrive whole, and one past the limit is refused alone", async (t) => {
      const troupe = await new World(t).client(transport);
      const echo = (text) => troupe.request("text.mask", { text });
      const texts = [0, 20, 1000, 200_000].map((times) => "é\u2028🎭\n".repeat(times));
      assert.deepEqual(await Promise.all(texts.map(echo)), texts);
      await assert.rejects(echo("é".repeat(8 << 20)), { kind: "too_large", message: /16 MiB/ });
      assert.equal(await echo(`${"🎭".slice(0, 1)} \\ud83c`), "\ufffd \\ud83c");
    });

    test("when Troupe dies mid-run, every wait fails and tools are aborted", async (t) => {
      const world = new World(t, [{ script: "await tools.app.hold({})" }]);
      const troupe = await world.client(transport);
      const toolStarted = deferred();
      const hold = (_, { signal }) => {
        toolStarted.resolve(signal);
        return untilAborted(signal);
      };
      const session = await troupe.open({ model, tools: { hold }, auto: "high" });
      const run = session.run("Hold on");
      const waits = [run, collect(run), collect(session.updates())];
      const failures = waits.map((wait) => assert.rejects(wait, { kind: "disconnected" }));
      const signal = await toolStarted.promise;

      process.kill((await troupe.request("daemon.status", {})).pid, "SIGKILL");
      await Promise.all([...failures, untilAborted(signal)]);
      assert.match((await troupe.closed).message, transport === "stdio" ? /SIGKILL/ : /was lost/);
      await assert.rejects(session.status(), { kind: "disconnected" });
      assert.equal(await session.close(), null);
    });
  });
}

test("closing a Troupe that was started ends its process, with a run that nobody awaits", async (t) => {
  const troupe = await new World(t, [endlessTurn]).start();
  const { pid } = await troupe.request("daemon.status", {});
  await readUntil((await troupe.open({ model })).run("Wait"), "request");
  await troupe.close();
  assert.throws(() => process.kill(pid, 0), { code: "ESRCH" });
  await assert.rejects(troupe.open(), { kind: "disconnected", message: /has been closed/ });
});

test("a Troupe that was started ends when its program is killed", async (t) => {
  const { cwd, env } = new World(t, [endlessTurn]);
  // Troupe inherits the named pipe, so reading it ends only once Troupe has.
  const wrapper = `#!/bin/sh\nexec 3>"${cwd}/alive"\nexec "${bin}" "$@"\n`;
  writeFileSync(join(cwd, "wrapper"), wrapper, { mode: 0o755 });
  await execute("mkfifo", ["alive"], { cwd });
  const program = `import { start } from "${join(consumer, "entry.js")}";
    const session = await (await start({ bin: "./wrapper" })).open({ model: "${model}" });
    for await (const { type } of session.run("Wait")) {
      if (type === "request") process.kill(process.pid, "SIGKILL");
    }`;
  const running = execute(process.execPath, ["--input-type=module", "-e", program], { cwd, env });
  const killed = assert.rejects(running, { signal: "SIGKILL" });
  await Promise.all([killed, readFile(join(cwd, "alive"))]);
});

test("a missing binary or folder is named", async (t) => {
  const world = new World(t);
  await assert.rejects(world.start({ cwd: join(world.cwd, "nowhere") }), /nowhere/);
  const bin = join(world.cwd, "absent");
  await assert.rejects(world.start({ bin }), { kind: "unreachable", message: /absent` was not/ });
});

test("a binary that exits at once is reported with its stderr", async (t) => {
  const world = new World(t);
  const bin = join(world.cwd, "broken");
  world.write("broken", "#!/bin/sh\necho 'no such command' >&2; exit 2\n");
  await assert.rejects(world.start({ bin }), { kind: "unreachable", message: /EACCES/ });
  chmodSync(bin, 0o755);
  await assert.rejects(world.start({ bin }), { message: /code 2: no such command/ });
});

test("a signal gives up on a peer that never answers", async (t) => {
  const world = new World(t);
  const controller = new AbortController();
  const server = createServer(() => controller.abort(new Error("enough"))).listen(0, "127.0.0.1");
  world.defer(() => server.close());
  await once(server, "listening");
  const endpoint = { address: `127.0.0.1:${server.address().port}`, token: "any" };
  await assert.rejects(world.connect({ ...endpoint, signal: controller.signal }), /enough/);
});

test("with no daemon, the error says how to start one", async (t) => {
  const expected = { kind: "unreachable", message: /troupe daemon start/ };
  await assert.rejects(new World(t).connect(), expected);
});

test("a wrong token is refused, and so is a bad address", async (t) => {
  const world = new World(t);
  const { address, token } = await world.startDaemon();
  const refusal = await world.connect({ address, token: "wrong" }).catch((error) => error);
  assert.ok(refusal instanceof sdk.TroupeError);
  assert.equal(refusal.kind, "forbidden");
  assert.match(refusal.message, /refused the token/);
  await assert.rejects(world.connect({ address }), /token is missing/);
  await assert.rejects(world.connect({ token }), /needs an `address`/);
  await assert.rejects(world.connect({ address: `http://${address}`, token }), /must be HOST:PORT/);
});

test("a client's commands get its own environment, or with null that of the token", async (t) => {
  const world = new World(t, [
    { script: "text((await tools.Execute({ command: 'echo \"I am $WHO\"' })).stdout)" },
    { text: "Said." },
  ]);
  world.env.WHO = "the minter";
  const endpoint = await world.startDaemon();
  const said = async (env) => {
    const troupe = await world.connect({ ...endpoint, env });
    const updates = await collect((await troupe.open({ model, auto: "high" })).run("Who?"));
    return ofType(updates, "tool_result").at(-1).output.text;
  };
  assert.match(await said({ ...world.env, WHO: "the client" }), /I am the client/);
  assert.match(await said(null), /I am the minter/);
});
