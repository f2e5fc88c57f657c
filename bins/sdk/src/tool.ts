import { TroupeError } from "./error.js";
import { parse, type Schema, toJsonSchema } from "./schema.js";

export interface ToolContext {
  /** Aborted when the call is interrupted or times out, or the connection ends. */
  signal: AbortSignal;
}

export interface Tool<Input = Record<string, unknown>, Output = unknown> {
  /** What the model is told of it. */
  description?: string;
  /** Must describe an object. A library's schema is checked before `run`; a plain one is not. */
  input?: Schema<Input>;
  /** Tells the model what it gives. */
  output?: Schema<Output>;
  /** Lets it run at any level. Otherwise it needs `high`, a rule or an approval. */
  readOnly?: boolean;
  /** Gives a string or any JSON value. What it throws becomes the call's error. */
  run(input: Input, context: ToolContext): NoInfer<Output> | PromiseLike<NoInfer<Output>>;
}

// In a method's place, so that a function may narrow its input as `Tool.run` may.
type ToolFunction = Tool["run"];

/** By name. A Script calls each as `tools.app.NAME`. */
export type Tools = Readonly<Record<string, Tool<unknown> | ToolFunction>>;

/** Infers the types of `run` from the schemas. */
export function tool<Input = Record<string, unknown>, Output = unknown>(
  definition: Tool<Input, Output>,
): Tool<Input, Output> {
  return definition;
}

/** A tool in MCP's terms. */
export class ServedTool {
  /** Its entry in `tools/list`. */
  readonly listing: object;
  readonly #tool: Tool<unknown>;
  readonly #name: string;

  constructor(name: string, given: Tools[string]) {
    const refuse = (problem: string) =>
      new TroupeError({ kind: "invalid_params" }, `the tool \`${name}\` ${problem}`);
    const tool = (typeof given === "function" ? { run: given } : given) as Tool<unknown> | null;
    if (typeof tool?.run !== "function") throw refuse("must be a function, or have one as `run`");
    // Troupe would rename any other, and `tools.app.NAME` would not find it.
    if (!/^[\w-]{1,54}$/.test(name))
      throw refuse("needs a name of 1 to 54 letters, digits, _ or -");

    const { description, input = { type: "object" }, output, readOnly = false } = tool;
    const inputSchema: { type?: unknown } = toJsonSchema(input, `${name}'s input`);
    if ((inputSchema.type ?? "object") !== "object") throw refuse("must take an object");
    const outputSchema = output && toJsonSchema(output, `${name}'s output`, "output");
    const annotations = { readOnlyHint: readOnly };
    this.listing = { name, description, inputSchema, outputSchema, annotations };
    this.#tool = tool;
    this.#name = name;
  }

  /** Gives the result of `tools/call`. */
  async call(given: unknown, context: ToolContext): Promise<object> {
    const input = await parse(this.#tool.input, given, `The input of ${this.#name}`);
    const value = await this.#tool.run(input, context);
    return typeof value === "string"
      ? { content: [{ type: "text", text: value }] }
      : { content: [], structuredContent: value };
  }
}
