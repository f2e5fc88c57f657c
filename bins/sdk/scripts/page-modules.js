// Compiles the SDK modules that the daemon's page imports. The output is checked in, so that
// building Troupe needs no Node.js.

import { posix } from "node:path";
import ts from "typescript";

/** The modules that the page imports. Their own imports are compiled too. */
const ENTRY_MODULES = ["browser/websocket.js", "connection.js", "error.js", "subscription.js"];

const compilerOptions = {
  module: ts.ModuleKind.ES2022,
  newLine: ts.NewLineKind.LineFeed,
  removeComments: true,
  target: ts.ScriptTarget.ES2022,
  verbatimModuleSyntax: true,
};

/**
 * Returns the JavaScript of each module, by its path within the page's `sdk` folder.
 * @param {(path: string) => string} readSource Reads a file of the SDK's `src` folder.
 * @returns {Map<string, string>}
 */
export function generatePageModules(readSource) {
  const modules = new Map();
  // Iterating over a Set also visits the paths that are added on the way.
  const paths = new Set(ENTRY_MODULES);
  for (const path of paths) {
    const sourcePath = path.replace(/\.js$/, ".ts");
    const { outputText } = ts.transpileModule(readSource(sourcePath), { compilerOptions });
    const banner = `// Generated from bins/sdk/src/${sourcePath} by \`npm run generate\`. Do not edit.`;
    modules.set(path, `${banner}\n\n${outputText}`);

    for (const { fileName } of ts.preProcessFile(outputText).importedFiles) {
      paths.add(posix.join(posix.dirname(path), fileName));
    }
  }
  return modules;
}
