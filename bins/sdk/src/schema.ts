import { errorMessage, TroupeError } from "./error.js";

/** A plain JSON Schema. */
export interface JsonSchema {
  readonly "~standard"?: never;
  readonly [keyword: string]: unknown;
}

/** The parts of Standard Schema and Standard JSON Schema that the SDK uses. Zod 4 has both. */
export interface StandardSchema<T = unknown> {
  readonly "~standard": {
    readonly vendor: string;
    readonly types?: { readonly output: T } | undefined;
    readonly validate: (value: unknown) => ValidationResult<T> | Promise<ValidationResult<T>>;
    readonly jsonSchema: Record<Side, (options: { target: "draft-2020-12" }) => object>;
  };
}

export type Schema<T = unknown> = StandardSchema<T> | JsonSchema;

type Side = "input" | "output";
type ValidationResult<T> =
  { readonly value: T; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

/** Converts a library's schema to JSON Schema. `subject` names what it describes, for errors. */
export function toJsonSchema(schema: Schema, subject: string, side: Side = "input"): object {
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
    const message = `the schema of ${subject} has no JSON Schema: ${errorMessage(cause)}`;
    throw new TroupeError({ kind: "invalid_params" }, message, { cause });
  }
}

/** Applies a library's checks, defaults and transforms. A plain JSON Schema has none to apply. */
export async function validate<T>(
  schema: Schema<T> | undefined,
  value: unknown,
  subject: string,
): Promise<T> {
  const result = await schema?.["~standard"]?.validate(value);
  if (!result) return value as T;
  if (!result.issues) return result.value;

  const problems = result.issues.map(describeIssue).join("; ");
  throw new TroupeError(
    { kind: "misfit", value },
    `${subject} does not fit its schema: ${problems}`,
  );
}

function describeIssue({ message, path = [] }: Issue): string {
  const location = path.map((step) => String(typeof step === "object" ? step.key : step)).join(".");
  return location ? `${location}: ${message}` : message;
}
