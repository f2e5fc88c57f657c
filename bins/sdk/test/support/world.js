import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

export const { TROUPE_BIN: bin, CONSUMER: consumer } = process.env;
if (!bin || !consumer) throw new Error("run the tests with `npm test`");

export const sdk = await import(join(consumer, "entry.js"));
export const execute = promisify(execFile);
export const model = "scripted/model.toml";
/** A turn that lasts until it is interrupted. */
export const endlessTurn = { delay: "1h", text: "Too late." };

/** A home and a project with a scripted model. Whatever a World starts ends with the test. */
export class World {
  #cleanUps = [];

  /** `script` is a list of the model's turns, or the scripted model's whole file. */
  constructor(test, script = []) {
    const root = fs.mkdtempSync(join(tmpdir(), "w"));
    this.home = join(root, "home");
    this.cwd = join(root, "project");
    this.env = { PATH: process.env.PATH, HOME: root, TROUPE_HOME: this.home };
    fs.mkdirSync(this.cwd);
    const file = Array.isArray(script) ? { turn: script } : script;
    this.write("model.toml", tomlPairs(file).join("\n"));
    test.after(async () => {
      for (const cleanUp of this.#cleanUps.reverse()) await cleanUp();
    });
  }

  defer(cleanUp) {
    this.#cleanUps.push(cleanUp);
  }

  write(name, text) {
    fs.writeFileSync(join(this.cwd, name), text);
  }

  /** Returns null if there is no such file. */
  read(name) {
    const path = join(this.cwd, name);
    return fs.existsSync(path) ? fs.readFileSync(path, "utf8") : null;
  }

  async troupe(...args) {
    return (await execute(bin, args, { cwd: this.cwd, env: this.env })).stdout;
  }

  async git(...args) {
    return (await execute("git", args, { cwd: this.cwd, env: this.env })).stdout;
  }

  /** Returns the daemon's address and a token. */
  async startDaemon(...flags) {
    // The test may have killed the daemon.
    this.defer(() => this.troupe("daemon", "stop").catch(() => {}));
    await this.troupe("daemon", "start", ...flags);
    return JSON.parse(await this.troupe("daemon", "token"));
  }

  async start(options) {
    return this.#closeAfterTest(await sdk.start({ cwd: this.cwd, env: this.env, ...options }));
  }

  async connect(options) {
    const { home, cwd, env } = this;
    return this.#closeAfterTest(await sdk.connect({ home, cwd, env, ...options }));
  }

  /** A client on one of the `transports`. */
  async client(transport) {
    if (transport === "stdio") return this.start();
    const endpoint = await this.startDaemon();
    return this.connect(transport === "WebSocket" ? endpoint : {});
  }

  #closeAfterTest(troupe) {
    this.defer(() => troupe.close());
    return troupe;
  }
}

export const transports = ["stdio", "Unix socket", "WebSocket"];

/** A session of the scripted model, in a Troupe child process. */
export async function openSession(test, script, options) {
  const world = new World(test, script);
  const troupe = await world.start();
  return { world, troupe, session: await troupe.open({ model, ...options }) };
}

function tomlPairs(table) {
  return Object.entries(table).map(([key, value]) => `${key} = ${toml(value)}`);
}

function toml(value) {
  if (Array.isArray(value)) return `[${value.map(toml).join(", ")}]`;
  return typeof value === "object" ? `{ ${tomlPairs(value).join(", ")} }` : JSON.stringify(value);
}
