import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import {
  eventually,
  pageTest,
  promptBox,
  sendPrompt,
  startAgent,
  waitForStatus,
  waitForTexts,
} from "./kit/index.mjs";

const files = { "price.txt": "tea 3\ncake 4\n" };
const EDIT = 'text(await tools.Edit({ file_path: "price.txt", old_str: "cake 4", new_str: "cake 5" }))';
const clickButton = (page, name) => page.getByRole("button", { name, exact: true }).click();

pageTest(
  "an agent is started, streams its answer, and shows its diff",
  async ({ page, model, daemon }) => {
    await startAgent(page, "Raise the price of cake", "low");
    const turn = await model.nextTurn();
    turn.streamText("I will **raise** ");
    await waitForTexts(page.locator(".markdown strong"), ["raise"]);
    assert.equal(await promptBox(page).inputValue(), "");
    turn.streamText("it.");
    turn.end({ script: EDIT });
    await model.reply({ text: "Cake is now 5." });
    await waitForStatus(page, "Done");

    assert.equal(daemon.read("price.txt"), "tea 3\ncake 5\n");
    await waitForTexts(page.locator(".markdown"), ["I will raise it.", "Cake is now 5."]);
    await waitForTexts(page.locator(".diff :is(.path, del, ins)"), ["price.txt", "cake 4", "cake 5"]);
    assert.equal(await page.locator(".line.added").getAttribute("data-number"), "2");
    await page.getByRole("button", { name: /Script/ }).click();
    assert.equal(await page.locator(".call .code").first().textContent(), EDIT);
    await page.getByRole("treeitem", { name: /Raise the price of cake/, selected: true }).waitFor();
  },
  { files },
);

pageTest("a prompt that cannot start says why, and stays in its box", async ({ page }) => {
  await page.getByLabel("Model").fill("openai/gpt-6.2-sol");
  await sendPrompt(page, "Keep these words");
  await page.getByRole("alert").getByText("OPENAI_API_KEY").waitFor();
  await page.reload();
  assert.equal(await promptBox(page).inputValue(), "Keep these words");
});

pageTest("a prompt that a hook refuses is not lost", async ({ page, daemon }) => {
  daemon.configure('[[hooks.UserPromptSubmit]]\ncommand = "echo not today >&2; exit 2"\n');
  await sendPrompt(page, "Keep these words");
  await page.getByRole("alert").getByText("not today").waitFor();
  assert.equal(await promptBox(page).inputValue(), "Keep these words");
});

pageTest(
  "approvals wait for the user, who may deny, allow once or allow always",
  async ({ page, model, daemon }) => {
    await startAgent(page, "Change things");
    const card = page.getByRole("region", { name: "Waiting for you" });
    await model.reply({ script: 'await tools.Execute({ command: "touch refused" })' });
    await card.locator(".code", { hasText: "touch refused" }).waitFor();
    await eventually(() => page.title(), /^\(1\) Change things/);
    await clickButton(page, "Deny");

    await model.reply({ script: EDIT });
    await waitForTexts(card.locator("del, ins"), ["cake 4", "cake 5"]);
    assert.equal(daemon.read("price.txt"), files["price.txt"]);
    await clickButton(page, "Allow once");

    await model.reply({
      script: 'for (const name of "ab") await tools.Create({ file_path: name, content: name })',
    });
    await waitForTexts(card.locator("ins"), ["a"]);
    await clickButton(page, "Always allow");
    await model.reply({ text: "Changed." });
    await waitForStatus(page, "Done");
    assert.equal(existsSync(join(daemon.project, "refused")), false);
    assert.deepEqual(
      ["price.txt", "a", "b"].map((path) => daemon.read(path)),
      ["tea 3\ncake 5\n", "a", "b"],
    );
    await waitForTexts(page.locator(".notice"), [
      "Not allowed: Execute touch refused",
      "Allowed: Edit price.txt",
      "Allowed: Create a",
    ]);

    // "Always" outlasts the run.
    await sendPrompt(page, "One more");
    await model.reply({ script: 'await tools.Create({ file_path: "c", content: "c" })' });
    await page.locator(".diff .path", { hasText: /^c$/ }).waitFor();
  },
  { files },
);

pageTest(
  "a question takes a choice or the user's words, and half an answer is kept",
  async ({ page, model }) => {
    await startAgent(page, "Ask me");
    const askScript = (question) =>
      `text(await tools.AskUser({ question: "${question}", options: ["Tea", "Coffee"] }));`;
    await model.reply({ script: askScript("First?") + askScript("Second?") });
    await clickButton(page, "Coffee");
    await page.locator(".question", { hasText: "Second?" }).waitFor();
    await page.getByLabel("Or your own answer").fill("Water");
    await page.keyboard.press("Enter");
    assert.match((await model.reply({ script: askScript("Third?") })).newMessages, /Coffee.*Water/);

    await page.locator(".question", { hasText: "Third?" }).waitFor();
    await page.getByLabel("Or your own answer").fill("Perhaps jui");
    await clickButton(page, "Interrupt");
    await eventually(() => promptBox(page).inputValue(), "Perhaps jui");
  },
);

