// A user's page, which must type-check without Node's types, and then runs in a browser.

import { connect, tool, TroupeError, type Endpoint } from "troupe-sdk/browser";

export async function converse(endpoint: Endpoint) {
  await using troupe = await connect(endpoint);
  await using session = await troupe.open({
    model: "scripted/model.toml",
    tools: { title: tool({ run: () => document.title }) },
    onApproval: () => "allow",
  });
  const run = session.run("What is this page called?");
  for await (const update of run) {
    if (update.type === "text_delta") document.body.append(update.text);
  }
  return { outcome: (await run).outcome, cwd: troupe.about.cwd };
}

export async function connectionError(endpoint: Endpoint) {
  try {
    await (await connect(endpoint)).close();
    return null;
  } catch (error) {
    if (error instanceof TroupeError) return { kind: error.kind, message: error.message };
    throw error;
  }
}
