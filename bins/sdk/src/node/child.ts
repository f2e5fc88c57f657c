import { spawn } from "node:child_process";

import { ignore } from "../error.js";
import { type Dial, disconnected, unreachable } from "../transport.js";
import { readLines } from "./lines.js";

/** How long Troupe gets to stop its sessions and clean up their worktrees. */
const STOP_TIMEOUT_MS = 30_000;
/** How much of the end of stderr an error message includes. */
const STDERR_TAIL_CHARS = 2000;

/** Runs `troupe daemon stdio` as a child process, and talks to it over its pipes. */
export function dialChild(bin: string, env: Record<string, string | undefined>): Dial {
  return (receiver) => {
    const child = spawn(bin, ["daemon", "stdio"], { env });
    let spawnError: NodeJS.ErrnoException | undefined;
    let killTimer: NodeJS.Timeout | undefined;
    let hasResponded = false;
    let stderr = "";

    readLines(child.stdout, (line) => {
      hasResponded = true;
      receiver.onMessage(line);
    });
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      stderr = (stderr + text).slice(-STDERR_TAIL_CHARS);
    });
    // A broken pipe means that the child has exited, which the `close` event reports.
    child.stdin.on("error", ignore);
    child.on("error", (error) => (spawnError = error));
    child.on("close", (code, signal) => {
      clearTimeout(killTimer);
      const exit = signal ? `was ended by ${signal}` : `exited with code ${String(code)}`;
      const description = [`\`${bin} daemon stdio\` ${exit}`, stderr.trim()]
        .filter(Boolean)
        .join(": ");
      if (spawnError)
        receiver.onClose(unreachable(describeSpawnError(bin, spawnError), spawnError));
      else if (hasResponded) receiver.onClose(disconnected(description));
      else receiver.onClose(unreachable(description));
    });

    return {
      send: (message) => void child.stdin.write(`${message}\n`),
      close() {
        child.stdin.end();
        killTimer = setTimeout(() => child.kill("SIGKILL"), hasResponded ? STOP_TIMEOUT_MS : 0);
      },
    };
  };
}

function describeSpawnError(bin: string, error: NodeJS.ErrnoException): string {
  return error.code === "ENOENT"
    ? `\`${bin}\` was not found: install Troupe, or give its path as \`bin\` or TROUPE_BIN`
    : `could not start \`${bin}\`: ${error.message}`;
}
