import type { Abortable } from "./abort.js";
import type { Handlers } from "./attendant.js";
import { Connection, type Method, type Params, type Result } from "./connection.js";
import type { TroupeError } from "./error.js";
import { Fleet } from "./fleet.js";
import type * as wire from "./protocol.js";
import { VERSION } from "./protocol.js";
import { type Schema, toJsonSchema } from "./schema.js";
import { Session } from "./session.js";
import { type Equipment, ToolServer } from "./tool-server.js";
import type { Dial } from "./transport.js";

export interface OpenOptions extends Omit<wire.SessionOptions, "resume">, Equipment, Handlers {
  /** A stored session to take up: its id, `"latest"`, or `{ fork: id }` for a copy. */
  resume?: string | { fork: string };
}

export interface Task extends Omit<wire.Task, "schema"> {
  /** What its answer must fit. */
  schema?: Schema;
}

export interface StartFleetOptions
  extends
    Pick<wire.FleetStart, "file" | "cwd" | "model" | "auto">,
    Omit<wire.FleetOptions, "failed">,
    Equipment {
  /** The tasks, if there is no file. */
  tasks?: readonly Task[];
}

export interface ResumeFleetOptions extends Omit<wire.FleetOptions, "id">, Equipment {}

/** A connection to Troupe. */
export class Troupe implements AsyncDisposable {
  /** Troupe's version, and this client's folder. */
  readonly about: wire.About;
  /** Gives the reason once the connection has ended, in any way. It never rejects. */
  readonly closed: Promise<TroupeError>;

  readonly #connection: Connection;
  readonly #tools: ToolServer;

  private constructor(connection: Connection, about: wire.About) {
    this.about = about;
    this.closed = connection.closed;
    this.#connection = connection;
    this.#tools = new ToolServer(connection);
  }

  /** @internal */
  static async greet(dial: Dial, context: wire.Context, { signal }: Abortable): Promise<Troupe> {
    signal?.throwIfAborted();
    const connection = new Connection(dial);
    try {
      const about = await connection.request("hello", { protocol: VERSION, context }, { signal });
      return new Troupe(connection, about);
    } catch (error) {
      await connection.close();
      throw error;
    }
  }

  /** Creates a session, or takes up a stored one. A run under way keeps its own terms. */
  async open(given: OpenOptions = {}): Promise<Session> {
    const { tools, servers, onApproval, onQuestion, resume, ...terms } = given;
    const options = {
      ...terms,
      ...(onApproval && { approvals: true }),
      ...(onQuestion && { interactive: true }),
      ...(resume !== undefined && { resume: toResume(resume) }),
    };
    const params = { options, servers: this.#tools.serve({ tools, servers }) };
    const opened = await this.request("session.open", params);
    return new Session(this.#connection, opened, { onApproval, onQuestion });
  }

  /** Checks a plan and starts its tasks. */
  async startFleet(given: StartFleetOptions): Promise<Fleet> {
    const {
      tools,
      servers,
      tasks = [],
      id = null,
      concurrency = null,
      budget = {},
      ...rest
    } = given;
    const launched = await this.request("fleet.start", {
      ...rest,
      tasks: tasks.map(({ schema, ...task }) => ({
        ...task,
        schema: schema && toJsonSchema(schema, `the task \`${task.id}\``),
      })),
      options: { id, concurrency, budget },
      servers: this.#tools.serve({ tools, servers }),
    });
    return new Fleet(this.#connection, launched);
  }

  /** Goes on with a stored fleet, or joins one that runs in this daemon. */
  async resumeFleet(id: string, given: ResumeFleetOptions = {}): Promise<Fleet> {
    const { tools, servers, ...options } = given;
    const params = { fleet_id: id, options, servers: this.#tools.serve({ tools, servers }) };
    return new Fleet(this.#connection, await this.request("fleet.resume", params));
  }

  /** Calls any method of the protocol. The signal only ends the wait. */
  request<M extends Method>(method: M, params: Params<M>, options?: Abortable): Promise<Result<M>> {
    return this.#connection.request(method, params, options);
  }

  /** Leaves a daemon, whose work goes on; or ends a Troupe that `start` began, with its work. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

function toResume(resume: string | { fork: string }): wire.Resume {
  return typeof resume !== "string" || resume === "latest" ? resume : { id: resume };
}
