// The real daemon, with a home, a project and a model of its own.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { Model } from "./model.mjs";

assert(process.env.TROUPE_BIN, "Set TROUPE_BIN to the troupe binary, such as target/debug/troupe");
const BINARY = resolve(process.env.TROUPE_BIN);

/** Prices that make sums easy to check, in dollars a million tokens. */
const CONFIG = `model = "anthropic/scripted"
[models."anthropic/scripted*"]
tool_mode = "script"
window = 200_000
# The fixed turns have no room for a check.
disabled_rules = ["unchecked_changes", "failed_check"]
prices = { input = 4, output = 20, cache_read = 0.2, cache_write = 5 }
`;

export class Daemon {
  root = mkdtempSync(join(tmpdir(), "troupe-page-"));
  home = join(this.root, "home");
  project = join(this.root, "shop");
  model = new Model();
  #sockets = [];

  static async create(files = {}) {
    const daemon = new Daemon();
    mkdirSync(daemon.home, { mode: 0o700 });
    mkdirSync(daemon.project);
    daemon.configure("");
    for (const [path, text] of Object.entries(files)) daemon.write(path, text);
    daemon.env = {
      PATH: "/usr/bin:/bin",
      HOME: daemon.root,
      TROUPE_HOME: daemon.home,
      ANTHROPIC_API_KEY: "dummy-key-for-tests",
      ANTHROPIC_BASE_URL: await daemon.model.listen(),
    };
    return daemon;
  }

  /** Writes the config file. `extraConfig` continues the scripted model's table. */
  configure(extraConfig) {
    writeFileSync(join(this.home, "config.toml"), CONFIG + extraConfig);
  }

  write(path, text) {
    mkdirSync(dirname(join(this.project, path)), { recursive: true });
    writeFileSync(join(this.project, path), text);
  }

  read(path) {
    return readFileSync(join(this.project, path), "utf8");
  }

  /** Runs `troupe` in the project, and returns its output. */
  async run(...args) {
    const running = promisify(execFile)(BINARY, args, { cwd: this.project, env: this.env });
    running.child.stdin.end();
    return (await running).stdout.trim();
  }

  /** Starts the daemon if need be, and returns a link with a new ticket. */
  link() {
    return this.run("daemon", "open", "--print");
  }

  /** Returns a function that makes requests over the Unix socket, as another client. */
  async client() {
    const socket = connect(join(this.home, "daemon", "socket"));
    this.#sockets.push(socket);
    await once(socket, "connect");

    const waiters = new Map();
    createInterface({ input: socket }).on("line", (line) => {
      const { id, result, error } = JSON.parse(line);
      if (error) waiters.get(id).reject(new Error(error.message));
      else waiters.get(id).resolve(result);
    });

    const request = (method, params = {}) =>
      new Promise((resolve, reject) => {
        const id = waiters.size + 1;
        waiters.set(id, { resolve, reject });
        socket.write(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`);
      });
    await request("hello", { protocol: 1, context: { cwd: this.project, env: this.env } });
    return request;
  }

  async crash() {
    const request = await this.client();
    const { pid } = await request("daemon.status");
    process.kill(pid, "SIGKILL");
  }

  stop() {
    for (const socket of this.#sockets.splice(0)) socket.destroy();
    return this.run("daemon", "stop");
  }

  async remove() {
    try {
      await this.stop();
    } finally {
      this.model.close();
      rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
    }
  }
}
