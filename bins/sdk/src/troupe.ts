import type { Abortable } from "./abort.js";
import type { Handlers } from "./approval-handlers.js";
import { Connection, type Method, type Params, type Result } from "./connection.js";
import type { TroupeError } from "./error.js";
import { Fleet } from "./fleet.js";
import type * as wire from "./protocol.js";
import { type Schema, toJsonSchema } from "./schema.js";
import { Session } from "./session.js";
import { type ToolOptions, ToolServer } from "./tool-server.js";
import type { Dial } from "./transport.js";

export interface OpenOptions extends Omit<wire.SessionOptions, "resume">, ToolOptions, Handlers {
  /** A stored session to resume: its id, `"latest"`, or `{ fork: id }` for a copy. */
  resume?: string | { fork: string };
}

export interface Task extends Omit<wire.Task, "schema"> {
  /** The schema of the task's answer. */
  schema?: Schema;
}

export interface StartFleetOptions
  extends
    Pick<wire.FleetStart, "file" | "cwd" | "model" | "auto">,
    Omit<wire.FleetOptions, "failed">,
    ToolOptions {
  /** The tasks, if there is no file. */
  tasks?: readonly Task[];
}

export interface ResumeFleetOptions extends Omit<wire.FleetOptions, "id">, ToolOptions {}

/** A connection to Troupe. */
export class Troupe implements AsyncDisposable {
  /** Troupe's version, and this client's folder. */
  readonly about: wire.DaemonInfo;
  /** Resolves with the reason once the connection has ended. Never rejects. */
  readonly closed: Promise<TroupeError>;

  readonly #connection: Connection;
  readonly #toolServer: ToolServer;

  private constructor(connection: Connection, about: wire.DaemonInfo) {
    this.about = about;
    this.closed = connection.closed;
    this.#connection = connection;
    this.#toolServer = new ToolServer(connection);
  }

  /** @internal */
  static async connect(dial: Dial, context: wire.Context, options: Abortable): Promise<Troupe> {
    const { connection, about } = await Connection.open(dial, context, options);
    return new Troupe(connection, about);
  }

  /** Creates a session, or resumes a stored one. A run in progress keeps its own options. */
  async open(options: OpenOptions = {}): Promise<Session> {
    const { tools, servers, onApproval, onQuestion, resume, ...rest } = options;
    const sessionOptions = {
      ...rest,
      ...(onApproval && { approvals: true }),
      ...(onQuestion && { interactive: true }),
      ...(resume !== undefined && { resume: toResume(resume) }),
    };
    const params = { options: sessionOptions, servers: this.#toolServer.serve({ tools, servers }) };
    const opened = await this.request("session.open", params);
    return new Session(this.#connection, opened, { onApproval, onQuestion });
  }

  /** Checks a plan and starts its tasks. */
  async startFleet(options: StartFleetOptions): Promise<Fleet> {
    const {
      tools,
      servers,
      tasks = [],
      id = null,
      concurrency = null,
      budget = {},
      ...rest
    } = options;
    const launched = await this.request("fleet.start", {
      ...rest,
      tasks: tasks.map(({ schema, ...task }) => ({
        ...task,
        schema: schema && toJsonSchema(schema, `the task \`${task.id}\``),
      })),
      options: { id, concurrency, budget },
      servers: this.#toolServer.serve({ tools, servers }),
    });
    return new Fleet(this.#connection, launched);
  }

  /** Resumes a stored fleet, or joins a fleet that is running in this daemon. */
  async resumeFleet(id: string, options: ResumeFleetOptions = {}): Promise<Fleet> {
    const { tools, servers, ...fleetOptions } = options;
    const params = {
      fleet_id: id,
      options: fleetOptions,
      servers: this.#toolServer.serve({ tools, servers }),
    };
    return new Fleet(this.#connection, await this.request("fleet.resume", params));
  }

  /** Calls any method of the protocol. The signal cancels only the wait. */
  request<M extends Method>(method: M, params: Params<M>, options?: Abortable): Promise<Result<M>> {
    return this.#connection.request(method, params, options);
  }

  /** Disconnects. A daemon's work goes on, but a Troupe from `start` exits and its work stops. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

function toResume(resume: string | { fork: string }): wire.Resume {
  if (typeof resume !== "string" || resume === "latest") return resume;
  return { id: resume };
}
