import { messageOf, TroupeError } from "./error.js";

/** A plain JSON Schema. */
export interface JsonSchema {
  readonly "~standard"?: never;
  readonly [keyword: string]: unknown;
}

/** The part that is used of Standard Schema and Standard JSON Schema, as Zod 4 has them. */
export interface StandardSchema<T = unknown> {
  readonly "~standard": {
    readonly vendor: string;
    readonly types?: { readonly output: T } | undefined;
    readonly validate: (value: unknown) => Verdict<T> | Promise<Verdict<T>>;
    readonly jsonSchema: Record<Side, (options: { target: "draft-2020-12" }) => object>;
  };
}

export type Schema<T = unknown> = StandardSchema<T> | JsonSchema;

type Side = "input" | "output";
type Verdict<T> =
  { readonly value: T; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

/** `what` names the schema's subject in an error. */
export function toJsonSchema(schema: Schema, what: string, side: Side = "input"): object {
  const standard = schema["~standard"];
  if (!standard) return schema;
  try {
    if (!(standard as Partial<typeof standard>).jsonSchema) {
      throw new Error(
        `this ${standard.vendor} schema lacks Standard JSON Schema; convert it first`,
      );
    }
    return standard.jsonSchema[side]({ target: "draft-2020-12" });
  } catch (cause) {
    const message = `the schema of ${what} has no JSON Schema: ${messageOf(cause)}`;
    throw new TroupeError({ kind: "invalid_params" }, message, { cause });
  }
}

/** Applies a library's checks, defaults and transforms. A plain JSON Schema has none to apply. */
export async function parse<T>(
  schema: Schema<T> | undefined,
  value: unknown,
  what: string,
): Promise<T> {
  const verdict = await schema?.["~standard"]?.validate(value);
  if (!verdict) return value as T;
  if (!verdict.issues) return verdict.value;
  const problems = verdict.issues.map(describe).join("; ");
  throw new TroupeError({ kind: "misfit", value }, `${what} does not fit its schema: ${problems}`);
}

function describe({ message, path = [] }: Issue): string {
  const place = path.map((step) => String(typeof step === "object" ? step.key : step)).join(".");
  return place ? `${place}: ${message}` : message;
}
