// What every test begins with: a daemon, and its page in a browser.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { LAUNCH } from "./browser.mjs";
import { Daemon } from "./daemon.mjs";

/** These only end a test that hangs. */
const STEP_MS = 30_000;
const TEST_MS = 120_000;

let browser;
before(async () => (browser = await chromium.launch(LAUNCH)));
after(() => browser?.close());

/** Any uncaught error or breach of the content policy fails the test too. */
export function pageTest(name, body, { files, viewport = { width: 1280, height: 800 }, ...options } = {}) {
  test(name, { timeout: TEST_MS }, async (t) => {
    const daemon = await Daemon.create(files);
    const context = await browser.newContext({ viewport, serviceWorkers: "block", ...options });
    t.after(() => context.close().finally(() => daemon.remove()));
    context.setDefaultTimeout(STEP_MS);
    const errors = [];
    context.on("weberror", (it) => errors.push(it.error().stack));
    context.on(
      "console",
      (it) => /Content Security Policy|Trusted/.test(it.text()) && errors.push(it.text()),
    );
    const page = await context.newPage();
    const link = await daemon.link();
    await page.goto(link);
    await connected(page);
    await body({ page, daemon, model: daemon.model, link, context, browser });
    assert.deepEqual(errors, []);
  });
}

export function connected(page) {
  return page.locator('.app[data-connection="open"]').waitFor();
}

export function promptBox(page) {
  return page.getByRole("textbox", { name: "Prompt" });
}

export async function send(page, text) {
  await promptBox(page).fill(text);
  await promptBox(page).press("Enter");
}

/** Starts an agent from the first view, and gives its session's id. */
export async function start(page, text, level = "read-only") {
  await page.getByLabel("Level").selectOption(level);
  await send(page, text);
  await page.locator(".prompt").waitFor();
  return page.url().split("/").at(-1);
}

export function stateIs(page, word) {
  return page.locator(".heading .badge", { hasText: word }).waitFor();
}

/** Waits until `read` gives `expected`. */
export async function eventually(read, expected) {
  for (const deadline = Date.now() + STEP_MS; ; await sleep(25)) {
    const actual = await read();
    try {
      return expected instanceof RegExp ? assert.match(actual, expected) : assert.deepEqual(actual, expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export function textsAre(locator, expected) {
  return eventually(() => locator.allTextContents(), expected);
}
