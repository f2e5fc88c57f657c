// Turns the daemon's JSON Schema into TypeScript types.

import { compile } from "json-schema-to-typescript";

const COMPILE_OPTIONS = {
  additionalProperties: false,
  bannerComment: "",
  style: { printWidth: 100 },
};

/**
 * Returns the text of src/protocol.ts.
 * @param {any} protocol The parsed protocol.schema.json.
 * @returns {Promise<string>}
 */
export async function generateProtocolTypes(protocol) {
  const definitions = {
    Methods: objectSchema(mapValues(protocol.methods, objectSchema)),
    Notifications: objectSchema(mapValues(protocol.notifications, objectSchema)),
    ...protocol.$defs,
  };

  const sections = [
    "// Generated from bins/daemon/protocol.schema.json by `npm run generate`. Do not edit.\n",
    `export const VERSION = ${protocol.version};\n`,
  ];
  for (const [name, schema] of Object.entries(definitions)) {
    sections.push(await compile(toDraft4(schema), typeName(name), COMPILE_OPTIONS));
  }
  return sections.join("\n");
}

/**
 * The compiler reads draft 4, where `$ref` and `oneOf` hide their siblings, and tuples use `items`.
 * @param {any} schema
 * @returns {object}
 */
function toDraft4(schema) {
  if (schema === true) return { tsType: "unknown" };

  const { description, $ref, oneOf, anyOf, properties, prefixItems, ...rest } = schema;
  delete rest.default;
  if (properties) rest.properties = mapValues(properties, toDraft4);
  if (rest.items) rest.items = toDraft4(rest.items);
  if (prefixItems) rest.items = prefixItems.map(toDraft4);
  if (rest.additionalProperties) rest.additionalProperties = toDraft4(rest.additionalProperties);

  const variants = oneOf ?? anyOf;
  const isEmptyObject = rest.type === "object" && !properties && !rest.additionalProperties;
  const parts = [];
  if ($ref) parts.push({ tsType: typeName($ref.split("/").at(-1)) });
  if (variants) parts.push({ anyOf: variants.map(toDraft4) });
  if (rest.type && !isEmptyObject) parts.push(rest);
  if (parts.length === 0) {
    parts.push({ tsType: isEmptyObject ? "Record<string, never>" : "unknown" });
  }

  const converted = parts.length === 1 ? parts[0] : { allOf: parts };
  return description ? { ...converted, description: stripRustLinks(description) } : converted;
}

/**
 * Renames `Record`, which would hide TypeScript's own type of that name.
 * @param {string} name
 */
function typeName(name) {
  return name === "Record" ? "JournalRecord" : name;
}

/** @param {string} text */
function stripRustLinks(text) {
  return text.replace(/\[([^\]]+)\]\(crate::[^)]+\)|\[(`[^`]+`)\]/g, "$1$2");
}

/**
 * Returns the schema of an object that requires all of these properties.
 * @param {Record<string, unknown>} properties
 */
function objectSchema(properties) {
  return { type: "object", properties, required: Object.keys(properties) };
}

/**
 * @param {Record<string, any>} object
 * @param {(value: any) => unknown} transform
 */
function mapValues(object, transform) {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, transform(value)]));
}
