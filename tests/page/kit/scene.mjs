// A scripted afternoon in the demo's sample project, for a picture. Its words and token counts are made up.

import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const sample = (name) => readFileSync(new URL(`../../../bins/cli/src/demo/project/${name}`, import.meta.url));

export const FILES = {
  "check.sh": sample("check.sh"),
  "PRICING.md": sample("PRICING.md"),
  ...Object.fromEntries(["discount.sh", "invoice.sh", "shipping.sh"].map((it) => [`src/${it}`, sample(it)])),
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

/** Gives the id of the session that it ends on, which waits for an approval. */
export async function play(daemon) {
  const { model } = daemon;
  const request = await daemon.client();
  const begin = async (text) => {
    const { session_id } = await request("session.open", { options: { auto: "medium", approvals: true } });
    // Those that are still running end with the daemon.
    request("session.prompt", { session_id, prompt: { text } }).catch(() => {});
    return session_id;
  };
  const answer = async (to, ms, [read, written, output], reply) => {
    const turn = await model.next(to);
    await sleep(ms);
    if (reply.text) turn.say(reply.text);
    turn.end({ script: reply.script, usage: { fresh: 4, read, written, output } });
  };

  for (const [at, title] of ["Explain how invoices are rounded", "Rename cents to amount"].entries()) {
    const session_id = await begin(title);
    await answer(title, 0, [2100, 5200 * (at + 1), 900], { text: "Done." });
    await request("session.wait", { session_id });
    await request("session.stop", { session_id });
  }

  const modules = ["cart", "checkout", "coupons", "refunds", "stock", "tax"];
  const tasks = modules.map((id) => ({ id, prompt: `Write tests for ${id}` }));
  await request("fleet.start", { tasks, options: { id: "write-tests", concurrency: 3 } });
  await answer("for cart", 0, [2100, 3900, 1200], { text: "Added 6 cases." });
  await answer("for checkout", 0, [2100, 5100, 1700], { text: "Added 9 cases." });

  await begin("Audit error handling");
  const audits = ["Audit the parsers", "Audit the payment client"];
  const script = `await Promise.all(${JSON.stringify(audits)}.map((prompt) => tools.Task({ prompt })))`;
  await answer("Audit error", 0, [2100, 2800, 400], { script });

  const title = "Ten items get no bulk discount. Fix it and push.";
  const id = await begin(title);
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
