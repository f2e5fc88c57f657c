import assert from "node:assert/strict";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { LAUNCH_OPTIONS } from "./kit/browser.mjs";
import {
  eventually,
  pageTest,
  promptBox,
  sendPrompt,
  startAgent,
  waitForStatus,
  waitForTexts,
  waitUntilConnected,
} from "./kit/index.mjs";

pageTest("a ticket lets one browser in, and is removed from the URL", async ({ page, link, browser }) => {
  assert.match(link, /#ticket=/);
  assert.doesNotMatch(page.url(), /ticket/);
  await page.reload();
  await waitUntilConnected(page);

  const otherBrowser = await browser.newPage();
  await otherBrowser.goto(new URL(link).origin);
  await otherBrowser.getByText("This browser has not been let in").waitFor();
  await otherBrowser.goto(link);
  await otherBrowser.getByText("That link has been used").waitFor();
  assert.equal(await promptBox(otherBrowser).isVisible(), false);
  await otherBrowser.close();
});

pageTest(
  "after a restart it asks for a new link, and keeps its place and its draft",
  async ({ page, daemon, model, context }) => {
    const id = await startAgent(page, "Say hello");
    await model.reply({ text: "Hello." });
    await waitForStatus(page, "Done");
    const other = await context.newPage();
    await other.goto(page.url());
    await waitUntilConnected(other);

    await daemon.stop();
    await page.getByText("The daemon is not answering").waitFor();
    await sendPrompt(page, "And goodbye");
    await page.getByText("The daemon is not connected").waitFor();
    const link = await daemon.link();
    for (const tab of [page, other]) await tab.getByText("The daemon has restarted").waitFor();

    await page.goto(link);
    await waitUntilConnected(page);
    await waitUntilConnected(other);
    assert.equal(new URL(page.url()).hash, `#/session/${id}`);
    await page.reload();
    await page.getByText("Hello.").waitFor();
    assert.equal(await promptBox(page).inputValue(), "And goodbye");

    await promptBox(page).press("Enter");
    await model.reply({ text: "Goodbye." });
    await waitForTexts(page.locator(".entries > *"), ["Say hello", "Hello.", "And goodbye", "Goodbye."]);
    await other.bringToFront();
    await other.getByText("Goodbye.", { exact: true }).waitFor();
  },
);

pageTest("a lost connection repeats nothing and misses nothing", async ({ page, model }) => {
  await page.addInitScript(() => {
    window.WebSocket = class extends WebSocket {
      constructor(...args) {
        super(...args);
        window.lastSocket = this;
      }
    };
  });
  await page.reload();
  const whileDisconnected = async (work) => {
    await page.route("**/token", (route) => route.abort());
    await page.evaluate(() => window.lastSocket.close());
    await page.getByText("The daemon is not answering").waitFor();
    await work();
    await page.unroute("**/token");
    await waitUntilConnected(page);
  };

  await startAgent(page, "Count", "low");
  const first = await model.nextTurn();
  first.streamText("One, ");
  await page.getByText("One,").waitFor();
  await whileDisconnected(() => first.streamText("two, "));
  first.streamText("three.");
  await waitForTexts(page.locator(".markdown"), ["One, two, three."]);

  await whileDisconnected(async () => {
    first.end({ script: 'await tools.Create({ file_path: "count.txt", content: "four\\n" })' });
    await model.reply({ text: "Five." });
  });
  await waitForStatus(page, "Done");
  await waitForTexts(page.locator(".prompt, .markdown, .diff ins"), [
    "Count",
    "One, two, three.",
    "four",
    "Five.",
  ]);
  assert.equal(await promptBox(page).inputValue(), "");
});

pageTest("it can be installed, and as an app says when the daemon is down", async ({ daemon }) => {
  // Chromium installs nothing from a private window, which is what other tests get.
  const profile = await chromium.launchPersistentContext(join(daemon.root, "profile"), LAUNCH_OPTIONS);
  try {
    const page = await profile.newPage();
    await page.goto(await daemon.link());
    await waitUntilConnected(page);
    const devtools = await profile.newCDPSession(page);
    assert.deepEqual((await devtools.send("Page.getAppManifest")).errors, []);
    assert.deepEqual((await devtools.send("Page.getInstallabilityErrors")).installabilityErrors, []);

    await eventually(
      () => page.evaluate(async () => (await navigator.serviceWorker.ready).active.state),
      "activated",
    );
    await daemon.stop();
    await page.reload();
    await page.getByText("The daemon is not running").waitFor();
    await daemon.run("daemon", "start");
    await page.getByText("The daemon has restarted").waitFor();
  } finally {
    await profile.close();
  }
});

pageTest("an approval that a crash cuts short is asked once more", async ({ page, daemon, model }) => {
  await startAgent(page, "Make a file");
  await model.reply({ script: 'await tools.Create({ file_path: "made.txt", content: "yes" })' });
  await waitForStatus(page, "Needs you");
  await daemon.crash();
  await page.getByText("The daemon is not answering").waitFor();
  await page.goto(await daemon.link());
  await page.getByText("Resuming the run").waitFor();
  await page.getByRole("button", { name: "Allow once" }).click();
  await model.reply({ text: "Made." });
  await waitForStatus(page, "Done");
  await waitForTexts(page.locator(".call .tool, .diff ins"), ["Script", "Create", "yes"]);
});
