import assert from "node:assert/strict";
import { eventually, pageTest, promptBox, start, stateIs, textsAre } from "./kit/index.mjs";

async function keys(page, ...names) {
  for (const name of names) await page.keyboard.press(name);
}

pageTest("a whole visit needs no pointer", async ({ page, model, daemon }) => {
  await page.keyboard.type("Make a file\n");
  await model.reply({ script: 'await tools.Create({ file_path: "made.txt", content: "yes" })' });
  await stateIs(page, "Needs you");

  await keys(page, "Escape", "n");
  await page.keyboard.type("Think for long\n");
  await model.next("Think for long");
  await page.getByRole("button", { name: "Interrupt" }).waitFor();
  await keys(page, "Escape", "Shift+X");
  await stateIs(page, "Interrupted");

  await eventually(() => page.title(), /^\(1\)/);
  await keys(page, "a");
  await page.locator(".ask:focus").waitFor();
  await keys(page, "Tab", "Enter");
  await model.reply({ to: "Make a file", text: "Made." });
  await stateIs(page, "Done");
  assert.equal(daemon.read("made.txt"), "yes");

  await keys(page, "Escape", "2");
  await page.locator(".span").first().waitFor();
  await keys(page, "Home", "j", "j");
  await page.locator(".span-detail", { hasText: "Create made.txt" }).waitFor();
  await keys(page, "ArrowLeft", "ArrowLeft");
  await textsAre(page.locator(".span b"), ["Request 1", "Script", "Request 2"]);
  await keys(page, "3");
  await page.locator(".requests:focus").waitFor();

  await keys(page, "1", "t", "ArrowUp", "Enter");
  await textsAre(page.locator("h1"), ["Think for long"]);
  await keys(page, "/");
  await page.keyboard.type("make\n\n");
  await textsAre(page.locator("h1, .tree-row .title"), ["Make a file", "Make a file"]);
  await keys(page, "?");
  await page.getByRole("dialog", { name: "Keys" }).waitFor();
  await keys(page, "Escape", "i");
  await page.locator("textarea:focus").waitFor();
});

pageTest("an approval takes no key that was meant as text", async ({ page, model }) => {
  await start(page, "Make a file");
  await page.keyboard.type("wait");
  await model.reply({ script: 'await tools.Execute({ command: "touch made" })' });
  await stateIs(page, "Needs you");
  await page.keyboard.type(" a y");
  assert.equal(await promptBox(page).inputValue(), "wait a y");
  await keys(page, "Escape", "a", "Enter", "Space", "y", "Enter", "Tab", "Tab", "Enter");
  await textsAre(page.locator(".notice"), ["Not allowed: Execute touch made"]);
});

pageTest(
  "in a narrow window the tree is a drawer, and nothing overflows",
  async ({ page, model }) => {
    await start(page, `A long title ${"word ".repeat(30)}`);
    await model.reply({ text: "x".repeat(300), script: `text("${"y".repeat(300)}")` });
    await model.reply({ text: "Over." });
    await stateIs(page, "Done");
    const overflowing = () =>
      page
        .locator("body, .scroller, .session")
        .evaluateAll((all) => all.filter((it) => it.scrollWidth > it.clientWidth).length);
    for (const name of ["Conversation", "Timeline", "Cost"]) {
      await page.getByRole("link", { name, exact: true }).click();
      await page.locator(`.session[data-tab="${name.toLowerCase()}"]`).waitFor();
      assert.equal(await overflowing(), 0, name);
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
  "it takes the system's colours, or those that were chosen",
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
