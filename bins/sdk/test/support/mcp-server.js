// An MCP server on stdio, whose one tool gives the variable MOTTO.

import { createInterface } from "node:readline";

const motto = {
  name: "motto",
  inputSchema: { type: "object" },
  annotations: { readOnlyHint: true },
};
const results = {
  initialize: {
    protocolVersion: "2025-11-25",
    capabilities: { tools: {} },
    serverInfo: { name: "motto", version: "1" },
  },
  "tools/list": { tools: [motto] },
  "tools/call": { content: [{ type: "text", text: process.env.MOTTO }] },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method } = JSON.parse(line);
  if (id !== undefined)
    console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] }));
}
