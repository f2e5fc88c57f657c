import type { Readable } from "node:stream";

/** Unlike `readline`, this splits only at `\n`, and drops a last line that was cut short. */
export function readLines(stream: Readable, take: (line: string) => void): void {
  let begun = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = chunk.split("\n");
    const rest = lines.pop() ?? "";
    for (const line of lines) {
      take(begun + line);
      begun = "";
    }
    begun += rest;
  });
}
