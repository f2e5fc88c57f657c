import { spawn } from "node:child_process";

import { ignore } from "../error.js";
import { type Dial, disconnected, unreachable } from "../transport.js";
import { readLines } from "./lines.js";

/** How long Troupe gets to stop its sessions and settle their worktrees. */
const STOP_MS = 30_000;
const STDERR_CHARS = 2000;

export function dialChild(bin: string, env: Record<string, string | undefined>): Dial {
  return (receiver) => {
    const child = spawn(bin, ["daemon", "stdio"], { env });
    let failure: NodeJS.ErrnoException | undefined;
    let deadline: NodeJS.Timeout | undefined;
    let hasSpoken = false;
    let stderr = "";

    readLines(child.stdout, (line) => {
      hasSpoken = true;
      receiver.message(line);
    });
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      stderr = (stderr + text).slice(-STDERR_CHARS);
    });
    // A broken pipe means that it has ended, and `close` says how.
    child.stdin.on("error", ignore);
    child.on("error", (error) => (failure = error));
    child.on("close", (code, signal) => {
      clearTimeout(deadline);
      const how = signal ? `was ended by ${signal}` : `exited with code ${String(code)}`;
      const ending = [`\`${bin} daemon stdio\` ${how}`, stderr.trim()].filter(Boolean).join(": ");
      if (failure) receiver.ended(unreachable(whyNotStarted(bin, failure), failure));
      else receiver.ended(hasSpoken ? disconnected(ending) : unreachable(ending));
    });

    return {
      send: (message) => void child.stdin.write(`${message}\n`),
      close() {
        child.stdin.end();
        deadline = setTimeout(() => child.kill("SIGKILL"), hasSpoken ? STOP_MS : 0);
      },
    };
  };
}

function whyNotStarted(bin: string, error: NodeJS.ErrnoException): string {
  return error.code === "ENOENT"
    ? `\`${bin}\` was not found: install Troupe, or give its path as \`bin\` or TROUPE_BIN`
    : `could not start \`${bin}\`: ${error.message}`;
}
