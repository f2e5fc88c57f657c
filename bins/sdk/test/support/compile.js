import * as fs from "node:fs";
import { join } from "node:path";

import { consumer, execute } from "./world.js";

const modules = join(import.meta.dirname, "../../node_modules");

/** Compiles a consumer's file, and the SDK's declarations, in strict mode. Returns the output path. */
export async function compile(name, flags) {
  const tsc = [join(modules, "typescript/bin/tsc"), `${name}.ts`, "--strict", "--target", "es2022"];
  await execute(process.execPath, [...tsc, ...flags], { cwd: consumer }).catch((error) => {
    throw new Error(`${name}.ts does not compile:\n${error.stdout}`);
  });
  return join(consumer, `${name}.js`);
}

/** Makes one of the SDK's development dependencies available to the consumer. */
export function linkIntoConsumer(name) {
  fs.symlinkSync(join(modules, name), join(consumer, "node_modules", name));
}
