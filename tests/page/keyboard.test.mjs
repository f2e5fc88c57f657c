import assert from "node:assert/strict";
import { eventually, pageTest, promptBox, startAgent, waitForStatus, waitForTexts } from "./kit/index.mjs";

async function pressKeys(page, ...names) {
  for (const name of names) await page.keyboard.press(name);
}

pageTest("a whole visit needs no pointer", async ({ page, model, daemon }) => {
  await page.keyboard.type("Make a file\n");
  await model.reply({ script: 'await tools.Create({ file_path: "made.txt", content: "yes" })' });
  await waitForStatus(page, "Needs you");

  await pressKeys(page, "Escape", "n");
  await page.keyboard.type("Think for long\n");
  await model.nextTurn("Think for long");
  await page.getByRole("button", { name: "Interrupt" }).waitFor();
  await pressKeys(page, "Escape", "Shift+X");
  await waitForStatus(page, "Interrupted");

  await eventually(() => page.title(), /^\(1\)/);
  await pressKeys(page, "a");
  await page.locator(".ask:focus").waitFor();
  await pressKeys(page, "Tab", "Enter");
  await model.reply({ to: "Make a file", text: "Made." });
  await waitForStatus(page, "Done");
  assert.equal(daemon.read("made.txt"), "yes");

  await pressKeys(page, "Escape", "2");
  await page.locator(".span").first().waitFor();
  await pressKeys(page, "Home", "j", "j");
  await page.locator(".span-detail", { hasText: "Create made.txt" }).waitFor();
  await pressKeys(page, "ArrowLeft", "ArrowLeft");
  await waitForTexts(page.locator(".span b"), ["Request 1", "Script", "Request 2"]);
  await pressKeys(page, "3");
  await page.locator(".requests:focus").waitFor();

  await pressKeys(page, "1", "t", "ArrowUp", "Enter");
  await waitForTexts(page.locator("h1"), ["Think for long"]);
  await pressKeys(page, "/");
  await page.keyboard.type("make\n\n");
  await waitForTexts(page.locator("h1, .tree-row .title"), ["Make a file", "Make a file"]);
  await pressKeys(page, "?");
  await page.getByRole("dialog", { name: "Keys" }).waitFor();
  await pressKeys(page, "Escape", "i");
  await page.locator("textarea:focus").waitFor();
});

pageTest("an approval takes no key that was meant as text", async ({ page, model }) => {
  await startAgent(page, "Make a file");
  await page.keyboard.type("wait");
  await model.reply({ script: 'await tools.Execute({ command: "touch made" })' });
  await waitForStatus(page, "Needs you");
  await page.keyboard.type(" a y");
  assert.equal(await promptBox(page).inputValue(), "wait a y");
  await pressKeys(page, "Escape", "a", "Enter", "Space", "y", "Enter", "Tab", "Tab", "Enter");
  await waitForTexts(page.locator(".notice"), ["Not allowed: Execute touch made"]);
});

pageTest(
  "in a narrow window the tree is a drawer, and nothing overflows",
  async ({ page, model }) => {
    await startAgent(page, `A long title ${"word ".repeat(30)}`);
    await model.reply({ text: "x".repeat(300), script: `text("${"y".repeat(300)}")` });
    await model.reply({ text: "Over." });
    await waitForStatus(page, "Done");
    const countOverflowing = () =>
      page
        .locator("body, .scroller, .session")
        .evaluateAll((nodes) => nodes.filter((node) => node.scrollWidth > node.clientWidth).length);
    for (const name of ["Conversation", "Timeline", "Cost"]) {
      await page.getByRole("link", { name, exact: true }).click();
      await page.locator(`.session[data-tab="${name.toLowerCase()}"]`).waitFor();
      assert.equal(await countOverflowing(), 0, name);
    }
    const tree = page.getByRole("tree", { name: "Agents" });
    assert.equal(await tree.isVisible(), false);
    await page.getByRole("button", { name: "Agents" }).click();
    await tree.getByRole("treeitem").click();
    await tree.waitFor({ state: "hidden" });
  },
  { viewport: { width: 390, height: 760 } },
);

pageTest(
  "the page uses the system's theme, or the theme that the user chose",
  async ({ page }) => {
    const isDark = () =>
      page.evaluate(() => parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 128);
    assert.equal(await isDark(), true);
    await page.getByRole("button", { name: "Switch between light and dark" }).click();
    await page.reload();
    assert.equal(await isDark(), false);
  },
  { colorScheme: "dark" },
);
