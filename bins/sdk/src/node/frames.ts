// WebSocket frames (RFC 6455), as a client writes and reads them.

import { randomFillSync } from "node:crypto";

export const Opcode = { continuation: 0, text: 1, close: 8, ping: 9, pong: 10 } as const;

export interface Frame {
  isFinal: boolean;
  opcode: number;
  payload: Buffer;
}

const FINAL = 0x80;
const MASKED = 0x80;
const LENGTH_16 = 126;
const LENGTH_64 = 127;

export function encodeFrame(opcode: number, payload: Buffer): Buffer {
  const { length } = payload;
  const extra = length < LENGTH_16 ? 0 : length <= 0xffff ? 2 : 8;
  const head = Buffer.alloc(2 + extra);
  head[0] = FINAL | opcode;
  head[1] = MASKED | (extra === 0 ? length : extra === 2 ? LENGTH_16 : LENGTH_64);
  if (extra === 2) head.writeUInt16BE(length, 2);
  if (extra === 8) head.writeBigUInt64BE(BigInt(length), 2);
  const mask = randomFillSync(Buffer.alloc(4));
  return Buffer.concat([head, mask, payload.map((byte, at) => byte ^ (mask[at & 3] ?? 0))]);
}

export class FrameReader {
  #chunks: Buffer[] = [];
  #held = 0;
  /** So that a large frame is joined once, not at every chunk. */
  #needed = 0;

  /** Gives the frames that this chunk completes. */
  push(chunk: Buffer): Frame[] {
    this.#chunks.push(chunk);
    this.#held += chunk.length;
    if (this.#held < this.#needed) return [];

    const frames: Frame[] = [];
    let bytes = Buffer.concat(this.#chunks);
    for (;;) {
      const { start, end } = measure(bytes);
      if (bytes.length < end) {
        [this.#chunks, this.#held, this.#needed] = [[bytes], bytes.length, end];
        return frames;
      }
      const first = bytes.readUInt8(0);
      const payload = bytes.subarray(start, end);
      frames.push({ isFinal: (first & FINAL) !== 0, opcode: first & 0x0f, payload });
      bytes = bytes.subarray(end);
    }
  }
}

/** Where the first frame's payload lies; or, if its head is incomplete, where that ends. */
function measure(bytes: Buffer): { start: number; end: number } {
  const short = (bytes[1] ?? 0) & ~MASKED;
  const start = short === LENGTH_64 ? 10 : short === LENGTH_16 ? 4 : 2;
  if (bytes.length < start) return { start, end: start };
  if (short === LENGTH_64) return { start, end: start + Number(bytes.readBigUInt64BE(2)) };
  return { start, end: start + (short === LENGTH_16 ? bytes.readUInt16BE(2) : short) };
}
