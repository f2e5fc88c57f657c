// What a proxy in front of the daemon may do to its WebSocket, and the daemon itself never does.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";

import { deferred } from "./support/updates.js";
import { World } from "./support/world.js";

const frame = (first, payload) => Buffer.from([first, payload.length, ...payload]);

/** Connects to a server that sends these frames with its handshake, and gives `take` the rest. */
async function connectTo(t, frames, take = (socket) => socket.resume()) {
  const world = new World(t);
  const server = createServer().on("upgrade", ({ headers }, socket) => {
    const key = `${headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`;
    const accept = createHash("sha1").update(key).digest("base64");
    const head = ["HTTP/1.1 101 Switching Protocols", "Connection: Upgrade", "Upgrade: websocket"];
    const lines = [...head, `Sec-WebSocket-Accept: ${accept}`, "", ""];
    socket.write(Buffer.concat([Buffer.from(lines.join("\r\n")), ...frames]));
    take(socket.on("error", () => {}));
    world.defer(() => socket.destroy());
  });
  world.defer(() => server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = `ws://127.0.0.1:${server.address().port}/`;
  return world.connect({ address, token: "any", cwd: null, env: null });
}

test("a message may be split inside a character, with a ping between its parts", async (t) => {
  const message = Buffer.from('{"id":1,"result":{"version":"🎭"}}');
  const [begun, rest] = [message.subarray(0, -5), message.subarray(-5)];
  const frames = [frame(0x01, begun), frame(0x89, [7]), frame(0x80, rest)];
  const pong = deferred();
  const troupe = await connectTo(t, frames, (socket) => {
    // It follows `hello`. Each has two bytes of head and four of mask.
    const sent = [];
    socket.on("data", (bytes) => {
      sent.push(...bytes);
      const next = sent.slice(6 + (sent[1] & 0x7f));
      if (next.length >= 7) pong.resolve([next[0], next[2] ^ next[6]]);
    });
  });
  assert.equal(troupe.about.version, "🎭");
  assert.deepEqual(await pong.promise, [0x8a, 7]);
});

test("a close, or talk that is not JSON-RPC, is a lost connection", async (t) => {
  await assert.rejects(connectTo(t, [frame(0x88, [])]), { kind: "disconnected" });
  const chatter = [frame(0x81, Buffer.from("welcome"))];
  await assert.rejects(connectTo(t, chatter), /does not speak JSON-RPC: welcome/);
});
