// Generated from bins/daemon/protocol.schema.json by `npm run generate`. Do not edit.

export const VERSION = 1;

export interface Methods {
  hello: {
    params: Hello;
    result: DaemonInfo;
  };
  "daemon.status": {
    params: DaemonStatus;
    result: DaemonStatusReport;
  };
  "daemon.inspect": {
    params: DaemonInspect;
    result: DaemonTree;
  };
  "daemon.token": {
    params: DaemonToken;
    result: WebCredentials;
  };
  "daemon.stop": {
    params: DaemonStop;
    result: StopSummary;
  };
  "daemon.gc": {
    params: DaemonGc;
    result: CleanupReport;
  };
  "models.list": {
    params: ModelsList;
    result: KnownModel[];
  };
  "mcp.check": {
    params: McpCheck;
    result: ServerReport[];
  };
  "mcp.send": {
    params: McpSend;
    result: null;
  };
  "text.mask": {
    params: TextMask;
    result: string;
  };
  "subscription.close": {
    params: SubscriptionClose;
    result: null;
  };
  "session.open": {
    params: SessionOpen;
    result: OpenedSession;
  };
  "session.fork": {
    params: SessionFork;
    result: OpenedSession;
  };
  "session.prompt": {
    params: SessionPrompt;
    result: RunOutcome;
  };
  "session.finish": {
    params: SessionFinish;
    result: RunOutcome;
  };
  "session.compact": {
    params: SessionCompact;
    result: RunOutcome;
  };
  "session.wait": {
    params: SessionWait;
    result: RunOutcome | null;
  };
  "session.steer": {
    params: SessionSteer;
    result: null;
  };
  "session.interrupt": {
    params: SessionInterrupt;
    result: null;
  };
  "session.approve": {
    params: SessionApprove;
    result: null;
  };
  "session.respond": {
    params: SessionRespond;
    result: null;
  };
  "session.set_auto": {
    params: SessionSetAuto;
    result: Autonomy;
  };
  "session.set_model": {
    params: SessionSetModel;
    result: null;
  };
  "session.stop_job": {
    params: SessionStopJob;
    result: null;
  };
  "session.mcp_prompts": {
    params: SessionMcpPrompts;
    result: Skill[];
  };
  "session.status": {
    params: SessionStatus;
    result: Status;
  };
  "session.inspect": {
    params: SessionInspect;
    result: Agent;
  };
  "session.subscribe": {
    params: SessionSubscribe;
    result: Subscribed;
  };
  "session.next": {
    params: SessionNext;
    result: UpdateBatch;
  };
  "session.release": {
    params: SessionRelease;
    result: StopReport | null;
  };
  "session.stop": {
    params: SessionStop;
    result: StopReport;
  };
  "session.list": {
    params: SessionList;
    result: Summary[];
  };
  "session.summary": {
    params: SessionSummary;
    result: Summary;
  };
  "session.prompts": {
    params: SessionPrompts;
    result: PastPrompt[];
  };
  "session.blob": {
    params: SessionBlob;
    result: string;
  };
  "session.rewind": {
    params: SessionRewind;
    result: Rewound;
  };
  "session.undo_rewind": {
    params: SessionUndoRewind;
    result: RestoredFiles;
  };
  "session.diff": {
    params: SessionDiff;
    result: string;
  };
  "session.remove": {
    params: SessionRemove;
    result: null;
  };
  "fleet.start": {
    params: FleetStart;
    result: LaunchedFleet;
  };
  "fleet.resume": {
    params: FleetResume;
    result: LaunchedFleet;
  };
  "fleet.subscribe": {
    params: FleetSubscribe;
    result: Subscribed;
  };
  "fleet.next": {
    params: FleetNext;
    result: FleetUpdateBatch;
  };
  "fleet.wait": {
    params: FleetWait;
    result: FleetResult;
  };
  "fleet.cancel": {
    params: FleetCancel;
    result: null;
  };
  "fleet.inspect": {
    params: FleetInspect;
    result: Agent[];
  };
  "fleet.status": {
    params: FleetStatus;
    result: FleetStatusReport;
  };
  "fleet.list": {
    params: FleetList;
    result: FleetStatusReport[];
  };
  "fleet.merge": {
    params: FleetMerge;
    result: Merged[];
  };
  "fleet.remove": {
    params: FleetRemove;
    result: CleanupReport;
  };
}

export interface Notifications {
  "mcp.message": {
    params: McpMessage;
  };
}

/**
 * What a session is waiting for.
 */
export type Activity =
  "idle" | "queued" | "thinking" | "backing_off" | "outage" | "working" | "asleep";

/**
 * A session, and the sub-agents that work for it.
 */
export interface Agent {
  /**
   * The session.
   */
  session_id: SessionId;
  /**
   * The agent's type for a sub-agent, or the task's id for a fleet's task.
   */
  name: string | null;
  /**
   * What the session is waiting for.
   */
  activity: Activity;
  /**
   * The start of the prompt that the session works on.
   */
  title: string;
  /**
   * How many approvals and questions wait in the session for the user.
   */
  asking: number;
  /**
   * The session's latest calls or words, in a line.
   */
  doing: string;
  /**
   * When the session last wrote a record, if it has since it was opened.
   */
  last_active: Timestamp | null;
  /**
   * The total spend of the session and its sub-agents.
   */
  tally: Spend;
  /**
   * The live sub-agents.
   */
  children: Agent[];
}

/**
 * A request for the user's permission to run a call that the autonomy level or the rules do not
 * allow.
 */
export interface Approval {
  /**
   * The session that makes the call.
   */
  agent: SessionId;
  /**
   * The call's id within that session.
   */
  call: CallId;
  /**
   * The tool's name.
   */
  tool: string;
  /**
   * The call's input.
   */
  input: unknown;
  /**
   * The autonomy level that the call needs. An allowed call runs at this level.
   */
  needs: Autonomy;
  /**
   * Why the user is asked, in one sentence.
   */
  reason: string;
  /**
   * What a file tool would change, as a unified diff.
   */
  diff?: string | null;
  /**
   * What an "always allow" answer would grant, such as "edit files in the project". Unset if the
   * user must be asked each time.
   */
  always?: string | null;
}

/**
 * How a call's arguments are written.
 */
export type ArgumentFormat = "json" | "text";

/**
 * An image, a skill or a prompt of an MCP server.
 */
export type Attachment =
  | {
      image: string;
    }
  | {
      image_file: string;
    }
  | {
      skill: string;
    }
  | {
      mcp_prompt: string;
    };

export type Autonomy = "read-only" | "low" | "medium" | "high";

/**
 * A part of a response.
 *
 * `native` holds what only the model that wrote the block can read back: signatures, encrypted
 * reasoning, item ids. It is stored unchanged and never sent to another model.
 */
export type Block =
  | {
      type: "text";
      /**
       * The text.
       */
      text: string;
      /**
       * Provider-specific data, which is sent back only to the model that wrote it.
       */
      native?: {
        [k: string]: unknown;
      };
    }
  | {
      type: "reasoning";
      /**
       * Provider-specific data, which is sent back only to the model that wrote it.
       */
      native: {
        [k: string]: unknown;
      };
    }
  | (ToolCall & {
      type: "call";
    });

/**
 * Limits on spending, as in the `[budget]` table. An unset limit is unlimited.
 */
export interface Budget {
  /**
   * The most US dollars.
   */
  cost?: Dollars | null;
  /**
   * The most input and output tokens, including cached tokens.
   */
  tokens?: number | null;
  /**
   * The most responses.
   */
  turns?: number | null;
  /**
   * The most wall-clock time, written as text such as `10m`.
   */
  time?: string | null;
}

/**
 * Why a session deliberately changed the start of its requests, which loses the cache.
 */
export type CacheBreakCause = "setup" | "compaction" | "stale_reasoning" | "refusal";

/**
 * The result of comparing one answered request with the previous request.
 */
export type CacheCheck = (
  | {
      status: "first";
    }
  | {
      status: "appended";
    }
  | {
      status: "expired";
      /**
       * How long the entry had been unused, in milliseconds.
       */
      idle_ms: number;
    }
  | {
      status: "missed";
    }
  | {
      status: "broke";
      /**
       * The first part that differs.
       */
      part: RequestPart;
      /**
       * The reason that the journal gives. Unset if the change was not intended.
       */
      cause: CacheBreakCause | null;
    }
) & {
  /**
   * Tokens that the provider had been sent before, and did not read from its cache.
   */
  lost_tokens?: number;
  /**
   * The request's checksums, stored so that any process can compare the next request with them.
   */
  sent: RequestFingerprint;
};

/**
 * Prompt cache statistics over many requests.
 */
export interface CacheStats {
  /**
   * Requests that extended the previous request, whether or not the cache was read.
   */
  appended?: number;
  /**
   * The appended requests for which the provider did not read its cache.
   */
  missed?: number;
  /**
   * The appended requests that came after the cache entry had expired.
   */
  expired?: number;
  /**
   * Requests that changed earlier content for a known reason.
   */
  rewritten?: number;
  /**
   * Requests that changed earlier content for no known reason.
   */
  broken?: number;
  /**
   * Requests that were sent only to keep a cache entry alive.
   */
  renewals?: number;
  /**
   * The US dollars that the cache saved, where prices are known.
   */
  saved_usd?: number;
}

/**
 * The sub-agent that works for a call.
 */
export interface CallAgent {
  /**
   * The sub-agent's session.
   */
  session: SessionId;
  /**
   * The name of its agent type.
   */
  kind: string;
  /**
   * What it last reported doing, in one line. Empty until its first report.
   */
  doing: string;
  /**
   * How many turns it had taken by then, with those of its own sub-agents.
   */
  turns: number;
}

export type CallId = string;

/**
 * The background job that a call became.
 */
export interface CallJob {
  /**
   * The job's id.
   */
  id: JobId;
  /**
   * Whether the run waits for the job. If not, the job ends with the run.
   */
  is_awaited: boolean;
}

/**
 * Whether a call is running, and otherwise how it ended.
 */
