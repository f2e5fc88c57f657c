// What every test begins with: a daemon, and its page in a browser.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { LAUNCH_OPTIONS } from "./browser.mjs";
import { Daemon } from "./daemon.mjs";

/** These timeouts are generous, and only end a test that hangs. */
const STEP_TIMEOUT_MS = 30_000;
const TEST_TIMEOUT_MS = 120_000;

let browser;
before(async () => (browser = await chromium.launch(LAUNCH_OPTIONS)));
after(() => browser?.close());

/** Defines a test. An uncaught error or a violation of the content security policy fails it too. */
export function pageTest(name, body, { files, viewport = { width: 1280, height: 800 }, ...options } = {}) {
  test(name, { timeout: TEST_TIMEOUT_MS }, async (t) => {
    const daemon = await Daemon.create(files);
    const context = await browser.newContext({ viewport, serviceWorkers: "block", ...options });
    t.after(() => context.close().finally(() => daemon.remove()));
    context.setDefaultTimeout(STEP_TIMEOUT_MS);

    const errors = [];
    context.on("weberror", (webError) => errors.push(webError.error().stack));
    context.on("console", (message) => {
      if (/Content Security Policy|Trusted/.test(message.text())) errors.push(message.text());
    });

    const page = await context.newPage();
    const link = await daemon.link();
    await page.goto(link);
    await waitUntilConnected(page);
    await body({ page, daemon, model: daemon.model, link, context, browser });
    assert.deepEqual(errors, []);
  });
}

export function waitUntilConnected(page) {
  return page.locator('.app[data-connection="open"]').waitFor();
}

export function promptBox(page) {
  return page.getByRole("textbox", { name: "Prompt" });
}

export async function sendPrompt(page, text) {
  await promptBox(page).fill(text);
  await promptBox(page).press("Enter");
}

/** Starts an agent from the start view, and returns its session's id. */
export async function startAgent(page, text, level = "read-only") {
  await page.getByLabel("Level").selectOption(level);
  await sendPrompt(page, text);
  await page.locator(".prompt").waitFor();
  return page.url().split("/").at(-1);
}

export function waitForStatus(page, label) {
  return page.locator(".heading .badge", { hasText: label }).waitFor();
}

/** Waits until `read` returns `expected`, or a text that matches it. */
export async function eventually(read, expected) {
  const deadline = Date.now() + STEP_TIMEOUT_MS;
  while (true) {
    const actual = await read();
    try {
      if (expected instanceof RegExp) assert.match(actual, expected);
      else assert.deepEqual(actual, expected);
      return;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(25);
  }
}

export function waitForTexts(locator, expected) {
  return eventually(() => locator.allTextContents(), expected);
}
