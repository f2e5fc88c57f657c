// Packs the SDK, installs it in a fresh folder, and runs the tests against that and $TROUPE_BIN.
// Arguments name the test files to run; the default is all.

import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const tests = import.meta.dirname;
const bin = process.env.TROUPE_BIN && resolve(process.env.INIT_CWD ?? ".", process.env.TROUPE_BIN);
if (!bin || !fs.existsSync(bin)) {
  console.error(`TROUPE_BIN must be the path of a built \`troupe\`; it is ${bin || "not set"}`);
  process.exit(1);
}

const scratch = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "sdk-")));
try {
  const consumer = join(scratch, "consumer");
  fs.cpSync(join(tests, "consumer"), consumer, { recursive: true });

  const npm = (cwd, ...args) => execFileSync("npm", [...args, "--loglevel=error"], { cwd });
  npm(join(tests, ".."), "pack", "--pack-destination", scratch);
  const tarball = fs.readdirSync(scratch).find((name) => name.endsWith(".tgz"));
  npm(consumer, "install", "--prefer-offline", "--no-audit", "--no-fund", join(scratch, tarball));

  const allFiles = fs.readdirSync(tests).filter((name) => name.endsWith(".test.js"));
  const files = process.argv.length > 2 ? process.argv.slice(2) : allFiles;
  const flags = ["--test", "--test-reporter=spec", "--test-concurrency=2", "--test-timeout=120000"];
  const { PATH } = process.env;
  const env = { PATH, HOME: scratch, TMPDIR: scratch, TROUPE_BIN: bin, CONSUMER: consumer };
  const options = { cwd: tests, env, stdio: "inherit" };
  process.exitCode = spawnSync(process.execPath, [...flags, ...files], options).status ?? 1;
} finally {
  fs.rmSync(scratch, { recursive: true, force: true });
}
