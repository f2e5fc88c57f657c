import { homedir } from "node:os";
import { join, resolve } from "node:path";

import type { Abortable } from "../abort.js";
import { TroupeError } from "../error.js";
import type { Context } from "../protocol.js";
import type { Endpoint } from "../transport.js";
import { Troupe } from "../troupe.js";
import { dialChild } from "./child.js";
import { dialSocket } from "./socket.js";
import { dialWebSocket } from "./websocket.js";

export * from "../api.js";

export interface ClientOptions extends Omit<Context, "cwd" | "env">, Abortable {
  /** The folder that sessions work in; this process's unless set. Null leaves it to the daemon. */
  cwd?: string | null;
  /** The sessions' whole environment, with API keys; this process's unless set. Null leaves it to the daemon. */
  env?: Record<string, string | undefined> | null;
}

export interface StartOptions extends ClientOptions {
  /** The `troupe` command: `$TROUPE_BIN` unless set, or else the one on `PATH`. */
  bin?: string;
}

export interface ConnectOptions extends ClientOptions, Partial<Endpoint> {
  /** The Troupe home whose Unix socket is used. The default is `$TROUPE_HOME`, or `~/.troupe`. */
  home?: string;
}

/** Starts Troupe as a child process, which ends when it is closed or the program ends. */
export async function start(options: StartOptions = {}): Promise<Troupe> {
  const { bin = environmentVariable("TROUPE_BIN") ?? "troupe", signal, ...client } = options;
  return Troupe.connect(dialChild(bin, client.env ?? process.env), toContext(client), { signal });
}

/** Connects to a daemon: by WebSocket with an `address` and a `token`, or else by its Unix socket. */
export async function connect(options: ConnectOptions = {}): Promise<Troupe> {
  const { address, token, home, signal, ...client } = options;
  if (address === undefined && token !== undefined) {
    throw new TroupeError({ kind: "invalid_params" }, "a `token` needs an `address`");
  }

  const folder = home ?? environmentVariable("TROUPE_HOME") ?? join(homedir(), ".troupe");
  const dial =
    address === undefined
      ? dialSocket(resolve(folder, "daemon", "socket"))
      : dialWebSocket({ address, token: token ?? "" });
  return Troupe.connect(dial, toContext(client), { signal });
}

function toContext({ cwd = ".", env = process.env, ...rest }: ClientOptions): Context {
  // JSON leaves out the variables that are undefined.
  return { ...rest, cwd: cwd === null ? null : resolve(cwd), env: env as Record<string, string> };
}

/** An empty variable counts as unset. */
function environmentVariable(name: string): string | undefined {
  return process.env[name] === "" ? undefined : process.env[name];
}