export type CallStatus = "running" | "waiting_for_user" | "succeeded" | "failed" | "cut_short";

/**
 * The state of one tool call. Its input and output are not serialized, because they can be large
 * and the records that start and end the call carry them.
 */
export interface CallView {
  /**
   * The call's id.
   */
  id: CallId;
  /**
   * The Script that made the call, unless the model made it.
   */
  parent?: CallId | null;
  /**
   * The tool's name.
   */
  tool: string;
  /**
   * The main part of the input in one line, such as a command or a path. May be empty.
   */
  subject: string;
  /**
   * The first record that was seen of the call.
   */
  seq: number;
  /**
   * When that record was written.
   */
  started_at: Timestamp;
  /**
   * When the call ended or was cut short.
   */
  ended_at?: Timestamp | null;
  /**
   * Whether the call is running, and otherwise how it ended.
   */
  status: CallStatus;
  /**
   * Whether the call asked for a permission that it has not been given.
   */
  lacks_permission?: boolean;
  /**
   * The call's latest wait for the user.
   */
  wait?: UserWait | null;
  /**
   * The job that the call became, if it went on in the background.
   */
  job?: CallJob | null;
  /**
   * The sub-agent that the call gave its work to.
   */
  agent?: CallAgent | null;
}

/**
 * What a clean-up removed, or would remove, and what it left.
 */
export interface CleanupReport {
  /**
   * What is gone.
   */
  removed: RemovedItem[];
  /**
   * What stays, though it is old enough or was named.
   */
  kept: KeptItem[];
}

/**
 * What a command is for, as far as its text shows. Of several parts, the last check or edit counts.
 */
export type CommandRole = "other" | "edit" | "run" | "check";

/**
 * A branch that conflicts with the branches merged before it.
 */
export interface Conflict {
  /**
   * The branch.
   */
  branch: string;
  /**
   * The files that both sides changed.
   */
  files: string[];
}

/**
 * A client's folder, environment and settings. The sessions and fleets that the client opens
 * get these, and not the daemon's. An unset field comes from the client that asked for the
 * token, or else from the daemon.
 */
export interface Context {
  /**
   * The folder that sessions work in, and that relative paths start from.
   */
  cwd?: string | null;
  /**
   * The whole environment, including API keys.
   */
  env?: {
    [k: string]: string;
  } | null;
  /**
   * Config keys, each as `KEY=VALUE`.
   */
  settings?: string[];
  /**
   * Whether projects' own config, hooks and MCP servers are used without `troupe trust`.
   */
  trust?: boolean;
  /**
   * Files that define additional MCP servers.
   */
  mcp_config?: string[];
}

/**
 * What fills a session's context, in tokens. The total is the provider's last count plus an
 * estimate of what came since. It is divided among the parts by the size of their text.
 */
export interface ContextUse {
  /**
   * The system prompt.
   */
  system: number;
  /**
   * The declared tools.
   */
  tools: number;
  /**
   * The runtime's notes, such as instructions, skills and nudges.
   */
  notes: number;
  /**
   * The summary of what was compacted.
   */
  summary: number;
  /**
   * The user's prompts.
   */
  prompts: number;
  /**
   * The model's text, reasoning and calls.
   */
  replies: number;
  /**
   * The results of calls and jobs.
   */
  results: number;
}

/**
 * Where in a session's journal to start following it. Except with `Now`, a response that is under way
 * is given from its start.
 */
export type Cursor =
  | "now"
  | "start"
  | {
      after: number;
    }
  | {
      last: number;
    };

/**
 * Removes old sessions, fleets, snapshots, checkouts and merged branches, and never unmerged work.
 */
export interface DaemonGc {
  /**
   * How long something must have been unused to be removed, in milliseconds.
   */
  older_than_ms: number;
  /**
   * Whether to only report what would be removed.
   */
  dry_run?: boolean;
}

/**
 * The daemon's reply to `hello`.
 */
export interface DaemonInfo {
  /**
   * The version of the protocol.
   */
  protocol: number;
  /**
   * The version of Troupe.
   */
  version: string;
  /**
   * The client's folder.
   */
  cwd: string;
}

/**
 * Describes every session in memory and every fleet that runs.
 */
export type DaemonInspect = Record<string, never>;

/**
 * Returns the daemon's status. It needs no `hello`, in any version of the protocol.
 */
export type DaemonStatus = Record<string, never>;

/**
 * A daemon's status.
 */
export interface DaemonStatusReport {
  /**
   * The version of the protocol.
   */
  protocol: number;
  /**
   * The version of Troupe.
   */
  version: string;
  /**
   * The daemon's process id.
   */
  pid: number;
  /**
   * When the daemon started.
   */
  started: Timestamp;
  /**
   * Where the page and the WebSocket are, as `HOST:PORT`.
   */
  address: string | null;
  /**
   * How many clients are connected.
   */
  clients: number;
  /**
   * How many sessions are in memory, not counting sub-agents and fleets' tasks.
   */
  sessions: number;
  /**
   * How many of the sessions in memory are running.
   */
  running: number;
  /**
   * How many fleets are running.
   */
  fleets: number;
  /**
   * Work that an earlier daemon left running, and that has not resumed. Each `hello` tries
   * again.
   */
  waiting: PendingRecovery[];
}

/**
 * Stops the daemon. Running work resumes at its next start. It needs no `hello`, in any
 * version of the protocol.
 */
export interface DaemonStop {
  /**
   * Interrupts running work instead, so that it does not resume.
   */
  cancel?: boolean;
}

/**
 * Makes a token for the WebSocket, which carries this client's context and lasts until the
 * daemon stops. Only a client on the Unix socket may ask.
 */
export interface DaemonToken {
  /**
   * Returns a ticket instead. `POST /token` exchanges a ticket for a token once, within ten
   * minutes.
   */
  ticket?: boolean;
}

/**
 * The sessions and fleets that a daemon has in memory.
 */
export interface DaemonTree {
  /**
   * The sessions that clients have opened, the oldest first.
   */
  sessions: Agent[];
  /**
   * The running fleets.
   */
  fleets: FleetNode[];
}

/**
 * The user's answer to a call that needs approval.
 */
export type Decision = "allow" | "deny" | "allow_always";

export type Digest = string;

/**
 * A positive amount of US dollars.
 */
export type Dollars = number;

export interface Duration {
  secs: number;
  nanos: number;
}

export type Effort = "none" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";

/**
 * An attempt at a request that gave no complete response.
 */
export interface Failure {
  /**
   * The class of the failure, which decides whether the request is retried.
   */
  kind: FailureKind;
  /**
   * The cause and, where there is one, the fix.
   */
  message: string;
  /**
   * The tokens that the failed attempt used.
   */
  usage: Usage;
  /**
   * The cost of those tokens in US dollars, if known.
   */
  cost_usd: number | null;
}

/**
 * The classes of failure, each of which is handled differently.
 */
export type FailureKind =
  | "passing"
  | "throttled"
  | "unreachable"
  | "deadline"
  | "overflow"
  | "prompt_cut"
  | "output_limited"
  | "stale_reasoning"
  | "unusable"
  | "unusable_summary"
  | "quota"
  | "unauthorized"
  | "blocked"
  | "permanent";

/**
 * A JSON-RPC error.
 */
export interface Fault {
  /**
   * JSON-RPC's own code where it has one, or else -32000.
   */
  code: number;
  /**
   * The cause and, where there is one, the fix, for people to read.
   */
  message: string;
  /**
   * The kind of fault, for programs to match on.
   */
  data: FaultKind;
}

/**
 * The kind of a fault. Later releases may add kinds.
 */
export type FaultKind =
  | {
      kind: "not_json";
    }
  | {
      kind: "invalid_request";
    }
  | {
      kind: "unknown_method";
    }
  | {
      kind: "invalid_params";
    }
  | {
      kind: "version";
    }
  | {
      kind: "too_large";
    }
  | {
      kind: "too_many";
    }
  | {
      kind: "forbidden";
    }
  | {
      kind: "refused";
    }
  | {
      kind: "no_model";
      /**
       * The environment variables that would select a model.
       */
      variables: string;
    }
  | {
      kind: "no_key";
      /**
       * The provider's name.
       */
      provider: string;
      /**
       * The environment variable that the provider's key is read from.
       */
      variable: string;
    }
  | {
      kind: "not_found";
    }
  | {
      kind: "not_open";
    }
  | {
      kind: "in_use";
    }
  | {
      kind: "busy";
    }
  | {
      kind: "not_running";
    }
  | {
      kind: "conflicts";
      /**
       * The files that have such changes.
       */
      paths: string[];
    }
  | {
      kind: "gone";
    }
  | {
      kind: "failed";
    };

/**
 * A file's content and mode.
 */
export interface FileBlob {
  /**
   * The blob that holds the file's bytes.
   */
  blob: Digest;
  /**
   * The Unix mode. If unset, a new file's mode follows the umask. A rewind gives a link the mode
   * 0o120000.
   */
  mode: number | null;
}

/**
 * The planned change of one file.
 */
export interface FileChange {
  /**
   * The real path, with links resolved.
   */
  path: string;
  /**
   * The content before the change. Unset if the file is created.
   */
  before: FileBlob | null;
  /**
   * The content after the change. Unset if the file is removed.
   */
  after: FileBlob | null;
}

/**
 * A change to files, journalled before it is made, so that it can be finished or undone.
 */
export interface FilePlan {
  /**
   * The files that change.
   */
  changes: FileChange[];
  /**
   * The text that the caller gets once the files are written.
   */
  report: string;
}

/**
 * A file's content at one moment.
 */
export interface FileVersion {
  /**
   * The real path, with links resolved.
   */
  path: string;
  /**
   * The hash of the file's bytes.
   */
  digest: Digest;
}

/**
 * Why a response ended. Providers misreport whether tools should run, so only the response's calls
 * decide that.
 */
export type FinishReason = "finished" | "cut" | "refused";

/**
 * Interrupts a fleet's tasks and starts no more. A resume continues them.
 */
export interface FleetCancel {
  /**
   * The fleet's name.
   */
  fleet_id: string;
}

