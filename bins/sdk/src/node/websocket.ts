// Node.js 20 has no WebSocket, and the later one does not tell why a handshake failed.

import { createHash, randomBytes } from "node:crypto";
import * as http from "node:http";
import * as https from "node:https";
import type { Socket } from "node:net";

import { TroupeError } from "../error.js";
import { type Dial, disconnected, type Endpoint, unreachable, urlOf } from "../transport.js";
import { encodeFrame, FrameReader, Opcode } from "./frames.js";

const HANDSHAKE_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const NORMAL_CLOSURE = Buffer.from([0x03, 0xe8]);

export function dialWebSocket(endpoint: Endpoint): Dial {
  const url = urlOf(endpoint);
  const daemon = `the daemon at ${url.host}`;
  return (receiver) => {
    const key = randomBytes(16).toString("base64");
    const request = askToUpgrade(url, key, endpoint.token);
    const unsent: Buffer[] = [];
    let socket: Socket | undefined;
    let failure: TroupeError | undefined;

    request.on("error", (error) => {
      failure ??= unreachable(`could not connect to ${daemon}: ${error.message}`, error);
    });
    request.on("response", ({ statusCode }) => {
      failure = refusal(daemon, statusCode);
      request.destroy();
    });
    request.on("close", () => {
      if (!socket) receiver.ended(failure ?? unreachable(`${daemon} hung up`));
    });
    request.on("upgrade", ({ headers }, upgraded, head) => {
      const lost = (cause?: Error) => disconnected(`the connection to ${daemon} was lost`, cause);
      socket = upgraded.setNoDelay();
      socket.on("error", (error) => (failure ??= lost(error)));
      socket.on("close", () => receiver.ended(failure ?? lost()));
      const accept = createHash("sha1").update(`${key}${HANDSHAKE_GUID}`).digest("base64");
      if (headers["sec-websocket-accept"] !== accept) {
        failure = unreachable(`${url.host} does not speak WebSocket`);
        socket.destroy();
        return;
      }
      socket.unshift(head);
      readMessages(socket, (message) => receiver.message(message));
      for (const frame of unsent.splice(0)) socket.write(frame);
    });

    return {
      send(message) {
        const frame = encodeFrame(Opcode.text, Buffer.from(message));
        if (socket) socket.write(frame);
        else unsent.push(frame);
      },
      close: () => (socket ? hangUp(socket) : void request.destroy()),
    };
  };
}

function askToUpgrade(url: URL, key: string, token: string): http.ClientRequest {
  return (url.protocol === "wss:" ? https : http).get(url.href.replace(/^ws/, "http"), {
    agent: false,
    headers: {
      Authorization: `Bearer ${token}`,
      Connection: "Upgrade",
      Upgrade: "websocket",
      "Sec-WebSocket-Key": key,
      "Sec-WebSocket-Version": "13",
    },
  });
}

function refusal(daemon: string, status: number | undefined): TroupeError {
  const forbidden = (why: string) => new TroupeError({ kind: "forbidden" }, `${daemon} ${why}`);
  if (status === 401) return forbidden("refused the token; `troupe daemon token` prints a new one");
  if (status === 403) return forbidden("does not answer to this host name");
  return unreachable(`${daemon} answered with HTTP ${String(status)}, not a WebSocket`);
}

function readMessages(socket: Socket, take: (message: string) => void): void {
  const reader = new FrameReader();
  const parts: Buffer[] = [];
  socket.on("end", () => socket.destroy());
  socket.on("data", (chunk: Buffer) => {
    for (const { isFinal, opcode, payload } of reader.push(chunk)) {
      if (opcode === Opcode.text || opcode === Opcode.continuation) {
        parts.push(payload);
        if (isFinal) take(Buffer.concat(parts.splice(0)).toString());
      } else if (opcode === Opcode.ping) {
        socket.write(encodeFrame(Opcode.pong, payload));
      } else if (opcode === Opcode.close) {
        hangUp(socket);
      }
    }
  });
}

function hangUp(socket: Socket): void {
  if (socket.writable) socket.write(encodeFrame(Opcode.close, NORMAL_CLOSURE));
  socket.destroySoon();
}
