import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { compile, linkIntoConsumer } from "./support/compile.js";
import { bin, consumer, execute, World } from "./support/world.js";

test("installing the package brings only its one dependency", () => {
  const { packages } = JSON.parse(readFileSync(join(consumer, "package-lock.json")));
  assert.deepEqual(Object.keys(packages), ["", "node_modules/troupe-sdk", "node_modules/ws"]);
});

test("a bundler for browsers gets the entry without Node", async () => {
  const program = 'console.log(Object.keys(await import("troupe-sdk")).join())';
  const flags = ["--conditions=browser", "--input-type=module", "--eval", program];
  const { stdout } = await execute(process.execPath, flags, { cwd: consumer });
  assert.equal(stdout, "TroupeError,connect,tool\n");
});

test("a TypeScript program checks against the packed types, runs, and exits by itself", async (t) => {
  const script = `const stock = (part) => tools.app.stock({ part })
    text((await stock("bolt")).count - (await stock("nut")).count, await tools.app.today({}))`;
  const answer = { expect: "45 Monday", text: '{"part": "nut", "count": 45}' };
  const { cwd, env } = new World(t, [{ script }, answer]);
  linkIntoConsumer("zod");
  // The page's test checks the declarations themselves; Zod's would take long.
  const program = await compile("program", ["--module", "nodenext", "--skipLibCheck"]);

  const options = { cwd, env: { ...env, TROUPE_BIN: bin } };
  const { stdout } = await execute(process.execPath, [program], options);
  const calls = ["mcp__app__stock", "mcp__app__stock", "mcp__app__today", "Script"];
  assert.deepEqual(stdout.split("\n"), [...calls.map((tool) => `${tool} false`), "45 1", ""]);
});
