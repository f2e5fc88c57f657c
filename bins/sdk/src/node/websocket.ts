// Node.js 20 has no WebSocket, and the one in later versions does not report why a handshake failed.

import { WebSocket } from "ws";

import { TroupeError } from "../error.js";
import { type Dial, disconnected, type Endpoint, endpointUrl, unreachable } from "../transport.js";

export function dialWebSocket(endpoint: Endpoint): Dial {
  const url = endpointUrl(endpoint);
  const daemon = `the daemon at ${url.host}`;
  return (receiver) => {
    const headers = { Authorization: `Bearer ${endpoint.token}` };
    const socket = new WebSocket(url, { headers, maxPayload: 0 });
    const connectionLost = (cause?: Error) =>
      disconnected(`the connection to ${daemon} was lost`, cause);
    const queued: string[] = [];
    let hasOpened = false;
    let failure: TroupeError | undefined;

    socket.on("open", () => {
      hasOpened = true;
      for (const message of queued.splice(0)) socket.send(message);
    });
    socket.on("message", (data) => receiver.onMessage((data as Buffer).toString()));
    socket.on("unexpected-response", (_, { statusCode }) => {
      failure = handshakeError(daemon, statusCode);
      socket.terminate();
    });
    socket.on("error", (error) => {
      const message = `could not connect to ${daemon}: ${error.message}`;
      failure ??= hasOpened ? connectionLost(error) : unreachable(message, error);
    });
    socket.on("close", () => receiver.onClose(failure ?? connectionLost()));

    return {
      send(message) {
        if (hasOpened) socket.send(message);
        else queued.push(message);
      },
      close: () => socket.close(),
    };
  };
}

function handshakeError(daemon: string, status: number | undefined): TroupeError {
  const forbidden = (problem: string) =>
    new TroupeError({ kind: "forbidden" }, `${daemon} ${problem}`);
  if (status === 401) return forbidden("refused the token; `troupe daemon token` prints a new one");
  if (status === 403) return forbidden("does not answer to this host name");
  return unreachable(`${daemon} answered with HTTP ${String(status)}, not a WebSocket`);
}
