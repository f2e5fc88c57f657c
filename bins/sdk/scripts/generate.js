// Makes src/protocol.ts from the daemon's JSON Schema. With --check, only fails if it is stale.

import { readFile, writeFile } from "node:fs/promises";
import { compile } from "json-schema-to-typescript";

const source = new URL("../../daemon/protocol.schema.json", import.meta.url);
const target = new URL("../src/protocol.ts", import.meta.url);

/** `Record` would hide TypeScript's own. */
const typeName = (name) => (name === "Record" ? "JournalRecord" : name);
const withoutRustLinks = (text) =>
  text.replace(/\[([^\]]+)\]\(crate::[^)]+\)|\[(`[^`]+`)\]/g, "$1$2");
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

/** The compiler reads draft 4, where `$ref` and `oneOf` hide their siblings, and tuples use `items`. */
function lower(schema) {
  if (schema === true) return { tsType: "unknown" };
  const { description, $ref, oneOf, anyOf, properties, prefixItems, ...own } = schema;
  delete own.default;
  if (properties) own.properties = mapValues(properties, lower);
  if (own.items) own.items = lower(own.items);
  if (prefixItems) own.items = prefixItems.map(lower);
  if (own.additionalProperties) own.additionalProperties = lower(own.additionalProperties);

  const parts = [];
  if ($ref) parts.push({ tsType: typeName($ref.split("/").at(-1)) });
  if (oneOf ?? anyOf) parts.push({ anyOf: (oneOf ?? anyOf).map(lower) });
  const isBareObject = own.type === "object" && !properties && !own.additionalProperties;
  if (own.type && !isBareObject) parts.push(own);
  if (parts.length === 0)
    parts.push({ tsType: isBareObject ? "Record<string, never>" : "unknown" });
  return {
    ...(parts.length === 1 ? parts[0] : { allOf: parts }),
    ...(description && { description: withoutRustLinks(description) }),
  };
}

const table = (properties) => ({ type: "object", properties, required: Object.keys(properties) });

const protocol = JSON.parse(await readFile(source, "utf8"));
const definitions = {
  Methods: table(mapValues(protocol.methods, table)),
  Notifications: table(mapValues(protocol.notifications, table)),
  ...protocol.$defs,
};
const options = { additionalProperties: false, bannerComment: "", style: { printWidth: 100 } };
const sections = [
  "// Generated from bins/daemon/protocol.schema.json by `npm run generate`. Do not edit.\n",
  `export const VERSION = ${protocol.version};\n`,
];
for (const [name, schema] of Object.entries(definitions)) {
  sections.push(await compile(lower(schema), typeName(name), options));
}
const made = sections.join("\n");

if (!process.argv.includes("--check")) {
  await writeFile(target, made);
} else if (made !== (await readFile(target, "utf8"))) {
  console.error("src/protocol.ts is stale: run `npm run generate` in bins/sdk");
  process.exitCode = 1;
}
