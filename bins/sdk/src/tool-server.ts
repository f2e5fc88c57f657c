import type { Connection } from "./connection.js";
import { ignore, messageOf, TroupeError } from "./error.js";
import type { McpMessage } from "./protocol.js";
import { ServedTool, type Tools } from "./tool.js";

const SERVER_NAME = "app";
const MCP_VERSION = "2025-11-25";
const METHOD_NOT_FOUND = -32601;
const INVALID_PARAMS = -32602;

export interface Equipment {
  /** Your own functions, as the server `app`. */
  tools?: Tools | undefined;
  /** More MCP servers by name, each as `mcpServers` has it. */
  servers?: Record<string, unknown> | undefined;
}

interface Request {
  id?: string | number;
  method?: string;
  params?: { name?: string; arguments?: unknown; requestId?: string | number };
}

type ToolSet = Map<string, ServedTool>;

/** Serves a connection's sets of tools to the daemon, each as a stateless MCP server. */
export class ToolServer {
  readonly #connection: Connection;
  readonly #sets = new Map<string, ToolSet>();
  readonly #numbers = new Map<object, number>();
  readonly #calls = new Map<string, AbortController>();

  constructor(connection: Connection) {
    this.#connection = connection;
    connection.onMcpMessage = (message) => void this.#receive(message).catch(ignore);
    void connection.closed.then((why) => this.#calls.forEach((call) => call.abort(why)));
  }

  /** Gives the `servers` of a session or a fleet. */
  serve({ tools = {}, servers = {} }: Equipment): Record<string, unknown> {
    const entries = Object.entries(tools).sort(([a], [b]) => (a < b ? -1 : 1));
    if (entries.length === 0) return servers;
    if (SERVER_NAME in servers) {
      const message = `\`tools\` are served as \`${SERVER_NAME}\`, so no other server may have that name`;
      throw new TroupeError({ kind: "invalid_params" }, message);
    }
    // The daemon keeps a runtime for each id, so the same tools must get the same one.
    const id = entries.map(([name, tool]) => `${name}#${this.#numberOf(tool)}`).join();
    if (!this.#sets.has(id)) {
      this.#sets.set(id, new Map(entries.map(([name, it]) => [name, new ServedTool(name, it)])));
    }
    return { ...servers, [SERVER_NAME]: { type: "client", id } };
  }

  #numberOf(tool: object): number {
    const number = this.#numbers.get(tool) ?? this.#numbers.size;
    this.#numbers.set(tool, number);
    return number;
  }

  async #receive({ server, link, message }: McpMessage): Promise<unknown> {
    const { id, method, params } = message as Request;
    const keyOf = (request: unknown) => JSON.stringify([link, request]);
    if (method === "notifications/cancelled") this.#calls.get(keyOf(params?.requestId))?.abort();
    if (id === undefined || method === undefined) return;

    const send = (reply: object) =>
      this.#connection.request("mcp.send", { link, message: { jsonrpc: "2.0", id, ...reply } });
    const tools = this.#sets.get(server) ?? new Map<string, ServedTool>();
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
        return tool
          ? this.#call(keyOf(id), tool, params?.arguments ?? {}, (result) => send({ result }))
          : send({ error: { code: INVALID_PARAMS, message: `there is no tool \`${name}\`` } });
      }
      default:
        return send({ error: { code: METHOD_NOT_FOUND, message: `${method} is not supported` } });
    }
  }

  async #call(
    key: string,
    tool: ServedTool,
    input: unknown,
    answer: (result: object) => Promise<unknown>,
  ): Promise<void> {
    const call = new AbortController();
    this.#calls.set(key, call);
    try {
      const result = await tool.call(input, { signal: call.signal });
      // A result that is too large or not JSON fails here, and the model is told so.
      if (!call.signal.aborted) await answer(result);
    } catch (error) {
      const content = [{ type: "text", text: messageOf(error) }];
      if (!call.signal.aborted) await answer({ content, isError: true });
    } finally {
      this.#calls.delete(key);
    }
  }
}