/**
 * Describes the sessions of a fleet's running tasks.
 */
export interface FleetInspect {
  /**
   * The fleet's name.
   */
  fleet_id: string;
}

/**
 * Lists stored fleets without their tasks, the latest first.
 */
export interface FleetList {
  /**
   * The most fleets to list. Defaults to 20.
   */
  limit?: number | null;
}

/**
 * Merges the branches of a fleet's finished tasks into a new branch.
 */
export interface FleetMerge {
  /**
   * The fleet's name.
   */
  fleet_id: string;
}

/**
 * Waits for a subscription's next updates.
 */
export interface FleetNext {
  /**
   * The subscription's number.
   */
  subscription: number;
}

/**
 * A running fleet and its agents.
 */
export interface FleetNode {
  /**
   * The fleet's name.
   */
  fleet_id: string;
  /**
   * How many tasks are in each state.
   */
  progress: FleetProgress;
  /**
   * The sessions of the running tasks.
   */
  agents: Agent[];
}

/**
 * How to start or resume a fleet.
 */
export interface FleetOptions {
  /**
   * What to call a new fleet. The default is a random name.
   */
  id?: string | null;
  /**
   * How many tasks run at once. Overrides the plan's concurrency.
   */
  concurrency?: number | null;
  /**
   * Limits that override the plan's. What the fleet spent in earlier runs counts towards them.
   */
  budget?: Budget;
  /**
   * Whether a resume starts the tasks that failed afresh.
   */
  failed?: boolean;
  /**
   * Whether a resume drops the rules, hooks and confinement that the fleet was given before, so
   * that its tasks are held only to this runtime's.
   */
  lift_restrictions?: boolean;
}

/**
 * The number of a fleet's tasks in each status, and their spend.
 */
export interface FleetProgress {
  /**
   * Tasks that have not begun.
   */
  waiting: number;
  /**
   * Tasks that are running.
   */
  running: number;
  /**
   * Tasks that are done.
   */
  done: number;
  /**
   * Tasks that failed.
   */
  failed: number;
  /**
   * Tasks that need a failed task.
   */
  skipped: number;
  /**
   * Tasks that were interrupted when the fleet stopped.
   */
  unfinished: number;
  /**
   * What all tasks have spent.
   */
  tally: Spend;
}

/**
 * Removes a fleet that is not running, with its sessions, checkouts and merged branches.
 */
export interface FleetRemove {
  /**
   * The fleet's name.
   */
  fleet_id: string;
  /**
   * Whether to remove unmerged work too.
   */
  force?: boolean;
}

/**
 * How a run of a fleet ended.
 */
export interface FleetResult {
  /**
   * Done if every task is. Otherwise stopped if a resume has more to do, or else failed.
   */
  outcome: Outcome;
  /**
   * Every task, in the plan's order.
   */
  tasks: TaskReport[];
  /**
   * The counts of tasks by status, and what they have spent.
   */
  progress: FleetProgress;
  /**
   * How long this run or resume took.
   */
  duration_ms: number;
}

/**
 * Resumes a stored fleet. A fleet that is already running in this daemon is left as it is.
 */
export interface FleetResume {
  /**
   * The fleet's name.
   */
  fleet_id: string;
  /**
   * The fleet's new limits.
   */
  options?: FleetOptions;
  /**
   * Additional MCP servers for the tasks.
   */
  servers?: {
    [k: string]: unknown;
  };
}

/**
 * Checks a plan and starts its tasks. The fleet keeps running if the client disconnects.
 */
export interface FleetStart {
  /**
   * A fleet file, on the daemon's machine.
   */
  file?: string | null;
  /**
   * The tasks, if there is no file.
   */
  tasks?: Task[];
  /**
   * The project folder.
   */
  cwd?: string | null;
  /**
   * The model of tasks that name none.
   */
  model?: ModelName | null;
  /**
   * The autonomy of tasks that name none.
   */
  auto?: Autonomy | null;
  /**
   * The fleet's name and limits.
   */
  options?: FleetOptions;
  /**
   * Additional MCP servers for the tasks.
   */
  servers?: {
    [k: string]: unknown;
  };
}

/**
 * Reads a fleet's status from its journal, whether or not the fleet is running.
 */
export interface FleetStatus {
  /**
   * The fleet's name.
   */
  fleet_id: string;
}

/**
 * A fleet's status, as read from its journal.
 */
export interface FleetStatusReport {
  /**
   * The fleet's name.
   */
  fleet_id: string;
  /**
   * The fleet's project folder.
   */
  cwd: string;
  /**
   * Whether any process is running the fleet.
   */
  is_running: boolean;
  /**
   * When the fleet's journal was last written.
   */
  updated: Timestamp;
  /**
   * How many tasks are in each state.
   */
  progress: FleetProgress;
  /**
   * Every task, in the plan's order.
   */
  tasks: TaskReport[];
}

/**
 * Follows a fleet from the start of its run. The updates report each task's end once.
 */
export interface FleetSubscribe {
  /**
   * The fleet's name.
   */
  fleet_id: string;
}

/**
 * An update from a running fleet.
 */
export type FleetUpdate =
  | {
      type: "earlier";
      value: TaskReport;
    }
  | {
      type: "ended";
      value: TaskReport;
    }
  | {
      type: "progress";
      value: FleetProgress;
    }
  | {
      type: "retrying";
      value: Retry;
    }
  | {
      type: "warning";
      value: string;
    };

/**
 * A subscription's updates since the last batch.
 */
export interface FleetUpdateBatch {
  /**
   * The updates, in order. There is at least one, unless the subscription has ended.
   */
  updates: FleetUpdate[];
  /**
   * Whether the subscription has ended. If so, it is also closed.
   */
  ended: boolean;
}

/**
 * Waits for a fleet's end.
 */
export interface FleetWait {
  /**
   * The fleet's name.
   */
  fleet_id: string;
}

/**
 * Introduces the client. It must be the first request on a connection.
 */
export interface Hello {
  /**
   * The version of the protocol that the client speaks.
   */
  protocol: number;
  /**
   * The client's folder, environment and settings.
   */
  context?: Context;
}

/**
 * A command that runs at one point in a session.
 */
export interface Hook {
  /**
   * When the hook runs.
   */
  point: HookPoint;
  /**
   * The shell command.
   */
  command: string;
  /**
   * The hook's timeout.
   */
  timeout: string;
  /**
   * Whether a failure of the hook blocks, as exit code 2 does.
   */
  fail_closed?: boolean;
  /**
   * Whether the hook is marked `async`, so that it can neither object nor change anything.
   */
  only_observes?: boolean;
  /**
   * A permission rule that a call must match for the hook to run.
   */
  condition?: string | null;
  /**
   * The settings format that the hook was written in.
   */
  written_for?: SettingsFormat;
  /**
   * A regular expression for the names that the hook runs for. Unset for all names.
   */
  matcher?: string | null;
}

/**
 * The result of running a hook.
 */
export type HookOutcome = "passed" | "asked" | "blocked" | "failed";

/**
 * The point in a session at which a hook runs.
 */
export type HookPoint =
  | "SessionStart"
  | "UserPromptSubmit"
  | "PreToolUse"
  | "PostToolUse"
  | "Stop"
  | "PostToolUseFailure"
  | "SubagentStart"
  | "SubagentStop"
  | "PreCompact"
  | "PostCompact"
  | "SessionEnd";

/**
 * One run of a hook.
 */
export interface HookRun {
  /**
   * The point at which the hook ran.
   */
  point: HookPoint;
  /**
   * The hook's command.
   */
  command: string;
  /**
   * The call that the hook ran for.
   */
  call?: CallId | null;
  /**
   * The hook's result.
   */
  outcome: HookOutcome;
  /**
   * The reason that the hook gave, or how the hook failed.
   */
  message?: string;
  /**
   * Whether the hook asked to stop the whole run.
   */
  stops_run?: boolean;
  /**
   * A message from the hook to the user.
   */
  notice?: string;
}

/**
 * The hooks of the user, or of one project.
 */
export interface HookSet {
  /**
   * The project that defines the hooks. Unset for the user's own hooks.
   */
  project?: PinnedFiles | null;
  /**
   * The hooks, in order.
   */
  hooks: Hook[];
}

/**
 * An image, kept as a blob.
 */
export interface Image {
  /**
   * The media type, such as `image/png`.
   */
  media_type: string;
  /**
   * The blob that holds the image's bytes.
   */
  blob: Digest;
}

export type JobId = string;

/**
 * Something that a clean-up left.
 */
export interface KeptItem {
  /**
   * The session or fleet that the item belongs to.
   */
  owner: string;
  /**
   * Why the item stays.
   */
  reason: string;
}

/**
 * Whether a model has the key that it needs.
 */
export type KeyState =
  | {
      state: "present";
      variable: string;
    }
  | {
      state: "missing";
      variable: string;
    }
  | {
      state: "not_needed";
    }
  | {
      state: "aws_credentials";
    }
  | {
      state: "command";
    }
  | {
      state: "entra_identity";
    }
  | {
      state: "google_credentials";
    };

/**
 * A model, as its profile and the environment have it.
 */
export interface KnownModel {
  /**
   * The model's name; `PROVIDER/*` stands for any model of a provider that lists none.
   */
  name: ModelName;
  /**
   * The most input tokens that the model takes.
   */
  window: number;
  /**
   * How the model calls tools, unless a session says otherwise.
   */
  tool_mode: ToolMode;
  /**
   * What the model costs, if that is known.
   */
  prices: Rates | null;
  /**
   * Whether the provider's key is set.
   */
  key: KeyState;
  /**
   * Whether a new session gets this model if none is named.
   */
  is_default: boolean;
  /**
   * Whether the organisation's policy allows the model.
   */
  is_allowed: boolean;
}

/**
 * A fleet that has been started or resumed.
 */
export interface LaunchedFleet {
  /**
   * The fleet's name.
   */
  fleet_id: string;
  /**
   * Warnings from the launch, for the user.
   */
  warnings: string[];
}

/**
 * Starts a project's MCP servers, and returns the status of each.
 */
