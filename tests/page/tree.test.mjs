import assert from "node:assert/strict";
import { pageTest, promptBox, send, stateIs, textsAre } from "./kit/index.mjs";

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
    await model.next("Bake cake");
    await page.getByRole("treeitem", { name: /party 1 of 2 done/ }).click();
    await page.getByRole("button", { name: "Cancel" }).click();
    await page.getByRole("button", { name: "Resume" }).click();
    await model.reply({ to: "Bake cake", text: "Baked." });
    await stateIs(page, "Done");
    await page.getByRole("option", { name: /cake Done Baked/ }).click();
    await textsAre(page.locator(".markdown"), ["Baked."]);
  },
);

pageTest(
  "a session that another process runs is shown, and is taken up once it is free",
  async ({ page, daemon, model }) => {
    const exec = daemon.run("exec", "Work elsewhere");
    const turn = await model.next();
    await page.reload();
    await page.getByRole("treeitem", { name: /Work elsewhere/ }).click();
    await page.getByText("another process has it").waitFor();
    await send(page, "Come here");
    await page.locator(".composer .problem:visible").waitFor();
    assert.equal(await promptBox(page).inputValue(), "Come here");

    turn.say("Finished there.");
    turn.end();
    await exec;
    await page.getByText("Finished there.").waitFor();
    await promptBox(page).press("Enter");
    await model.reply({ text: "Here." });
    await textsAre(page.locator(".entries > *"), ["Work elsewhere", "Finished there.", "Come here", "Here."]);
  },
);
