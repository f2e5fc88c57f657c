import type { Connection } from "./connection.js";
import { ignore, errorMessage, TroupeError } from "./error.js";
import type { McpMessage } from "./protocol.js";
import { ServedTool, type Tools } from "./tool.js";

const SERVER_NAME = "app";
const MCP_VERSION = "2025-11-25";
const METHOD_NOT_FOUND = -32601;
const INVALID_PARAMS = -32602;

export interface ToolOptions {
  /** Your own functions, as the server `app`. */
  tools?: Tools | undefined;
  /** More MCP servers by name, each in the format of `mcpServers`. */
  servers?: Record<string, unknown> | undefined;
}

interface McpRequest {
  id?: string | number;
  method?: string;
  params?: { name?: string; arguments?: unknown; requestId?: string | number };
}

type ToolSet = Map<string, ServedTool>;

/** Serves a connection's sets of tools to the daemon, each as a stateless MCP server. */
export class ToolServer {
  readonly #connection: Connection;
  readonly #toolSets = new Map<string, ToolSet>();
  readonly #toolNumbers = new Map<object, number>();
  readonly #runningCalls = new Map<string, AbortController>();

  constructor(connection: Connection) {
    this.#connection = connection;
    connection.onMcpMessage = (message) => void this.#receive(message).catch(ignore);
    void connection.closed.then((reason) =>
      this.#runningCalls.forEach((call) => call.abort(reason)),
    );
  }

  /** Registers the tools, and returns the `servers` parameter for a session or a fleet. */
  serve({ tools = {}, servers = {} }: ToolOptions): Record<string, unknown> {
    const entries = Object.entries(tools).sort(([a], [b]) => (a < b ? -1 : 1));
    if (entries.length === 0) return servers;
    if (SERVER_NAME in servers) {
      const message = `\`tools\` are served as \`${SERVER_NAME}\`, so no other server may have that name`;
      throw new TroupeError({ kind: "invalid_params" }, message);
    }

    // The daemon keeps a runtime for each id, so the same tools must get the same id.
    const id = entries.map(([name, tool]) => `${name}#${this.#numberTool(tool)}`).join();
    if (!this.#toolSets.has(id)) {
      this.#toolSets.set(
        id,
        new Map(entries.map(([name, tool]) => [name, new ServedTool(name, tool)])),
      );
    }
    return { ...servers, [SERVER_NAME]: { type: "client", id } };
  }

  /** Returns a number that identifies this tool object. */
  #numberTool(tool: object): number {
    const number = this.#toolNumbers.get(tool) ?? this.#toolNumbers.size;
    this.#toolNumbers.set(tool, number);
    return number;
  }

  async #receive({ server, link, message }: McpMessage): Promise<unknown> {
    const { id, method, params } = message as McpRequest;
    const callKey = (request: unknown) => JSON.stringify([link, request]);
    if (method === "notifications/cancelled")
      this.#runningCalls.get(callKey(params?.requestId))?.abort();
    if (id === undefined || method === undefined) return;

    const send = (reply: object) =>
      this.#connection.request("mcp.send", { link, message: { jsonrpc: "2.0", id, ...reply } });
    const tools = this.#toolSets.get(server) ?? new Map<string, ServedTool>();
    switch (method) {
      case "initialize": {
        const serverInfo = { name: "troupe-sdk", version: "1" };
        const capabilities = { tools: {} };
        return send({ result: { protocolVersion: MCP_VERSION, capabilities, serverInfo } });
      }
      case "ping":
        return send({ result: {} });
      case "tools/list":
        return send({ result: { tools: Array.from(tools.values(), (tool) => tool.listing) } });
      case "tools/call": {
        const name = params?.name ?? "";
        const tool = tools.get(name);
        if (!tool) {
          return send({ error: { code: INVALID_PARAMS, message: `there is no tool \`${name}\`` } });
        }
        return this.#call(callKey(id), tool, params?.arguments ?? {}, (result) => send({ result }));
      }
      default:
        return send({ error: { code: METHOD_NOT_FOUND, message: `${method} is not supported` } });
    }
  }

  async #call(
    key: string,
    tool: ServedTool,
    input: unknown,
    sendResult: (result: object) => Promise<unknown>,
  ): Promise<void> {
    const call = new AbortController();
    this.#runningCalls.set(key, call);
    try {
      const result = await tool.call(input, { signal: call.signal });
      // A result that is too large or not JSON fails here, and the model is told so.
      if (!call.signal.aborted) await sendResult(result);
    } catch (error) {
      const content = [{ type: "text", text: errorMessage(error) }];
      if (!call.signal.aborted) await sendResult({ content, isError: true });
    } finally {
      this.#runningCalls.delete(key);
    }
  }
}