export interface McpCheck {
  /**
   * The project. Defaults to the client's folder.
   */
  cwd?: string | null;
}

/**
 * The protocol's only notification: a message for an MCP server that the client serves.
 */
export interface McpMessage {
  /**
   * The server's `id`.
   */
  server: string;
  /**
   * The number of this connection to the server, which `mcp.send` takes.
   */
  link: number;
  /**
   * The MCP message.
   */
  message: unknown;
}

/**
 * Sends a message from an MCP server that the client serves.
 */
export interface McpSend {
  /**
   * The `link` of the `mcp.message` notifications for this connection to the server.
   */
  link: number;
  /**
   * The MCP message.
   */
  message: unknown;
}

/**
 * The result of merging the branches of one repository.
 */
export interface Merged {
  /**
   * The top of the repository's checkout.
   */
  repository: string;
  /**
   * The new branch.
   */
  branch: string;
  /**
   * The branches that were merged.
   */
  merged: string[];
  /**
   * The branches that were left out because they conflict.
   */
  conflicts: Conflict[];
  /**
   * The branches that do not exist any more.
   */
  missing: string[];
  /**
   * Why the merge commits are not signed, if the user's config asks for signatures.
   */
  unsigned?: string | null;
}

export type ModelName = string;

/**
 * One complete response of a model.
 */
export interface ModelResponse {
  /**
   * The response's content, in order.
   */
  blocks: Block[];
  /**
   * Why the response ended.
   */
  stop: FinishReason;
  /**
   * The tokens that the request and the response used.
   */
  usage: Usage;
  /**
   * The cost in US dollars, if known.
   */
  cost_usd: number | null;
  /**
   * The US dollars that the prompt cache saved. A first write to the cache makes this negative.
   */
  saved_usd?: number;
  /**
   * How the request used the prompt cache. Unset for a custom provider, which encodes its own
   * requests.
   */
  cache?: CacheCheck | null;
  /**
   * Whether this is a refusal that is left out of the history, together with the turn that it
   * answered. The runtime sets this.
   */
  withdrawn?: boolean;
}

/**
 * Lists the models that this client can use.
 */
export interface ModelsList {
  /**
   * The project whose config applies. Defaults to the client's folder.
   */
  cwd?: string | null;
}

/**
 * A message from the runtime to the model.
 */
export interface Note {
  /**
   * What the note is about.
   */
  topic: NoteKind;
  /**
   * Why the supervisor intervened, if the note is a nudge or a wake-up.
   */
  cause?: NudgeCause | null;
  /**
   * The note's text.
   */
  text: string;
  /**
   * The images that are sent with the text.
   */
  images?: Image[];
  /**
   * The jobs whose final results the note delivers.
   */
  delivers?: JobId[];
  /**
   * The jobs among those whose results are cut, so that `Jobs` must still have them whole.
   */
  cuts?: JobId[];
  /**
   * The hash of the full data, if the text shows only a part of it.
   */
  digest?: Digest | null;
}

/**
 * What a note is about.
 */
export type NoteKind =
  | "role"
  | "instructions"
  | "environment"
  | "project"
  | "git"
  | "outside_changes"
  | "agent_types"
  | "answer"
  | "start"
  | "hook"
  | "nudge"
  | "jobs"
  | "skills"
  | "servers"
  | "folder"
  | "attachment";

/**
 * Something that the runtime did, worded for the user. Each front end chooses which kinds to show.
 */
export interface Notice {
  /**
   * What happened.
   */
  kind: NoticeKind;
  /**
   * How much attention it deserves.
   */
  tone: NoticeTone;
  /**
   * Plain text. It may quote a provider, a hook or a tool, so escape it before showing it.
   */
  text: string;
}

/**
 * What a notice is about.
 */
export type NoticeKind =
  | "recovered"
  | "restarted"
  | "retry"
  | "routed"
  | "compaction_queued"
  | "compacting"
  | "compacted"
  | "cache_renewed"
  | "cache_lost"
  | "cache_rewritten"
  | "warning"
  | "nudge"
  | "verify"
  | "hook"
  | "input_rewritten"
  | "attachment"
  | "job_started"
  | "job_ended"
  | "jobs_delivered"
  | "asleep"
  | "woken"
  | "answered"
  | "autonomy_set"
  | "worktree"
  | "forked"
  | "rewound"
  | "run_stopped"
  | "run_failed";

/**
 * How much attention a notice deserves.
 */
export type NoticeTone = "quiet" | "good" | "warn" | "bad";

/**
 * Why the supervisor nudged or woke the model.
 */
export type NudgeCause =
  | "empty"
  | "cut"
  | "repeating"
  | "open_todos"
  | "unchecked_changes"
  | "failed_check"
  | "failed_verify"
  | "budget"
  | "misfit"
  | "advice"
  | "objection"
  | "stop_hook"
  | "overslept"
  | "stalled";

/**
 * A session that is open.
 */
export interface OpenedSession {
  /**
   * The session's id.
   */
  session_id: SessionId;
  /**
   * The model that the session was opened with.
   */
  model: ModelName;
  /**
   * How the model calls tools.
   */
  tool_mode: ToolMode;
  /**
   * Whether the router chooses the session's model.
   */
  is_routed: boolean;
  /**
   * The session's working folder.
   */
  cwd: string;
  /**
   * The session's autonomy level.
   */
  auto: Autonomy;
  /**
   * Whether a run is under way, which `session.wait` waits for.
   */
  is_running: boolean;
  /**
   * The skills that a prompt can attach.
   */
  skills: Skill[];
  /**
   * Warnings from the opening, for the user.
   */
  warnings: string[];
}

/**
 * The parent session or the fleet that started a session.
 */
export interface Origin {
  /**
   * The parent session, for a sub-agent.
   */
  parent?: SessionId | null;
  /**
   * The fleet, for a task.
   */
  fleet?: string | null;
  /**
   * The sub-agent's type, or the task's id.
   */
  name: string;
  /**
   * The prompt cache key, which the session shares with its nearest siblings.
   */
  cache_key: string;
}

/**
 * How a run ended.
 */
export type Outcome =
  | {
      status: "done";
    }
  | {
      status: "stopped";
      /**
       * Why the run was stopped.
       */
      reason: StopReason;
      /**
       * The reason as a sentence for people.
       */
      message: string;
    }
  | {
      status: "failed";
      /**
       * The cause and, where there is one, the fix.
       */
      message: string;
    };

/**
 * The result of one tool call or job.
 */
export interface Output {
  /**
   * Whether the call failed. In a Script, a failed call throws `text`.
   */
  is_error: boolean;
  /**
   * A one-line summary for people.
   */
  summary: string;
  /**
   * The text that is sent to the model.
   */
  text?: string;
  /**
   * The images that are sent to the model.
   */
  images?: Image[];
  /**
   * The value that is returned to a Script.
   */
  value?: Payload | null;
  /**
   * Whether the call changed anything outside the session, or may have.
   */
  changed?: boolean;
  /**
   * The files whose content the agent now knows.
   */
  seen?: FileVersion[];
  /**
   * The files that a sub-agent changed.
   */
  files?: string[];
  /**
   * The autonomy level that would have allowed a refused call.
   */
  needs?: Autonomy | null;
  /**
   * Whether a crash left it unknown what the call did.
   */
  unknown?: boolean;
  /**
   * The hash that loop detection compares instead of `text`, if the text has job ids or timings.
   */
  gist?: Digest | null;
  /**
   * Whether the call was a wait for jobs that returned nothing new.
   */
  waited?: boolean;
  /**
   * A running call, and how many bytes of its output the model has received so far.
   *
   * @minItems 2
   * @maxItems 2
   */
  read_up_to?: [CallId, number] | null;
}

/**
 * A prompt that a session can be rewound to.
 */
export interface PastPrompt {
  /**
   * The `seq` of the prompt's record.
   */
  seq: number;
  /**
   * The prompt's text.
   */
  text: string;
}

/**
 * A JSON value. A large value is stored as a blob beside the journal.
 */
export type Payload =
  | {
      inline: unknown;
    }
  | {
      blob: Digest;
    };

/**
 * A session or a fleet that could not be resumed yet.
 */
export interface PendingRecovery {
  /**
   * Such as `session 4f2k9x7abc` or `fleet nightly`.
   */
  work: string;
  /**
   * Why the work has not resumed.
   */
  reason: string;
}

/**
 * The result of one permission check, and the rule that decided it.
 */
export interface Permission {
  /**
   * The call's id.
   */
  call: CallId;
  /**
   * Whether the call is allowed, denied or needs approval.
   */
  decision: PermissionDecision;
  /**
   * The rule that decided, such as `auto medium` or `permissions.deny Execute(git push)`.
   */
  rule: string;
  /**
   * The part of the call that the rule applied to, such as a command or a path.
   */
  subject: string;
  /**
   * The autonomy level that the call needs.
   */
  needs: Autonomy;
  /**
   * What the command is for, if the call runs one.
   */
  role?: CommandRole | null;
}

/**
 * The decision of a permission check.
 */
export type PermissionDecision = "allow" | "ask" | "deny";

/**
 * A project's files as they were when it was trusted.
 */
export interface PinnedFiles {
  /**
   * The folder that holds the project's settings.
   */
  root: string;
  /**
   * The hash of each file, by its path relative to `root`.
   */
  files: {
    [k: string]: Digest;
  };
}

/**
 * The project's files at one moment, and what the session changed since the previous snapshot.
 */
export interface ProjectSnapshot {
  /**
   * The folder that the snapshot covers.
   */
  root: string;
  /**
   * The name of the store that holds the snapshot.
   */
  store: string;
  /**
   * The snapshot's id in that store.
   */
  tree: string;
  /**
   * The files that the session changed, as paths from `root`.
   */
  changed?: string[];
  /**
   * The changed files that already existed but were ignored or outside `root`, so that no
   * snapshot has their earlier content.
   */
  formerly_ignored?: string[];
  /**
   * Whether the run was over, so that later changes are not the session's.
   */
  is_final?: boolean;
}

/**
 * A message for an agent.
 */
