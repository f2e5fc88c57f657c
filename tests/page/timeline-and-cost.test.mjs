import assert from "node:assert/strict";
import { eventually, pageTest, sendPrompt, startAgent, waitForStatus, waitForTexts } from "./kit/index.mjs";

const timelineRows = (page) => page.getByRole("tree", { name: "Timeline" }).getByRole("treeitem");
const readBars = (page) =>
  page.locator(".span .bar").evaluateAll((bars) =>
    bars.map(({ style }) => ({
      start: parseFloat(style.left),
      end: parseFloat(style.left) + parseFloat(style.width),
    })),
  );

pageTest("the timeline nests a Script's calls on the axis of the requests", async ({ page, model }) => {
  await startAgent(page, "Work", "medium");
  const script = `await Promise.all([tools.Execute({ command: "sleep 0.2" }), tools.Execute({ command: "sleep 0.3" })])
    await tools.LS({})`;
  await model.reply({ script });
  await model.reply({ text: "Worked." });
  await waitForStatus(page, "Done");
  await page.getByRole("link", { name: "Timeline" }).click();

  const outline = () =>
    timelineRows(page).evaluateAll((rows) =>
      rows.map((row) => `${row.ariaLevel} ${row.querySelector("b").textContent}`),
    );
  await eventually(outline, ["1 Request 1", "1 Script", "2 Execute", "2 Execute", "2 LS", "1 Request 2"]);
  const [first, whole, brief, long, last, second] = await readBars(page);
  const inOrder = [
    first.start,
    first.end,
    whole.start,
    brief.start,
    long.start,
    long.end,
    last.start,
    last.end,
    whole.end,
    second.start,
  ];
  // Percentages are rounded in a style.
  for (let index = 1; index < inOrder.length; index++) {
    assert(inOrder[index] >= inOrder[index - 1] - 0.01, `${inOrder}`);
  }
  assert(long.start < brief.end, "calls that ran together overlap");

  await timelineRows(page).nth(3).dblclick();
  await page.locator(".span-detail", { hasText: "Execute sleep 0.3" }).waitFor();
  const width = await page.locator("[data-cursor] .bar").evaluate((bar) => parseFloat(bar.style.width));
  assert(width > 90, `zoomed to ${width}%`);
  await timelineRows(page).nth(1).locator(".expander").click();
  await eventually(outline, ["1 Request 1", "1 Script", "1 Request 2"]);
  await page.getByRole("button", { name: "Show in the conversation" }).click();
  await page.locator(".call-head:focus", { hasText: "Script" }).waitFor();
});

pageTest(
  "each request has its cost and cache share, and each loss its reason",
  async ({ page, model, daemon }) => {
    const session_id = await startAgent(page, "Spend");
    await model.reply({ script: "text(1)", usage: { fresh: 0, written: 10_000, output: 100 } });
    await model.reply({ script: "text(2)", usage: { fresh: 0, read: 10_000, written: 2500, output: 100 } });
    await model.reply({ text: "Missed.", usage: { fresh: 0, written: 13_000, output: 100 } });
    await waitForStatus(page, "Done");
    const request = await daemon.client();
    await request("session.set_model", { session_id, model: "anthropic/scripted-2" });
    await sendPrompt(page, "Again");
    await model.reply({ text: "Broke.", usage: { fresh: 0, written: 14_000, output: 100 } });
    await page.getByText("Broke.").waitFor();
    await page.getByRole("link", { name: "Cost" }).click();

    const rows = page.getByRole("listbox", { name: "Requests" }).getByRole("option");
    await waitForTexts(rows.locator(".share"), ["0%", "80%", "0%", "0%"]);
    await waitForTexts(rows.locator(".price"), ["$0.0520", "$0.0165", "$0.0670", "$0.0720"]);
    await waitForTexts(rows.locator(".remark"), [
      "The cache lost 12.5k tokens: the provider missed it, though the request extended the last",
      "The cache lost 13.0k tokens: the model changed, as was asked for",
    ]);
    const { total } = await request("session.status", { session_id });
    const figures = await page.locator(".cost-view dd:not(.note)").allTextContents();
    const [cost, , saved] = figures.map((figure) => Number(figure.replace("−", "-").replace("$", "")));
    assert(
      Math.abs(cost - total.cost_usd) < 0.001 && Math.abs(saved - total.cache.saved_usd) < 0.0001,
      `${figures}`,
    );
    assert.deepEqual([figures[1], figures[3]], ["20%", "2"]);
    await page.getByLabel("Only losses").check();
    await waitForTexts(rows.locator(".name"), ["Request 3", "Request 4"]);
  },
);

pageTest("a break that nothing in the session explains is a warning", async ({ page, model, daemon }) => {
  const session_id = await startAgent(page, "Spend");
  await model.reply({ text: "Once.", usage: { fresh: 0, written: 10_000 } });
  await waitForStatus(page, "Done");
  const request = await daemon.client();
  await request("session.stop", { session_id });
  daemon.configure("body = { temperature = 0.5 }\n");
  await sendPrompt(page, "Again");
  await model.reply({ text: "Twice.", usage: { fresh: 0, written: 11_000 } });
  await page
    .locator(".notice.warn", { hasText: "the request's settings changed, though the session did not" })
    .waitFor();
});
