import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";

import { openSession } from "./support/world.js";

test("an answer is asked for again until it fits a plain JSON Schema", async (t) => {
  const { session } = await openSession(t, [{ text: '{"count": "3"}' }, { text: '{"count": 3}' }]);
  const schema = { type: "object", properties: { count: { type: "number" } }, required: ["count"] };
  const result = await session.run("Count", { schema });
  assert.deepEqual(result.structured, { count: 3 });
  assert.equal(result.tally.turns, 2);
});

test("a library's schema holds the model, and then applies its defaults and transforms", async (t) => {
  const { session } = await openSession(t, [{ text: '{"tags": 1}' }, { text: '{"tags": "a,b"}' }]);
  const tags = z.string().transform((text) => text.split(","));
  const result = await session.run("Tag", { schema: z.object({ tags, n: z.number().default(7) }) });
  assert.deepEqual(result.structured, { tags: ["a", "b"], n: 7 });
});

test("a check that JSON Schema cannot express is still made", async (t) => {
  const { session } = await openSession(t, [{ text: '{"n": 3}' }]);
  const schema = z.object({ n: z.number().refine((n) => n % 2 === 0, "must be even") });
  await assert.rejects(session.run("Pick", { schema }), {
    data: { kind: "misfit", value: { n: 3 } },
    message: "the answer does not fit its schema: n: must be even",
  });
});

test("a run that is not done has no value", async (t) => {
  const { session } = await openSession(t, [{ expect: "unsaid", text: "{}" }]);
  const result = await session.run("Go", { schema: z.object({}) });
  assert.deepEqual([result.outcome.status, result.structured], ["failed", null]);
});

test("a schema that cannot be used is refused before anything is spent", async (t) => {
  const { session } = await openSession(t, []);
  const assertRefused = (schema, message) =>
    assert.rejects(session.run("Go", { schema }), { message });
  await assertRefused(
    z.object({ when: z.date() }),
    /schema of the answer has no JSON Schema: Date/,
  );
  await assertRefused({ "~standard": { vendor: "old", validate() {} } }, /this old schema lacks/);
  await assertRefused({ count: "number" }, /has no `type`/);
  assert.equal((await session.status()).total.turns, 0);
});
