import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { delimiter, join } from "node:path";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";

import { compile } from "./support/compile.js";
import { consumer, World } from "./support/world.js";

const PAGE = `<!doctype html><title>Stage door</title>
<script type="importmap">
  { "imports": { "troupe-sdk/browser": "/node_modules/troupe-sdk/dist/browser/index.js" } }
</script>`;
const DISABLED_FEATURES = ["background-networking", "component-update", "sync", "quic"];

const server = createServer(async ({ url }, response) => {
  if (url === "/") return response.setHeader("Content-Type", "text/html").end(PAGE);
  const script = await readFile(join(consumer, url)).catch(() => null);
  response.writeHead(script ? 200 : 404, { "Content-Type": "text/javascript" }).end(script);
});
let browser;
let page;
let origin;

before(async () => {
  const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = candidates.find(existsSync);
  assert.ok(executablePath, "`chromium` must be on PATH");
  await once(server.listen(0, "127.0.0.1"), "listening");
  origin = `http://127.0.0.1:${server.address().port}`;
  await compile("page", ["--module", "preserve"]);
  browser = await chromium.launch({
    executablePath,
    args: DISABLED_FEATURES.map((feature) => `--disable-${feature}`),
  });
  page = await browser.newPage();
  await page.goto(origin);
});

after(async () => {
  await browser?.close();
  server.close();
});

const callInPage = (name, endpoint) =>
  page.evaluate(
    async ([name, endpoint]) => (await import("/page.js"))[name](endpoint),
    [name, endpoint],
  );

test("a page streams a run, approves a call and serves a tool", async (t) => {
  const world = new World(t, [
    { script: "text(await tools.app.title({}))" },
    { expect: "Stage door", text: "It is the stage door." },
  ]);
  const result = await callInPage("converse", await world.startDaemon("--allow-origin", origin));
  assert.deepEqual(result, { outcome: { status: "done" }, cwd: world.cwd });
  assert.equal(await page.textContent("body"), "It is the stage door.");
});

test("a page with a wrong token is refused", async (t) => {
  const endpoint = await new World(t).startDaemon("--allow-origin", origin);
  assert.equal(await callInPage("connectionError", endpoint), null);
  const { kind, message } = await callInPage("connectionError", { ...endpoint, token: "wrong" });
  assert.equal(kind, "unreachable");
  assert.match(message, /token/);
});

test("a page from an origin that is not allowed is refused", async (t) => {
  const { message } = await callInPage("connectionError", await new World(t).startDaemon());
  assert.match(message, /allows this origin/);
});
