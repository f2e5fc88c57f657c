import assert from "node:assert/strict";
import { eventually, pageTest, startAgent, waitForStatus, waitForTexts } from "./kit/index.mjs";

async function assertFewerElementsThan(page, limit) {
  const elements = await page.locator("*").count();
  assert(elements < limit, `${elements} elements`);
}

const FLEET_MODEL = `[[session]]
prompt = "quick"
[[session.turn]]
text = "Quickly done."

[[session]]
prompt = "slow"
[[session.turn]]
delay = "3m"
text = "Slowly done."
`;

pageTest(
  "a fleet of 1,000 running agents takes few elements, and each can be reached",
  async ({ page, daemon }) => {
    const request = await daemon.client();
    const tasks = Array.from({ length: 1001 }, (_, index) => ({
      id: `task${index}`,
      prompt: index ? `slow ${index}` : "quick",
    }));
    await request("fleet.start", {
      tasks,
      model: "scripted/model.toml",
      options: { id: "sweep", concurrency: 1000 },
    });
    await page.getByText("1,000 agents at work").waitFor();
    const tree = page.getByRole("tree", { name: "Agents" });
    await tree.getByRole("treeitem", { name: /sweep/ }).click();
    await page.keyboard.press("ArrowRight");
    await tree.getByRole("treeitem", { name: /task0 Quickly done/ }).waitFor();
    await waitForTexts(page.locator(".chip:visible"), ["All1,001", "Running1,000", "Done1"]);
    await assertFewerElementsThan(page, 1500);

    // The last task starts only when the first has ended, so its row may be a refresh behind.
    await eventually(async () => {
      await page.keyboard.press("End");
      return (await tree.locator(".title").allTextContents()).includes("task1000");
    }, true);
    await page.keyboard.press("End");
    await page.keyboard.press("Enter");
    await waitForTexts(page.locator(".prompt"), ["slow 1000"]);
    await page.getByRole("button", { name: "Interrupt" }).click();
    await waitForStatus(page, "Interrupted");
    await page.getByLabel("Filter agents").fill("task777");
    await waitForTexts(tree.locator(".title"), ["sweep", "task777"]);

    await page.getByRole("link", { name: "task1000 in sweep" }).click();
    await page.getByRole("button", { name: /^Done/ }).click();
    await waitForTexts(page.locator(".task .name"), ["task0"]);
    await page.getByRole("button", { name: "Cancel" }).click();
    await page.getByRole("button", { name: "Resume" }).waitFor();
    await page.getByText("0 agents at work", { exact: true }).waitFor();
  },
  { files: { "model.toml": FLEET_MODEL } },
);

const TURNS = 400;
const LONG_MODEL = Array.from(
  { length: TURNS },
  (_, index) => `[[turn]]\ntext = "Step ${index}."\nscript = "text(${index})"\n`,
).join("");

pageTest(
  "a long stored session shows its end, and the rest on request",
  async ({ page, daemon }) => {
    await daemon.run("exec", "-m", "scripted/model.toml", "Take many steps");
    await page.getByRole("treeitem", { name: /Take many steps/ }).click();
    const texts = page.locator(".markdown");
    await eventually(() => texts.last().textContent(), "The end.");
    const isInSight = (node) =>
      node.getBoundingClientRect().bottom <= node.closest(".scroller").getBoundingClientRect().bottom;
    await eventually(() => texts.last().evaluate(isInSight), true);
    await assertFewerElementsThan(page, 1500);

    const earlier = page.getByRole("button", { name: /Show earlier/ });
    while (await earlier.isVisible()) await earlier.dispatchEvent("click");
    assert.equal(await texts.first().textContent(), "Step 0.");
    await assertFewerElementsThan(page, 4000);
    await page.getByRole("button", { name: "Jump to latest" }).click();
    assert.equal(await texts.last().textContent(), "The end.");

    for (const name of ["Timeline", "Cost"]) {
      await page.getByRole("link", { name }).click();
      await page
        .locator(".inspector .list:visible")
        .getByText(`Request ${TURNS + 1}`)
        .waitFor();
      await assertFewerElementsThan(page, 2500);
    }
  },
  { files: { "model.toml": `${LONG_MODEL}[[turn]]\ntext = "The end."\n` } },
);

pageTest(
  "a Script of 1,000 calls takes few elements",
  async ({ page, model }) => {
    await startAgent(page, "Read a lot");
    await model.reply({
      script: 'await Promise.all(Array.from({ length: 1000 }, () => tools.Read({ file_path: "a.txt" })))',
    });
    await model.reply({ text: "Read." });
    await page.getByRole("button", { name: /Read ×1000/ }).click();
    await page.getByRole("button", { name: "900 more calls" }).waitFor();
    await assertFewerElementsThan(page, 3000);
  },
  { files: { "a.txt": "a" } },
);