export interface Prompt {
  /**
   * The message's text.
   */
  text: string;
  /**
   * A JSON Schema that the answer must fit.
   */
  schema?: unknown;
  /**
   * A command that must pass before the run is done.
   */
  verify?: Verification | null;
  /**
   * An idempotency key, which makes the prompt safe to send again. A session accepts one
   * prompt for each key.
   */
  key?: string | null;
  /**
   * Images and skills that go with the text.
   */
  attachments?: Attachment[];
}

/**
 * A question that a model asks the user with the `AskUser` tool.
 */
export interface Question {
  /**
   * The session that asks.
   */
  agent: SessionId;
  /**
   * The call's id within that session.
   */
  call: CallId;
  /**
   * The question.
   */
  text: string;
  /**
   * Suggested answers. The user may also give any other answer.
   */
  options: string[];
}

/**
 * US dollars for a million tokens, before any surcharge on long prompts.
 */
export interface Rates {
  /**
   * Uncached input.
   */
  input: number;
  /**
   * Output.
   */
  output: number;
  /**
   * Input that is read from the cache.
   */
  cache_read: number;
  /**
   * Input that is written to the cache.
   */
  cache_write: number;
}

/**
 * One entry of a session's journal: an event with its position and time.
 */
export type JournalRecord = (
  | (RequestPrefix & {
      type: "configured";
    })
  | {
      type: "run_started";
      /**
       * The project folder.
       */
      cwd: string;
      /**
       * The run's autonomy level.
       */
      auto: Autonomy;
      /**
       * Whether the previous run is being resumed after a crash or a suspension.
       */
      recovered?: boolean;
      /**
       * The JSON Schema that the final answer must match.
       */
      schema?: Schema | null;
      /**
       * The command that must pass before the run is done.
       */
      verify?: Verification | null;
      /**
       * The names of the deny and ask rules, and of the hooks that guard the run's calls.
       */
      restrictions?: string[];
      /**
       * What the run may spend.
       */
      budget?: RunBudget;
    }
  | (Restrictions & {
      type: "restricted";
    })
  | {
      type: "prompt";
      /**
       * The prompt's text.
       */
      text: string;
      /**
       * An idempotency key. A prompt that is sent again with the same key is accepted only once.
       */
      key?: string | null;
    }
  | (Note & {
      type: "note";
    })
  | {
      type: "request";
      /**
       * The number of the attempt, from 1.
       */
      attempt: number;
      /**
       * Set if the request asks for a summary instead of the model's next turn.
       */
      summary?: SummaryPlan | null;
      /**
       * The request's limit on output tokens, if a budget cannot pay for the model's own limit.
       */
      output_limit?: number | null;
    }
  | {
      type: "response_progress";
      /**
       * The estimated number of tokens received so far.
       */
      output_tokens: number;
    }
  | (ModelResponse & {
      type: "response";
    })
  | {
      type: "request_failed";
      /**
       * Why the request failed.
       */
      failure: Failure;
      /**
       * The delay before the retry, in milliseconds. Unset if there will be no retry.
       */
      retry_in_ms: number | null;
    }
  | {
      type: "request_abandoned";
      /**
       * The estimated tokens of the request.
       */
      usage: Usage;
      /**
       * The estimated cost in US dollars, if known.
       */
      cost_usd: number | null;
    }
  | {
      type: "cache_renewed";
      /**
       * The tokens that the renewal used.
       */
      usage: Usage;
      /**
       * The cost in US dollars, if known.
       */
      cost_usd: number | null;
    }
  | {
      type: "tool_spent";
      /**
       * The call's id.
       */
      call: CallId;
      /**
       * The tokens that the request used.
       */
      usage: Usage;
      /**
       * The cost in US dollars with any fees, if known.
       */
      cost_usd: number | null;
    }
  | {
      type: "clock_paused";
      /**
       * The length of the wait, in milliseconds.
       */
      paused_ms: number;
    }
  | (Route & {
      type: "routed";
    })
  | {
      type: "compaction_asked";
      /**
       * Whether the run exists only to make the summary.
       */
      alone: boolean;
    }
  | {
      type: "compacted";
      /**
       * The model's summary.
       */
      summary: string;
      /**
       * The to-dos, jobs and stored values, from the session's state.
       */
      standing: string;
      /**
       * The estimated size of the history before the summary, in tokens.
       */
      tokens_before: number;
      /**
       * The tokens that the summary request used.
       */
      usage: Usage;
      /**
       * The cost in US dollars, if known.
       */
      cost_usd: number | null;
    }
  | {
      type: "restarted";
      /**
       * What went wrong.
       */
      cause: string;
      /**
       * The delay before the restart, in milliseconds.
       */
      restart_in_ms: number;
    }
  | {
      type: "tool_call";
      /**
       * The call's id.
       */
      call: CallId;
      /**
       * The tool's name.
       */
      tool: string;
      /**
       * The call's input.
       */
      input: unknown;
    }
  | {
      type: "input_rewritten";
      /**
       * The call's id.
       */
      call: CallId;
      /**
       * The new input.
       */
      input: unknown;
    }
  | {
      type: "tool_result";
      /**
       * The call's id.
       */
      call: CallId;
      /**
       * The tool's name.
       */
      tool: string;
      /**
       * The result.
       */
      output: Output;
      /**
       * The job whose final result this call delivers to the model.
       */
      delivers?: JobId | null;
    }
  | {
      type: "script_started";
      /**
       * The id of the Script's call.
       */
      call: CallId;
      /**
       * The seed of the Script's random numbers.
       */
      seed: number;
      /**
       * How many calls the Script may run at once.
       */
      concurrency: number;
      /**
       * The version of the way in which the Script's values are printed.
       */
      print_format: number;
    }
  | {
      type: "tick";
      /**
       * The id of the Script's call.
       */
      call: CallId;
      /**
       * The new time on the Script's clock.
       */
      now: Timestamp;
    }
  | {
      type: "files_planned";
      /**
       * The call that writes the files. Unset for a rewind.
       */
      call: CallId | null;
      /**
       * Each file's content before and after.
       */
      plan: FilePlan;
    }
  | (ProjectSnapshot & {
      type: "snapshot_taken";
    })
  | {
      type: "job_started";
      /**
       * The new job's id.
       */
      job: JobId;
      /**
       * The call that became the job.
       */
      call: CallId;
      /**
       * A one-line description of the job.
       */
      label: string;
      /**
       * Whether the run waits for the job. If not, the job is stopped when the run ends.
       */
      wake: boolean;
    }
  | {
      type: "job_ended";
      /**
       * The job's id.
       */
      job: JobId;
      /**
       * The job's final result, with any output that the model has not read.
       */
      output: Output;
    }
  | {
      type: "asleep";
    }
  | {
      type: "todos";
      /**
       * The whole list.
       */
      todos: Todo[];
    }
  | {
      type: "stored";
      /**
       * The id of the Script's call.
       */
      call: CallId;
      /**
       * The key that the value is stored under.
       */
      key: string;
      /**
       * The value. Null removes the key.
       */
      value: unknown;
    }
  | {
      type: "tools_found";
      /**
       * The tools.
       */
      tools: ToolSpec[];
    }
  | {
      type: "warning";
      /**
       * The text of the warning.
       */
      message: string;
    }
  | {
      type: "agent_started";
      /**
       * The id of the `Task` call.
       */
      call: CallId;
      /**
       * The sub-agent's session.
       */
      agent: SessionId;
      /**
       * The name of the sub-agent's type.
       */
      kind: string;
    }
  | {
      type: "agent_spent";
      /**
       * The sub-agent's session.
       */
      agent: SessionId;
      /**
       * The sub-agent's running total, which makes the report idempotent.
       */
      total: Spend;
      /**
       * A one-line description of what the sub-agent is doing.
       */
      doing: string;
    }
  | (Permission & {
      type: "permission";
    })
  | (RefusedCall & {
      type: "call_refused";
    })
  | (HookRun & {
      type: "hook";
    })
  | (Approval & {
      type: "approval_asked";
    })
  | {
      type: "approval_answered";
      /**
       * The `seq` of the `approval_asked` record.
       */
      approval: number;
      /**
       * Whether the call may run.
       */
      allowed: boolean;
    }
  | {
      type: "allowed_as_before";
      /**
       * The session that makes the call.
       */
      agent: SessionId;
      /**
       * The call's id within that session.
       */
      call: CallId;
      /**
       * What the user allowed.
       */
      always: string;
    }
  | (Question & {
      type: "question_asked";
    })
  | {
      type: "question_answered";
      /**
       * The `seq` of the `question_asked` record.
       */
      question: number;
      /**
       * The user's answer. Unset if the user gave none.
       */
      answer: string | null;
    }
  | {
      type: "autonomy_set";
      /**
       * The new level.
       */
      auto: Autonomy;
    }
  | (Origin & {
      type: "assigned";
    })
  | (Worktree & {
      type: "worktree_planned";
    })
  | (WorktreeBaseline & {
      type: "worktree_ready";
    })
  | {
      type: "answer_kept";
    }
  | {
      type: "verify_started";
      /**
       * The command.
       */
      command: string;
    }
  | {
      type: "verify_ended";
      /**
       * How the command failed, with its output. Unset if it passed.
       */
      problem?: string | null;
    }
  | {
      type: "run_ended";
      /**
       * How the run ended.
       */
      outcome: Outcome;
      /**
       * What the whole session has spent, so that a listing need only read the last line.
       */
      total: Spend;
      /**
       * Whether the run stopped because its provider was unavailable. Its calls and jobs then
       * stay open, as after a crash, and a resume continues them.
       */
      suspended?: boolean;
    }
  | {
      type: "forked";
      /**
       * The session that was forked.
       */
      from: SessionId;
    }
  | {
      type: "rewound";
      /**
       * The `seq` of that prompt.
       */
      to: number;
    }
) & {
  /**
   * The record's sequence number in the journal, from 1.
   */
  seq: number;
  /**
   * When the record was written.
   */
  at: Timestamp;
};

/**
 * A line of the journal, and what it changes.
 */
