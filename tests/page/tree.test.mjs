import assert from "node:assert/strict";
import { pageTest, promptBox, sendPrompt, waitForStatus, waitForTexts } from "./kit/index.mjs";

pageTest(
  "a fleet is cancelled and resumed, and a finished task can be read",
  async ({ page, daemon, model }) => {
    const request = await daemon.client();
    const tasks = [
      { id: "tea", prompt: "Brew tea" },
      { id: "cake", prompt: "Bake cake", needs: ["tea"] },
    ];
    await request("fleet.start", { tasks, options: { id: "party" } });
    await model.reply({ to: "Brew tea", text: "Brewed." });
    await model.nextTurn("Bake cake");
    await page.getByRole("treeitem", { name: /party 1 of 2 done/ }).click();
    await page.getByRole("button", { name: "Cancel" }).click();
    await page.getByRole("button", { name: "Resume" }).click();
    await model.reply({ to: "Bake cake", text: "Baked." });
    await waitForStatus(page, "Done");
    await page.getByRole("option", { name: /cake Done Baked/ }).click();
    await waitForTexts(page.locator(".markdown"), ["Baked."]);
  },
);

pageTest(
  "a session that another process runs is shown, and is taken up once it is free",
  async ({ page, daemon, model }) => {
    const exec = daemon.run("exec", "Work elsewhere");
    const turn = await model.nextTurn();
    await page.reload();
    await page.getByRole("treeitem", { name: /Work elsewhere/ }).click();
    await page.getByText("another process has it").waitFor();
    await sendPrompt(page, "Come here");
    await page.locator(".composer .error:visible").waitFor();
    assert.equal(await promptBox(page).inputValue(), "Come here");

    turn.streamText("Finished there.");
    turn.end();
    await exec;
    await page.getByText("Finished there.").waitFor();
    await promptBox(page).press("Enter");
    await model.reply({ text: "Here." });
    await waitForTexts(page.locator(".entries > *"), [
      "Work elsewhere",
      "Finished there.",
      "Come here",
      "Here.",
    ]);
  },
);
