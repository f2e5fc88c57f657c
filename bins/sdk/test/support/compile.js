import * as fs from "node:fs";
import { join } from "node:path";

import { consumer, execute } from "./world.js";

const modules = join(import.meta.dirname, "../../node_modules");

/** Compiles a file of the consumer's strictly, the SDK's declarations too. Gives the output's path. */
export async function compile(name, flags) {
  const tsc = [join(modules, "typescript/bin/tsc"), `${name}.ts`, "--strict", "--target", "es2022"];
  await execute(process.execPath, [...tsc, ...flags], { cwd: consumer }).catch((error) => {
    throw new Error(`${name}.ts does not compile:\n${error.stdout}`);
  });
  return join(consumer, `${name}.js`);
}

export function lendToConsumer(name) {
  fs.symlinkSync(join(modules, name), join(consumer, "node_modules", name));
}
