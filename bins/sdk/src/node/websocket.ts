// Node.js 20 has no WebSocket, and the later one does not tell why a handshake failed.

import { WebSocket } from "ws";

import { TroupeError } from "../error.js";
import { type Dial, disconnected, type Endpoint, unreachable, urlOf } from "../transport.js";

export function dialWebSocket(endpoint: Endpoint): Dial {
  const url = urlOf(endpoint);
  const daemon = `the daemon at ${url.host}`;
  return (receiver) => {
    const headers = { Authorization: `Bearer ${endpoint.token}` };
    const socket = new WebSocket(url, { headers, maxPayload: 0 });
    const lost = (cause?: Error) => disconnected(`the connection to ${daemon} was lost`, cause);
    let unsent: string[] | undefined = [];
    let failure: TroupeError | undefined;

    socket.on("open", () => {
      unsent?.forEach((message) => socket.send(message));
      unsent = undefined;
    });
    socket.on("message", (data) => receiver.message((data as Buffer).toString()));
    socket.on("unexpected-response", (_, { statusCode }) => {
      failure = refusal(daemon, statusCode);
      socket.terminate();
    });
    socket.on("error", (error) => {
      const words = `could not connect to ${daemon}: ${error.message}`;
      failure ??= unsent ? unreachable(words, error) : lost(error);
    });
    socket.on("close", () => receiver.ended(failure ?? lost()));
    return {
      send: (message) => (unsent ? void unsent.push(message) : socket.send(message)),
      close: () => socket.close(),
    };
  };
}

function refusal(daemon: string, status: number | undefined): TroupeError {
  const forbidden = (why: string) => new TroupeError({ kind: "forbidden" }, `${daemon} ${why}`);
  if (status === 401) return forbidden("refused the token; `troupe daemon token` prints a new one");
  if (status === 403) return forbidden("does not answer to this host name");
  return unreachable(`${daemon} answered with HTTP ${String(status)}, not a WebSocket`);
}