export type RecordUpdate = JournalRecord & {
  /**
   * What the record changes in the session's view, in order. Only a subscription with `view` gets this, and only for a record that changes something.
   */
  changes?: ViewChange[];
};

/**
 * A call that the autonomy level, a rule, a hook or the user did not allow.
 */
export interface RefusedCall {
  /**
   * The session that made the call.
   */
  agent: SessionId;
  /**
   * The call's id within that session.
   */
  call: CallId;
  /**
   * The tool's name.
   */
  tool: string;
  /**
   * The tool and the main part of its input, in one line.
   */
  label: string;
  /**
   * Why the call was not allowed.
   */
  reason: string;
  /**
   * The autonomy level that would allow the call, if any would.
   */
  needs: Autonomy | null;
}

/**
 * One thing that a clean-up removed.
 */
export interface RemovedItem {
  /**
   * What kind of thing was removed.
   */
  kind: RemovedKind;
  /**
   * The item's id, name or path.
   */
  name: string;
  /**
   * The disk space that was freed. A branch's space is freed by the repository's own `git gc`.
   */
  bytes: number;
}

/**
 * The kinds of thing that Troupe stores.
 */
export type RemovedKind = "fleet" | "session" | "checkout" | "branch" | "snapshots" | "repository";

/**
 * Checksums of the parts of a request as it was sent, without cache markers and the output limit.
 */
export interface RequestFingerprint {
  /**
   * The checksums of the model, the tools, the system prompt and the settings, in that order.
   *
   * @minItems 4
   * @maxItems 4
   */
  head: [number, number, number, number];
  /**
   * The length of the encoded messages, in bytes.
   */
  bytes: number;
  /**
   * The checksum of the encoded messages.
   */
  messages: number;
}

/**
 * A part of a request.
 */
export type RequestPart = "model" | "tools" | "system" | "settings" | "messages";

/**
 * The start of every request. It is journalled, so that neither a resume nor an upgrade changes
 * the cached prefix.
 */
export interface RequestPrefix {
  /**
   * The model.
   */
  model: ModelName;
  /**
   * The reasoning effort. If unset, the provider decides.
   */
  effort: Effort | null;
  /**
   * How the model calls tools.
   */
  tool_mode: ToolMode;
  /**
   * The system prompt.
   */
  system: string;
  /**
   * The declared tools.
   */
  tools: ToolSpec[];
  /**
   * The only tools that the model may call, if the agent's type limits them.
   */
  allowed?: string[] | null;
  /**
   * Whether the provider is asked to stream what it would otherwise buffer: a call's input, and
   * GPT's reasoning. This changes the declared tools, to which signed reasoning is bound.
   */
  streams_eagerly?: boolean;
}

/**
 * What a rewind does about the files that the session has changed since.
 */
export type Restore = "nothing" | "files" | "files_by_force";

/**
 * What a rewind, or its undoing, did to files.
 */
export interface RestoredFiles {
  /**
   * The files that were put back.
   */
  restored: string[];
  /**
   * The files that were left as they are, since they were ignored or too large for a snapshot.
   */
  skipped?: string[];
  /**
   * For a session with a worktree, the branch that has the files as they now are.
   */
  branch?: string | null;
}

/**
 * The restrictions that a session keeps when it is opened again. They only ever tighten its
 * config.
 */
export interface Restrictions {
  /**
   * The rules that deny.
   */
  deny?: StoredRule[];
  /**
   * The rules that ask.
   */
  ask?: StoredRule[];
  /**
   * The hooks that a resume would not find by itself.
   */
  hooks?: HookSet[];
  /**
   * The paths of `confinement.hidden`.
   */
  hidden?: string[];
  /**
   * Whether `confinement.network` is `listed`.
   */
  network_listed?: boolean;
  /**
   * Whether `confinement.mode` is `required`.
   */
  confinement_required?: boolean;
  /**
   * `confinement.memory`, in bytes.
   */
  memory?: number | null;
}

/**
 * Which stored session to resume.
 */
export type Resume =
  | {
      id: string;
    }
  | "latest"
  | {
      fork: string;
    };

/**
 * A failed request that will be retried.
 */
export interface Retry {
  /**
   * How many retries there have been in this run of the fleet.
   */
  count: number;
  /**
   * The id of the request's task.
   */
  task: string;
  /**
   * Why the request failed, and how long the retry waits.
   */
  cause: string;
}

/**
 * What a rewind did.
 */
export interface Rewound {
  /**
   * The number of the first prompt that was taken back.
   */
  number: number;
  /**
   * That prompt's text.
   */
  prompt: string;
  /**
   * The files that were put back.
   */
  restored: string[];
  /**
   * The files that were left as they are, since they were ignored or too large for a snapshot.
   */
  skipped?: string[];
  /**
   * For a session with a worktree, the branch that has the files as they now are.
   */
  branch?: string | null;
}

/**
 * One decision of the router.
 */
export interface Route {
  /**
   * The previous model, if there was one.
   */
  from: ModelName | null;
  /**
   * The model that is used from here on.
   */
  to: ModelName;
  /**
   * The kind of task that the model was chosen for.
   */
  task: TaskKind | null;
  /**
   * What caused the decision.
   */
  reason: RouteReason;
  /**
   * The reason as a sentence for people.
   */
  message: string;
  /**
   * The extra cost of the next request, in US dollars, for having no cache to read. Unset if
   * unknown.
   */
  cache_cost_usd: number | null;
}

/**
 * What caused a decision of the router.
 */
export type RouteReason = "task" | "stuck" | "outage" | "pinned";

/**
 * The budget of one run. It is journalled, so that a run that finishes this run can keep it.
 */
export interface RunBudget {
  /**
   * The limits that were given explicitly for the run.
   */
  given: Budget;
  /**
   * The limits from the config, which apply where none is given.
   */
  configured: Budget;
  /**
   * Whether the previous run's spending also counts against the limits.
   */
  continued?: boolean;
}

/**
 * How a run ended.
 */
export interface RunOutcome {
  /**
   * The session that the run was in.
   */
  session_id: SessionId;
  /**
   * Whether the run is done, was stopped or failed.
   */
  outcome: Outcome;
  /**
   * The model's last words, which are its answer if the run is done.
   */
  answer: string;
  /**
   * The answer as a value, if the prompt had a schema and the run is done.
   */
  structured: unknown;
  /**
   * Whether the answer is a plan for the user to approve, as an
   * interactive session makes while it may only read.
   */
  is_plan: boolean;
  /**
   * The files that this run changed, with its commands, hooks and sub-agents.
   */
  files_changed: string[];
  /**
   * The calls that were not allowed in this run, its sub-agents' too.
   */
  refused: RefusedCall[];
  /**
   * The model's to-do list.
   */
  todos: Todo[];
  /**
   * What this run spent, with its sub-agents.
   */
  tally: Spend;
  /**
   * What fills the session's context now.
   */
  context: ContextUse;
  /**
   * How long the run took.
   */
  duration_ms: number;
  /**
   * Whether the run failed only because its provider was unavailable, or its journal could not be
   * written. `finish` then resumes all its work, as after a crash.
   */
  is_suspended: boolean;
  /**
   * Whether the run failed because the model refused.
   */
  is_refusal: boolean;
  /**
   * Whether this is an earlier run's result, given again for a prompt's key.
   */
  is_repeat: boolean;
  /**
   * The `seq` of the journal's last record when the run ended. A subscription that has
   * reached this record has given all of the run.
   */
  seq: number;
}

/**
 * A call that goes on in the background.
 */
export interface RunningJob {
  /**
   * The job's id.
   */
  id: JobId;
  /**
   * What the job does, in a line.
   */
  label: string;
  /**
   * When the call went to the background.
   */
  started: Timestamp;
  /**
   * The end of the job's output so far.
   */
  output: string;
}

/**
 * A JSON Schema. It can refer only to its own parts.
 */
export type Schema = unknown;

/**
 * The result of checking one MCP server.
 */
export interface ServerReport {
  /**
   * The server's name in the config.
   */
  name: string;
  /**
   * The file that lists the server.
   */
  file: string;
  /**
   * Its command line or URL, with no variable filled in.
   */
  target: string;
  /**
   * Whether the server can be used.
   */
  status: ServerStatus;
  /**
   * Why the server cannot be used.
   */
  problem: string | null;
  /**
   * Its tools, by the names that rules and hooks know them by.
   */
  tools: string[];
  /**
   * Its prompts, as commands with their arguments.
   */
  prompts: string[];
  /**
   * The URIs on the first page of its resources.
   */
  resources: string[];
  /**
   * The templates for its other resources' URIs.
   */
  resource_templates: string[];
  /**
   * Whether it has more resources than are given here.
   */
  has_more_resources: boolean;
  /**
   * A line for each tool or list that is left out, with the reason.
   */
  dropped: string[];
}

/**
 * Whether a server can be used.
 */
export type ServerStatus = "connected" | "failed" | "disabled" | "untrusted";

/**
 * Answers an `approval_asked`.
 */
export interface SessionApprove {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
  /**
   * The `seq` of the `approval_asked` record.
   */
  approval: number;
  /**
   * Whether the call is allowed.
   */
  decision: Decision;
}

/**
 * Returns a file's version, an image or a large value, in Base64.
 */
export interface SessionBlob {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
  /**
   * The blob's digest, from a record.
   */
  digest: Digest;
}

/**
 * Replaces the history by a summary.
 */
