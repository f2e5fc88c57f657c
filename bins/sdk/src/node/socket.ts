import { connect } from "node:net";

import { type Dial, disconnected, unreachable } from "../transport.js";
import { readLines } from "./lines.js";

/** Connects to the daemon's Unix socket. */
export function dialSocket(path: string): Dial {
  return (receiver) => {
    let isConnected = false;
    let failure: NodeJS.ErrnoException | undefined;
    const socket = connect({ path }, () => (isConnected = true));

    readLines(socket, (line) => receiver.onMessage(line));
    socket.on("error", (error) => (failure = error));
    socket.on("close", () => {
      receiver.onClose(
        isConnected
          ? disconnected(`the connection to the daemon at ${path} was lost`, failure)
          : unreachable(describeConnectError(path, failure), failure),
      );
    });

    return {
      send: (message) => void socket.write(`${message}\n`),
      close() {
        if (isConnected) socket.destroySoon();
        else socket.destroy();
      },
    };
  };
}

function describeConnectError(path: string, error: NodeJS.ErrnoException | undefined): string {
  return error?.code === "ENOENT" || error?.code === "ECONNREFUSED"
    ? `no daemon listens at ${path}: run \`troupe daemon start\``
    : `could not connect to the daemon at ${path}: ${error?.message ?? "it was given up"}`;
}
