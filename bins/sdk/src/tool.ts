import { TroupeError } from "./error.js";
import { type Schema, toJsonSchema, validate } from "./schema.js";

export interface ToolContext {
  /** Aborted when the call is interrupted or times out, or the connection ends. */
  signal: AbortSignal;
}

export interface Tool<Input = Record<string, unknown>, Output = unknown> {
  /** The description that the model reads. */
  description?: string;
  /** Must describe an object. A library's schema is checked before `run`; a JSON Schema is not. */
  input?: Schema<Input>;
  /** Tells the model what the tool returns. */
  output?: Schema<Output>;
  /** Lets the tool run at any level. Otherwise it needs `high`, a rule or an approval. */
  readOnly?: boolean;
  /** Returns a string or any JSON value. A thrown error becomes the call's error. */
  run(input: Input, context: ToolContext): NoInfer<Output> | PromiseLike<NoInfer<Output>>;
}

// Taken from the method, because TypeScript lets only a method narrow its parameter's type.
type ToolFunction = Tool["run"];

/** Tools by name. A Script calls each tool as `tools.app.NAME`. */
export type Tools = Readonly<Record<string, Tool<unknown> | ToolFunction>>;

/** Infers the types of `run` from the schemas. */
export function tool<Input = Record<string, unknown>, Output = unknown>(
  definition: Tool<Input, Output>,
): Tool<Input, Output> {
  return definition;
}

/** A user's tool, adapted to MCP. */
export class ServedTool {
  /** The tool's entry in `tools/list`. */
  readonly listing: object;
  readonly #tool: Tool<unknown>;
  readonly #name: string;

  constructor(name: string, definition: Tools[string]) {
    const invalidTool = (problem: string) =>
      new TroupeError({ kind: "invalid_params" }, `the tool \`${name}\` ${problem}`);
    const tool = (
      typeof definition === "function" ? { run: definition } : definition
    ) as Tool<unknown> | null;
    if (typeof tool?.run !== "function")
      throw invalidTool("must be a function, or have one as `run`");
    // Troupe would change any other name, and `tools.app.NAME` would not find the tool.
    if (!/^[\w-]{1,54}$/.test(name))
      throw invalidTool("needs a name of 1 to 54 letters, digits, _ or -");

    const { description, input = { type: "object" }, output, readOnly = false } = tool;
    const inputSchema: { type?: unknown } = toJsonSchema(input, `${name}'s input`);
    if ((inputSchema.type ?? "object") !== "object") throw invalidTool("must take an object");
    const outputSchema = output && toJsonSchema(output, `${name}'s output`, "output");
    const annotations = { readOnlyHint: readOnly };

    this.listing = { name, description, inputSchema, outputSchema, annotations };
    this.#tool = tool;
    this.#name = name;
  }

  /** Runs the tool, and returns the result of `tools/call`. */
  async call(rawInput: unknown, context: ToolContext): Promise<object> {
    const input = await validate(this.#tool.input, rawInput, `The input of ${this.#name}`);
    const value = await this.#tool.run(input, context);
    return typeof value === "string"
      ? { content: [{ type: "text", text: value }] }
      : { content: [], structuredContent: value };
  }
}
