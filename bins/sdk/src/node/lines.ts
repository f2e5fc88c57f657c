import type { Readable } from "node:stream";

/** Unlike `readline`, this splits only at `\n`, and drops a last line that was cut short. */
export function readLines(stream: Readable, onLine: (line: string) => void): void {
  let partialLine = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = chunk.split("\n");
    const rest = lines.pop() ?? "";
    for (const line of lines) {
      onLine(partialLine + line);
      partialLine = "";
    }
    partialLine += rest;
  });
}
