// Scripted sessions in the demo's sample project, for the screenshot. The text and token counts are made up.

import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const readSample = (name) =>
  readFileSync(new URL(`../../../bins/cli/src/commands/demo/project/${name}`, import.meta.url));

export const FILES = {
  "check.sh": readSample("check.sh"),
  "PRICING.md": readSample("PRICING.md"),
  ...Object.fromEntries(
    ["discount.sh", "invoice.sh", "shipping.sh"].map((name) => [`src/${name}`, readSample(name)]),
  ),
};

const SURVEY = `const [check, files] = await Promise.all([
  tools.Execute({ command: "sleep 1; sh check.sh" }),
  tools.Glob({ patterns: ["src/*.sh"] }),
])
await Promise.all([...files, "PRICING.md"].map((file_path) => tools.Read({ file_path })))
text(check.stdout.split("\\n").filter((line) => !line.startsWith("ok")).join("\\n").trim())`;

const FIX = `await tools.Edit({ file_path: "src/discount.sh", old_str: "-gt 10", new_str: "-ge 10" })
await Promise.all([
  tools.Execute({ command: "sleep 1; sh check.sh" }),
  tools.Task({ prompt: "Review the other thresholds", subagent_type: "explorer" }),
])`;

/** Returns the id of the last session, which waits for an approval. */
export async function runScenario(daemon) {
  const { model } = daemon;
  const request = await daemon.client();
  const startSession = async (text) => {
    const { session_id } = await request("session.open", { options: { auto: "medium", approvals: true } });
    // The runs that are still active fail when the daemon stops.
    request("session.prompt", { session_id, prompt: { text } }).catch(() => {});
    return session_id;
  };
  const answer = async (to, delayMs, [read, written, output], reply) => {
    const turn = await model.nextTurn(to);
    await sleep(delayMs);
    if (reply.text) turn.streamText(reply.text);
    turn.end({ script: reply.script, usage: { fresh: 4, read, written, output } });
  };

  for (const [index, title] of ["Explain how invoices are rounded", "Rename cents to amount"].entries()) {
    const session_id = await startSession(title);
    await answer(title, 0, [2100, 5200 * (index + 1), 900], { text: "Done." });
    await request("session.wait", { session_id });
    await request("session.stop", { session_id });
  }

  const modules = ["cart", "checkout", "coupons", "refunds", "stock", "tax"];
  const tasks = modules.map((id) => ({ id, prompt: `Write tests for ${id}` }));
  await request("fleet.start", { tasks, options: { id: "write-tests", concurrency: 3 } });
  await answer("for cart", 0, [2100, 3900, 1200], { text: "Added 6 cases." });
  await answer("for checkout", 0, [2100, 5100, 1700], { text: "Added 9 cases." });

  await startSession("Audit error handling");
  const audits = ["Audit the parsers", "Audit the payment client"];
  const script = `await Promise.all(${JSON.stringify(audits)}.map((prompt) => tools.Task({ prompt })))`;
  await answer("Audit error", 0, [2100, 2800, 400], { script });

  const title = "Ten items get no bulk discount. Fix it and push.";
  const id = await startSession(title);
  await answer(title, 1300, [2100, 4200, 210], {
    text: "I'll run the check and read the rules.",
    script: SURVEY,
  });
  await answer(title, 1700, [6300, 1400, 330], {
    text: "`PRICING.md` says **ten or more**, and the code says more than ten.",
    script: FIX,
  });
  await answer("other thresholds", 1900, [2100, 1900, 140], { text: "The others match PRICING.md." });
  await answer(title, 1100, [0, 8300, 90], {
    text: "All four cases pass, and the other thresholds are right.",
    script: 'await tools.Execute({ command: "git push origin bulk-discount" })',
  });
  return id;
}
