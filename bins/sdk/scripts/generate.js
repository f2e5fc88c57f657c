// Writes src/protocol.ts, and the daemon's page's copy of the connection code.
// With --check, writes nothing and fails if any of these files is stale.

import * as fs from "node:fs";
import { dirname, join, relative } from "node:path";

import { generatePageModules } from "./page-modules.js";
import { generateProtocolTypes } from "./protocol-types.js";

const sdkFolder = dirname(import.meta.dirname);
const schemaPath = join(sdkFolder, "../daemon/protocol.schema.json");
const protocolPath = join(sdkFolder, "src/protocol.ts");
const pageModulesFolder = join(sdkFolder, "../daemon/page/sdk");

/** @param {string} path */
function readText(path) {
  return fs.readFileSync(path, "utf8");
}

/** @returns {Promise<Map<string, string>>} The text that each generated file should have. */
async function generateFiles() {
  const protocolTypes = await generateProtocolTypes(JSON.parse(readText(schemaPath)));
  const files = new Map([[protocolPath, protocolTypes]]);

  /** @param {string} name */
  const readSource = (name) => {
    const path = join(sdkFolder, "src", name);
    return files.get(path) ?? readText(path);
  };
  for (const [name, text] of generatePageModules(readSource)) {
    files.set(join(pageModulesFolder, name), text);
  }
  return files;
}

/**
 * Returns the paths of the files that differ, are missing, or are left over.
 * @param {Map<string, string>} files
 */
function findStaleFiles(files) {
  const stale = [];
  for (const [path, text] of files) {
    if (!fs.existsSync(path) || readText(path) !== text) stale.push(path);
  }
  if (!fs.existsSync(pageModulesFolder)) return stale;

  for (const name of fs.readdirSync(pageModulesFolder, { recursive: true })) {
    const path = join(pageModulesFolder, name);
    if (fs.statSync(path).isFile() && !files.has(path)) stale.push(path);
  }
  return stale;
}

const isCheck = process.argv.includes("--check");
const files = await generateFiles();
for (const path of findStaleFiles(files)) {
  const text = files.get(path);
  if (isCheck) {
    console.error(`${relative(sdkFolder, path)} is stale: run \`npm run generate\` in bins/sdk`);
    process.exitCode = 1;
  } else if (text === undefined) {
    fs.rmSync(path);
  } else {
    fs.mkdirSync(dirname(path), { recursive: true });
    fs.writeFileSync(path, text);
  }
}
