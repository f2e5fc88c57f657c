// A user's program, which must type-check against the packed types, and then runs.

import { start, tool, TroupeError, type protocol, type Session } from "troupe-sdk";
import { z } from "zod";

const shelves: Record<string, number> = { bolt: 120, nut: 75 };
const stock = tool({
  description: "How many of a part are in stock.",
  input: z.object({ part: z.string() }),
  output: z.object({ count: z.number() }),
  readOnly: true,
  run: ({ part }) => ({ count: shelves[part.toLowerCase()] ?? 0 }),
});

await using troupe = await start();
await using session = await troupe.open({
  model: "scripted/model.toml",
  tools: { stock, double: ({ n }: { n: number }) => n * 2, today: () => "Monday" },
  onApproval: ({ tool }) => (tool.startsWith("mcp__app") ? "allow" : "deny"),
});

const schema = z.object({ part: z.string(), count: z.number() });
const run = session.run("What must we order?", { schema });
for await (const update of run) {
  if (update.type === "tool_result") console.log(update.tool, update.output.is_error);
}
const { structured } = await run;
const count: number | undefined = structured?.count;
const stored: protocol.Summary[] = await troupe.request("session.list", {});
console.log(count, stored.length);

export async function mistakes(session: Session, error: TroupeError): Promise<unknown[]> {
  const typed = await session.run<{ a: 1 }>("", { schema: { type: "object" } });
  return [
    typed.structured?.a satisfies 1 | undefined,
    error.data.kind === "no_key" && error.data.variable.length,
    // @ts-expect-error: it has no such field
    structured?.price,
    // @ts-expect-error: a run that is not done has no value
    structured.count,
    // @ts-expect-error: without a schema nothing is known of it
    (await session.run("")).structured.a,
    // @ts-expect-error: there is no such level
    session.setAuto("total"),
    // @ts-expect-error: there is no such method
    troupe.request("session.fly", {}),
    // @ts-expect-error: the id is missing
    troupe.request("session.status", {}),
    // @ts-expect-error: the input has no such field
    tool({ input: schema, run: ({ price }) => price }),
    // @ts-expect-error: the result does not fit the output
    tool({ output: schema, run: () => ({ part: 1 }) }),
  ];
}