pageTest("a run is steered, interrupted, and goes on", async ({ page, model }) => {
  await startAgent(page, "Look around");
  const first = await model.nextTurn();
  await sendPrompt(page, "Only the top folder");
  await page.locator(".pending", { hasText: "Only the top folder" }).waitFor();
  first.end({ script: "text(await tools.LS({}))" });
  const second = await model.nextTurn();
  assert.match(second.newMessages, /Only the top folder/);
  await waitForTexts(page.locator(".prompt p"), ["Look around", "Only the top folder"]);

  await clickButton(page, "Interrupt");
  await waitForStatus(page, "Interrupted");
  await clickButton(page, "Go on");
  await model.reply({ text: "It is empty." });
  await waitForStatus(page, "Done");
  await waitForTexts(page.locator(".notice, .markdown"), ["Interrupted", "It is empty."]);
});

pageTest(
  "approving a plan raises the level",
  async ({ page, model, daemon }) => {
    await startAgent(page, "Raise the price of cake");
    await model.reply({ text: "## Plan\n\n1. Edit price.txt" });
    await clickButton(page, "Yes, and let it edit files");
    assert.match((await model.reply({ script: EDIT })).newMessages, /I approve the plan/);
    await model.reply({ text: "Raised." });
    await page.getByText("Raised.").waitFor();
    assert.equal(daemon.read("price.txt"), "tea 3\ncake 5\n");
    assert.equal(await page.getByLabel("Level").inputValue(), "low");
  },
  { files },
);

pageTest(
  "a sub-agent is in the tree, is steered there, and asks in the top session",
  async ({ page, model }) => {
    await startAgent(page, "Delegate");
    await model.reply({ to: "Delegate", script: 'text(await tools.Task({ prompt: "Reprice the cake" }))' });
    const turn = await model.nextTurn("Reprice");
    await page.getByRole("treeitem", { name: /Reprice the cake/, level: 2 }).click();
    await waitForTexts(page.locator(".prompt"), ["Reprice the cake"]);
    await sendPrompt(page, "Make it five");
    await page.locator(".pending").waitFor();
    turn.end({ script: EDIT });

    await page.getByRole("link", { name: "Answer it there" }).click();
    await page
      .getByRole("heading", { name: /A Script of the worker sub-agent \w+ asks to run Edit/ })
      .waitFor();
    await clickButton(page, "Allow once");
    assert.match((await model.reply({ to: "Reprice", text: "Repriced." })).newMessages, /Make it five/);
    await model.reply({ to: "Delegate", text: "It is done." });
    await waitForStatus(page, "Done");
    await page.getByRole("link", { name: /Open the sub-agent/ }).click();
    await waitForTexts(page.locator(".diff ins, .markdown"), ["cake 5", "Repriced."]);
  },
  { files },
);

pageTest(
  "a large value and an image are fetched when their call is opened",
  async ({ page, model, daemon }) => {
    daemon.write("long.txt", `${"é".repeat(3000)} the end`);
    daemon.write("logo.png", readFileSync(new URL("../../bins/daemon/page/icon-192.png", import.meta.url)));
    await startAgent(page, "Read");
    await model.reply({
      script:
        'await tools.Read({ file_path: "long.txt" }); image(await tools.Read({ file_path: "logo.png" }))',
    });
    await page
      .locator(".step")
      .getByRole("button", { name: /long\.txt/ })
      .click();
    await page.locator(".step .code", { hasText: "éé the end" }).waitFor();
    await eventually(() => page.locator("img.picture").evaluate((image) => image.naturalWidth), 192);
  },
);

pageTest("a rewind takes back what followed, but not its cost", async ({ page, model, daemon }) => {
  const session_id = await startAgent(page, "First");
  await model.reply({ text: "One." });
  await waitForStatus(page, "Done");
  await sendPrompt(page, "Second");
  await model.reply({ text: "Two." });
  await page.getByText("Two.").waitFor();
  const request = await daemon.client();
  await request("session.wait", { session_id });
  await request("session.rewind", { session_id, restore: "nothing" });
  await waitForTexts(page.locator(".entries > *"), ["First", "One.", "Rewound to here"]);
  await page.getByRole("link", { name: "Cost" }).click();
  await waitForTexts(page.locator(".request.rewound .price"), ["$0.0006"]);
});

pageTest("a background job can be stopped, and a failed request gives its cause", async ({ page, model }) => {
  await startAgent(page, "Serve", "medium");
  await model.reply({ script: 'text(await tools.Execute({ command: "sleep 600", background: true }))' });
  await model.reply({ text: "I will wait." });
  await page.getByText("Asleep until a job ends").waitFor();
  await clickButton(page, "Stop job");
  await page.locator(".notice", { hasText: "Job j1 ended" }).waitFor();
  const turn = await model.nextTurn();
  turn.refuse(400, "The moon is full");
  await waitForStatus(page, "Failed");
  await page.locator(".notice.bad", { hasText: "The moon is full" }).waitFor();
});
