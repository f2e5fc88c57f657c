import assert from "node:assert/strict";
import { pageTest, startAgent, waitForStatus, waitForTexts } from "./kit/index.mjs";

const MARKUP = '<img src="/trap" onerror="window.isHit = true"><script>window.isHit = true</script>';

pageTest("markup from a model, a tool or a file stays text in every view", async ({ page, model, link }) => {
  const { origin } = new URL(link);
  const fetched = [];
  page.on("request", (request) => fetched.push(request.url()));
  await startAgent(page, MARKUP, "low");
  const script = `const markup = ${JSON.stringify(MARKUP)}
    await tools.Create({ file_path: "<b>.html", content: markup })
    await tools.TodoWrite({ todos: [{ content: markup, status: "completed" }] })
    text(markup)`;
  await model.reply({ script });
  const links = `[run](javascript:window.isHit=true) [data](data:text/html,x) [here](/trap) ![seen](${origin}/trap)`;
  await model.reply({ text: `${MARKUP}\n\n${links}` });
  await waitForStatus(page, "Done");

  for (const selector of [
    "h1",
    ".prompt",
    ".tree-row .title",
    ".diff ins",
    ".output-preview",
    ".todos li",
    ".markdown p:first-child",
  ]) {
    await waitForTexts(page.locator(selector), [MARKUP]);
  }
  const anchors = await page
    .locator(".markdown a")
    .evaluateAll((nodes) => nodes.map(({ text, href, rel }) => [text, href, rel]));
  assert.deepEqual(anchors, [["seen", `${origin}/trap`, "noopener noreferrer"]]);
  await page.getByRole("link", { name: "Timeline" }).click();
  await page.locator(".span", { hasText: "Create <b>.html" }).waitFor();
  assert.equal(await page.locator("main :is(img, script)").count(), 0);
  assert.equal(await page.evaluate(() => window.isHit), undefined);
  assert.deepEqual(
    fetched.filter((url) => url.includes("trap")),
    [],
  );
});

pageTest(
  "an approval shows what cannot be seen, and a file cannot forge a diff's header",
  async ({ page, model }) => {
    await startAgent(page, "Try");
    const command = "touch a\u202eb\u200b \u001b[2K\rc\ntouch d";
    await model.reply({ script: `await tools.Execute({ command: ${JSON.stringify(command)} })` });
    const card = page.getByRole("region", { name: "Waiting for you" });
    await waitForTexts(card.locator(".code"), ["touch a\\u{202e}b\\u{200b} \\u{1b}[2K\\rc\ntouch d"]);
    assert.match(await card.getByRole("heading").textContent(), /a command of 2 lines/);
    for (const character of "\u202e\u200b\u001b\r") assert(!(await card.textContent()).includes(character));
    await page.getByRole("button", { name: "Deny" }).click();

    await model.reply({
      script: 'await tools.Edit({ file_path: "real.txt", old_str: "-- old.txt", new_str: "++ other.txt" })',
    });
    await waitForTexts(card.locator(".path, del, ins"), ["real.txt", "-- old.txt", "++ other.txt"]);
  },
  { files: { "real.txt": "-- old.txt\n" } },
);

pageTest("Markdown is drawn, however it is nested or left open", async ({ page, model }) => {
  await startAgent(page, "Write");
  const text = [
    "# Title\nSome *slanted*, `a_b_c`, snake_case_name and 2 * 3 * 4.",
    "1. one\n   - inner\n2. two",
    "| Item | Price |\n|---|--:|\n| a \\| b | 3 |",
    "> quoted",
    `${">".repeat(5000)} deep ${"[".repeat(20_000)}`,
    "```js\nconst open = '**'",
  ];
  await model.reply({ text: text.join("\n\n") });
  await waitForStatus(page, "Done");
  const within = (selector) => page.locator(".markdown").locator(selector);
  await waitForTexts(within("h2, em, code"), ["Title", "slanted", "a_b_c"]);
  await waitForTexts(within("ol > li > p"), ["one", "two"]);
  await waitForTexts(within("ol ul li"), ["inner"]);
  await waitForTexts(within("td"), ["a | b", "3"]);
  await waitForTexts(within(".right"), ["Price", "3"]);
  assert.equal(await within("blockquote").first().textContent(), "quoted");
  await waitForTexts(within("pre"), ["const open = '**'"]);
});
