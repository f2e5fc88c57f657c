import assert from "node:assert/strict";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { LAUNCH } from "./kit/browser.mjs";
import { connected, eventually, pageTest, promptBox, send, start, stateIs, textsAre } from "./kit/index.mjs";

pageTest("a ticket lets one browser in, and leaves the address", async ({ page, link, browser }) => {
  assert.match(link, /#ticket=/);
  assert.doesNotMatch(page.url(), /ticket/);
  await page.reload();
  await connected(page);

  const stranger = await browser.newPage();
  await stranger.goto(new URL(link).origin);
  await stranger.getByText("This browser has not been let in").waitFor();
  await stranger.goto(link);
  await stranger.getByText("That link has been used").waitFor();
  assert.equal(await promptBox(stranger).isVisible(), false);
  await stranger.close();
});

pageTest(
  "after a restart it asks for a new link, and keeps its place and its draft",
  async ({ page, daemon, model, context }) => {
    const id = await start(page, "Say hello");
    await model.reply({ text: "Hello." });
    await stateIs(page, "Done");
    const other = await context.newPage();
    await other.goto(page.url());
    await connected(other);

    await daemon.stop();
    await page.getByText("The daemon is not answering").waitFor();
    await send(page, "And goodbye");
    await page.getByText("The daemon is not connected").waitFor();
    const link = await daemon.link();
    for (const tab of [page, other]) await tab.getByText("The daemon has restarted").waitFor();

    await page.goto(link);
    await connected(page);
    await connected(other);
    assert.equal(new URL(page.url()).hash, `#/session/${id}`);
    await page.reload();
    await page.getByText("Hello.").waitFor();
    assert.equal(await promptBox(page).inputValue(), "And goodbye");

    await promptBox(page).press("Enter");
    await model.reply({ text: "Goodbye." });
    await textsAre(page.locator(".entries > *"), ["Say hello", "Hello.", "And goodbye", "Goodbye."]);
    await other.bringToFront();
    await other.getByText("Goodbye.", { exact: true }).waitFor();
  },
);

pageTest("a lost connection doubles nothing and misses nothing", async ({ page, model }) => {
  await page.addInitScript(() => {
    window.WebSocket = class extends WebSocket {
      constructor(...terms) {
        super(...terms);
        window.lastSocket = this;
      }
    };
  });
  await page.reload();
  const whileAway = async (work) => {
    await page.route("**/token", (route) => route.abort());
    await page.evaluate(() => window.lastSocket.close());
    await page.getByText("The daemon is not answering").waitFor();
    await work();
    await page.unroute("**/token");
    await connected(page);
  };

  await start(page, "Count", "low");
  const first = await model.next();
  first.say("One, ");
  await page.getByText("One,").waitFor();
  await whileAway(() => first.say("two, "));
  first.say("three.");
  await textsAre(page.locator(".markdown"), ["One, two, three."]);

  await whileAway(async () => {
    first.end({ script: 'await tools.Create({ file_path: "count.txt", content: "four\\n" })' });
    await model.reply({ text: "Five." });
  });
  await stateIs(page, "Done");
  await textsAre(page.locator(".prompt, .markdown, .diff ins"), [
    "Count",
    "One, two, three.",
    "four",
    "Five.",
  ]);
  assert.equal(await promptBox(page).inputValue(), "");
});

pageTest("it can be installed, and as an app says when the daemon is down", async ({ daemon }) => {
  // Chromium installs nothing from a private window, which is what other tests get.
  const profile = await chromium.launchPersistentContext(join(daemon.root, "profile"), LAUNCH);
  try {
    const page = await profile.newPage();
    await page.goto(await daemon.link());
    await connected(page);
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
  await start(page, "Make a file");
  await model.reply({ script: 'await tools.Create({ file_path: "made.txt", content: "yes" })' });
  await stateIs(page, "Needs you");
  await daemon.crash();
  await page.getByText("The daemon is not answering").waitFor();
  await page.goto(await daemon.link());
  await page.getByText("Taking up the run").waitFor();
  await page.getByRole("button", { name: "Allow once" }).click();
  await model.reply({ text: "Made." });
  await stateIs(page, "Done");
  await textsAre(page.locator(".call .tool, .diff ins"), ["Script", "Create", "yes"]);
});