export interface SessionCompact {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * Returns all of a session's changes as a patch. Bytes that are not UTF-8 become U+FFFD.
 */
export interface SessionDiff {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * Resumes a run that was interrupted, stopped or cut short by a crash.
 */
export interface SessionFinish {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * Opens a copy of a session, with the same options.
 */
export interface SessionFork {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * The id of a session, which is also the name of its folder in the store.
 */
export type SessionId = string;

/**
 * Describes any agent of the tree, with its live sub-agents.
 */
export interface SessionInspect {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * Stops the run and all its work, in any agent of the tree. The run can be resumed later.
 */
export interface SessionInterrupt {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * Lists stored sessions, the latest first.
 */
export interface SessionList {
  /**
   * Lists only the sessions that began in this folder.
   */
  cwd?: string | null;
  /**
   * The most sessions to list. Defaults to 200.
   */
  limit?: number | null;
  /**
   * Whether to include sub-agents and fleets' tasks.
   */
  all?: boolean;
}

/**
 * Lists the prompts of the session's MCP servers, once these have started.
 */
export interface SessionMcpPrompts {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * Waits for a subscription's next updates. Updates are never pushed, so a client sets its own
 * pace. A client that falls behind is served from the journal.
 */
export interface SessionNext {
  /**
   * The subscription's number.
   */
  subscription: number;
}

/**
 * Creates a session, or resumes a stored one. A run under way keeps its own options. Each of
 * this client's prompts runs with these options and this client's context, even if another
 * client opens the session too.
 */
export interface SessionOpen {
  /**
   * The session's options.
   */
  options?: SessionOptions;
  /**
   * Additional MCP servers for the session.
   */
  servers?: {
    [k: string]: unknown;
  };
}

/**
 * How to open a session. An unset option stays as the session had it, or comes from the config.
 * Autonomy is never inherited, and a budget only by a run that finishes an earlier run.
 */
export interface SessionOptions {
  /**
   * A stored session to resume, instead of a new one.
   */
  resume?: Resume | null;
  /**
   * The project folder. For a new session, the default is the process's.
   */
  cwd?: string | null;
  /**
   * The model. Defaults to the session's last, then the config's.
   */
  model?: ModelName | null;
  /**
   * The model's reasoning effort.
   */
  effort?: Effort | null;
  /**
   * How the model calls tools.
   */
  tool_mode?: ToolMode | null;
  /**
   * The autonomy level.
   */
  auto?: Autonomy | null;
  /**
   * What each run may spend, with its sub-agents.
   */
  budget?: Budget;
  /**
   * Whether the session works in a git worktree of the project, on a branch of its own. A session
   * that has had a worktree always goes back to it.
   */
  worktree?: boolean;
  /**
   * Whether a call above the autonomy level or under an `ask` rule waits for
   * `SessionMsg::Approve` instead of being refused. This holds for sub-agents' calls too. A call
   * that gets no answer is denied after `limits.sleep`.
   */
  approvals?: boolean;
  /**
   * Whether a person follows the session. Then `AskUser` waits for `SessionMsg::Respond`, and at
   * the read-only level the model answers a task with a plan.
   */
  interactive?: boolean;
  /**
   * Whether a stored session drops the rules, hooks and confinement that it was given before, and
   * is held only to this runtime's.
   */
  lift_restrictions?: boolean;
}

/**
 * Begins a run, and responds when the run ends. The run continues if the client disconnects.
 */
export interface SessionPrompt {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
  /**
   * The message for the agent.
   */
  prompt: Prompt;
}

/**
 * Lists the prompts that a session can be rewound to.
 */
export interface SessionPrompts {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * Evicts a session now, as the idle timeout would, and commits its worktree. Does nothing and
 * returns null if the session is running or followed. Only a daemon reopens it on demand.
 */
export interface SessionRelease {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * Permanently deletes a session that is not running.
 */
export interface SessionRemove {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * Answers a `question_asked`.
 */
export interface SessionRespond {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
  /**
   * The `seq` of the `question_asked` record.
   */
  question: number;
  /**
   * The user's answer, or null to decline the question.
   */
  answer?: string | null;
}

/**
 * Rewinds a session to just before one of its prompts. The session may be open, but not
 * running.
 */
export interface SessionRewind {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
  /**
   * The prompt's position in `session.prompts`, from 1. Defaults to the last prompt.
   */
  number?: number | null;
  /**
   * Whether the files are put back too.
   */
  restore: Restore;
}

/**
 * Changes a session's autonomy level, even during a run. Returns the level that the policy
 * allows.
 */
export interface SessionSetAuto {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
  /**
   * The requested level.
   */
  auto: Autonomy;
}

/**
 * Changes the model, between runs.
 */
export interface SessionSetModel {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
  /**
   * The model.
   */
  model: ModelName;
}

/**
 * Returns the status of any agent of the tree.
 */
export interface SessionStatus {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * Adds a message to the run under way, in any agent of the tree. Responds once the message is
 * in the journal.
 */
export interface SessionSteer {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
  /**
   * The message for the agent.
   */
  prompt: Prompt;
}

/**
 * Interrupts any run, commits any worktree, and closes the session for every client.
 */
export interface SessionStop {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * Stops one background job.
 */
export interface SessionStopJob {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
  /**
   * The job.
   */
  job: JobId;
}

/**
 * Follows any agent of the tree until the agent stops, and keeps it in memory. For a session
 * that is not open, the subscription gives the stored records and ends.
 */
export interface SessionSubscribe {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
  /**
   * Where in the journal to start.
   */
  cursor: Cursor;
  /**
   * Whether each `files_planned` is followed by a `diff`.
   */
  diffs?: boolean;
  /**
   * Whether each record comes with the `changes` that it makes to the session's calls, jobs,
   * approvals, questions and notices. They are the same wherever the subscription starts.
   */
  view?: boolean;
}

/**
 * Describes a session, open or not.
 */
export interface SessionSummary {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * Puts files back as they were before the latest rewind that restored any.
 */
export interface SessionUndoRewind {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
  /**
   * Whether to put the files back even if they have changed since.
   */
  force?: boolean;
}

/**
 * Waits until no run is under way, whichever client began it. Returns the session's last
 * result in this daemon, or null.
 */
export interface SessionWait {
  /**
   * The session's full id. A prefix is not accepted.
   */
  session_id: SessionId;
}

/**
 * The settings format whose tool names and conventions a rule or a hook follows.
 */
export type SettingsFormat = "troupe" | "claude";

/**
 * Instructions for one kind of task.
 */
export interface Skill {
  /**
   * The skill's name.
   */
  name: string;
  /**
   * When to use the skill.
   */
  description: string;
}

/**
 * What a run or a session has spent, with all its sub-agents.
 */
export interface Spend {
  /**
   * The number of complete responses of the session's own model.
   */
  turns: number;
  /**
   * The number of complete responses of its sub-agents.
   */
  agent_turns: number;
  /**
   * The tokens used, including those of failed attempts.
   */
  usage: Usage;
  /**
   * The cost in US dollars. Unset if any part had no known price.
   */
  cost_usd: number | null;
  /**
   * The prompt cache statistics.
   */
  cache?: CacheStats;
}

/**
 * A session's model, autonomy level, context use, spend and running jobs.
 */
export interface Status {
  /**
   * The folder that the session works in.
   */
  cwd: string;
  /**
   * The model of the next request.
   */
  model: ModelName;
  /**
   * The model's reasoning effort.
   */
  effort: Effort | null;
  /**
   * Whether the router chose the model.
   */
  is_routed: boolean;
  /**
   * The autonomy level.
   */
  auto: Autonomy;
  /**
   * Whether the last run was interrupted, stopped, failed or crashed, so that
   * `SessionMsg::Finish` has something to go on with.
   */
  is_unfinished: boolean;
  /**
   * What fills the context.
   */
  context: ContextUse;
  /**
   * How many tokens the context may hold.
   */
  window: number;
  /**
   * The total spend of the session and its sub-agents.
   */
  total: Spend;
  /**
   * The model's to-do list.
   */
  todos: Todo[];
  /**
   * The jobs that run in the background.
   */
  jobs: RunningJob[];
}

/**
 * Why a run was stopped.
 */
export type StopReason =
  | "interrupted"
  | "silent"
  | "output_limit"
  | "repeating"
  | "stalled"
  | "context"
  | "restarts"
  | "rule"
  | "hook"
  | "max_cost"
  | "max_tokens"
  | "max_turns"
  | "max_time";

/**
 * What a session left behind when it stopped.
 */
export interface StopReport {
  /**
   * Where the session's work is, if it had a worktree and changed anything there.
   */
  kept: WorktreeResult | null;
  /**
   * The files changed in all the session's runs. With a worktree, git gives this list.
   */
  files_changed: string[];
  /**
   * The calls that were not allowed, in all its runs.
   */
  refused: RefusedCall[];
}

/**
 * The work that was running when the daemon stopped.
 */
export interface StopSummary {
  /**
   * How many sessions were running.
   */
  sessions: number;
  /**
   * How many fleets were running.
   */
  fleets: number;
}

/**
 * A deny or an ask rule, as it was written.
 */
export interface StoredRule {
  /**
   * The rule's text.
   */
  rule: string;
  /**
   * The settings format that the rule was written in.
   */
  written_for?: SettingsFormat;
}

/**
 * A subscription that has begun.
 */
export interface Subscribed {
  /**
   * The subscription's number on this connection.
   */
  subscription: number;
  /**
   * For a session: the `seq` of its last record so far.
   */
  seq: number;
}

/**
 * Ends a subscription. A `next` that is waiting returns a batch with `ended` set.
 */
export interface SubscriptionClose {
  /**
   * The subscription's number.
   */
  subscription: number;
}

/**
 * A session at a glance.
 */
export interface Summary {
  /**
   * The session's id.
   */
  session_id: SessionId;
  /**
   * When the session was last written to.
   */
  updated: Timestamp;
  /**
   * The folder that the session began in.
   */
  cwd: string | null;
  /**
   * The model that the session began with.
   */
  model: ModelName | null;
  /**
   * Who started the session, if the user did not.
   */
  origin: Origin | null;
  /**
   * The start of the first prompt.
   */
  title: string;
  /**
   * How the last run ended; `None` if that run is under way or crashed.
   */
  outcome: Outcome | null;
  /**
   * Whether that run was suspended, so that a resume takes up all its work.
   */
  is_suspended: boolean;
  /**
   * Why the latest request failed, if it is to be sent again.
   */
  retrying: string | null;
  /**
   * What the session had spent by the end of its last run.
   */
  total: Spend | null;
}

/**
 * The size limits of a summary request.
 */
export interface SummaryPlan {
  /**
   * The most tokens that the summary may have.
   */
  summary_tokens: number;
  /**
   * The tokens to condense the history to, if the whole history cannot be sent.
   */
  history_tokens: number | null;
}

/**
 * One task of a fleet, which runs as one session. Unset fields come from the config.
 */
export interface Task {
  /**
   * The task's name, which is unique in the fleet.
   */
  id: string;
  /**
   * What the agent is asked.
   */
  prompt: string;
  /**
   * The tasks that must be done first; `*` stands for any text. Their results follow the prompt.
   */
  needs?: string[];
  /**
   * The model.
   */
  model?: ModelName | null;
  /**
   * The model's reasoning effort.
   */
  effort?: Effort | null;
  /**
   * How the model calls tools.
   */
  tool_mode?: ToolMode | null;
  /**
   * The agent's autonomy level.
   */
  auto?: Autonomy | null;
  /**
   * The task's folder, relative to the fleet's.
   */
  cwd?: string | null;
  /**
   * What the task may spend over all attempts.
   */
  budget?: Budget;
  /**
   * A JSON Schema that the agent's answer must fit.
   */
  schema?: unknown;
  /**
   * A command that must succeed for the task to be done.
   */
  verify?: string | null;
  /**
   * How many times the agent may answer and be verified. Defaults to 1.
   */
  attempts?: number | null;
  /**
   * Whether the task gets a git worktree and a branch of its own.
   */
  worktree?: boolean;
  /**
   * A command that prepares the worktree.
   */
  setup?: string | null;
}

/**
 * How demanding a task is.
 */
export type TaskKind = "lookup" | "change" | "hard";

/**
 * A task's result, or its current state if it has not ended.
 */
export interface TaskReport {
  /**
   * The task's id.
   */
  task: string;
  /**
   * The task's status.
   */
  status: TaskStatus;
  /**
   * How the task ended, if it has.
   */
  outcome: Outcome | null;
  /**
   * The model's final answer.
   */
  answer: string;
  /**
   * The answer as JSON, if the task has a schema and the answer matches it.
   */
  structured: unknown;
  /**
   * The task's latest session.
   */
  session_id: SessionId | null;
  /**
   * The number of attempts in that session.
   */
  attempts: number;
  /**
   * What all the task's sessions have spent.
   */
  tally: Spend;
  /**
   * How long the task ran since it was last started or resumed.
   */
  duration: Duration;
  /**
   * The files that the task changed.
   */
  files_changed: string[];
  /**
   * The calls that were refused in the latest session, including its sub-agents.
   */
  refused?: RefusedCall[];
  /**
   * The work that the task left in a worktree.
   */
  kept: WorktreeResult | null;
  /**
   * The row that the task was made from.
   */
  row?: [string, string][];
}

/**
 * The status of a task.
 */
export type TaskStatus = "waiting" | "running" | "done" | "failed" | "skipped" | "unfinished";

/**
 * Masks this client's API keys in a text, as a journal would.
 */
export interface TextMask {
  /**
   * The text to mask.
   */
  text: string;
  /**
   * The project whose config applies. Defaults to the client's folder.
   */
  cwd?: string | null;
}

/**
 * Milliseconds since the Unix epoch.
 */
export type Timestamp = number;

/**
 * An item of the model's to-do list.
 */
export interface Todo {
  /**
   * What is to be done.
   */
  content: string;
  /**
   * The item's status.
   */
  status: TodoStatus;
}

/**
 * How far along a `Todo` is.
 */
export type TodoStatus = "pending" | "in_progress" | "completed";

/**
 * A tool call as the model wrote it.
 */
export interface ToolCall {
  /**
   * The provider's id for the call.
   */
  id: string;
  /**
   * The tool's name.
   */
  name: string;
  /**
   * The input, unparsed, since it may be malformed.
   */
  arguments: string;
  /**
   * How to read `arguments`.
   */
  form: ArgumentFormat;
  /**
   * Whether the output limit truncated the call. A truncated call is never run.
   */
  cut?: boolean;
  /**
   * Provider-specific data, which is sent back only to the model that wrote it.
   */
  native?: {
    [k: string]: unknown;
  };
}

export type ToolMode = "script" | "direct" | "both";

/**
 * A tool as it is declared to the model.
 */
export interface ToolSpec {
  /**
   * The name that the model calls the tool by.
   */
  name: string;
  /**
   * The description that the model reads.
   */
  description: string;
  /**
   * The JSON Schema of the tool's input.
   */
  schema: unknown;
  /**
   * The input field that a raw-text call fills, if the tool takes such calls.
   */
  text_field: string | null;
  /**
   * Whether the tool changes nothing, and so may run concurrently with other read-only tools.
   */
  read_only: boolean;
}

/**
 * An update from a session, as `stream-json` prints it. Later releases may add types.
 */
export type Update =
  | {
      type: "text_delta";
      /**
       * The new text.
       */
      text: string;
    }
  | {
      type: "reasoning_delta";
      /**
       * The new text.
       */
      text: string;
    }
  | {
      type: "diff";
      /**
       * The call.
       */
      call: CallId;
      /**
       * A unified diff, with paths relative to the session's folder.
       */
      diff: string;
    }
  | RecordUpdate;

/**
 * A subscription's updates since the last batch.
 */
export interface UpdateBatch {
  /**
   * The updates, in order. There is at least one, unless the subscription has ended.
   */
  updates: Update[];
  /**
   * Whether the subscription has ended. If so, it is also closed.
   */
  ended: boolean;
}

/**
 * Token counts. The three input counts do not overlap, whatever the provider reports.
 */
export interface Usage {
  /**
   * Input that was neither read from the cache nor written to it.
   */
  input_tokens: number;
  /**
   * Output, reasoning included.
   */
  output_tokens: number;
  /**
   * Input read from the cache.
   */
  cache_read_input_tokens: number;
  /**
   * Input written to the cache.
   */
  cache_creation_input_tokens: number;
}

/**
 * Something that a session or one of its sub-agents asks of the user.
 */
export type UserAsk =
  | (Approval & {
      type: "approval";
    })
  | (Question & {
      type: "question";
    });

/**
 * A time during which a call waited for the user.
 */
export interface UserWait {
  /**
   * When the user was asked.
   */
  started_at: Timestamp;
  /**
   * When the wait ended.
   */
  ended_at?: Timestamp | null;
}

/**
 * A command that must exit with 0 before a run is done.
 */
export interface Verification {
  /**
   * The shell command. It runs in the session's folder after each answer.
   */
  command: string;
  /**
   * How many answers the model may give. The run fails if the command fails after the last.
   */
  attempts?: number;
}

/**
 * One thing that a record changes. A change of a call carries the call's whole state, so a front
 * end can insert or replace the call by its id.
 */
export type ViewChange =
  | {
      type: "call_started";
      /**
       * The call.
       */
      call: CallView;
    }
  | {
      type: "call_updated";
      /**
       * The call.
       */
      call: CallView;
    }
  | {
      type: "call_detached";
      /**
       * The call.
       */
      call: CallView;
    }
  | {
      type: "call_ended";
      /**
       * The call.
       */
      call: CallView;
    }
  | {
      type: "call_resumed";
      /**
       * The call.
       */
      call: CallView;
    }
  | {
      type: "ask_opened";
      /**
       * The `seq` of the record that asks, which an answer must name.
       */
      seq: number;
      /**
       * What is asked.
       */
      ask: UserAsk;
    }
  | {
      type: "ask_closed";
      /**
       * The `seq` of the record that asked.
       */
      seq: number;
      /**
       * What was asked.
       */
      ask: UserAsk;
      /**
       * Whether it was an approval that the user granted.
       */
      allowed: boolean;
    }
  | {
      type: "notice";
      /**
       * What to show.
       */
      notice: Notice;
    }
  | {
      type: "rewound";
      /**
       * The `seq` of the first record that was taken back.
       */
      to: number;
    };

/**
 * The credentials for a WebSocket connection.
 */
export interface WebCredentials {
  /**
   * The token, or the ticket.
   */
  token: string;
  /**
   * The WebSocket's address, as `HOST:PORT`.
   */
  address: string;
}

/**
 * A session's own checkout and branch.
 */
export interface Worktree {
  /**
   * The root of the checkout that the worktree was made from.
   */
  repository: string;
  /**
   * The worktree's root. Once the work is on the branch, another worktree may reuse this folder.
   */
  folder: string;
  /**
   * The project's path, relative to `repository` and to `folder`.
   */
  project: string;
  /**
   * The worktree's branch.
   */
  branch: string;
  /**
   * The commit that the branch starts at.
   */
  base: string;
  /**
   * The branches that are merged in at the start.
   */
  sources: string[];
  /**
   * The command that prepares the worktree.
   */
  setup: string | null;
  /**
   * The user's own checkout, if `repository` is the worktree of a parent agent.
   */
  main_checkout?: string | null;
  /**
   * Whether the worktree starts with the uncommitted changes of `repository`, as a sub-agent's
   * does.
   */
  inherits_changes?: boolean;
}

/**
 * A worktree as it was before the agent began.
 */
export interface WorktreeBaseline {
  /**
   * The commit that holds none of the agent's work.
   */
  commit: string;
  /**
   * The git tree of all files that are not ignored, including what the setup command wrote.
   */
  tree: string;
  /**
   * A hash of the ignored files. Only release 0.1.0 wrote this field.
   */
  ignored?: Digest | null;
  /**
   * A hash of the files in submodules.
   */
  submodules?: Digest | null;
  /**
   * The ignored folders that the original checkout has and the worktree lacks.
   */
  missing_folders?: string[];
}

/**
 * Where to find the work that an agent did in a worktree.
 */
export interface WorktreeResult {
  /**
   * The branch that holds the work.
   */
  branch: string;
  /**
   * The worktree or, if that was freed, a folder with the ignored files that the agent made.
   * Empty if the branch has everything.
   */
  folder: string;
  /**
   * Why some of the work could not be committed. That part is only in `folder`.
   */
  uncommitted?: string | null;
  /**
   * What else the user should know, such as a stash that the agent left.
   */
  notes?: string[];
  /**
   * For a sub-agent, the command that its parent runs to take the changes.
   */
  take?: string | null;
}
