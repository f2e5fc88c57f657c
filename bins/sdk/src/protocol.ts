// Generated from bins/daemon/protocol.schema.json by `npm run generate`. Do not edit.

export const VERSION = 1;

export interface Methods {
  hello: {
    params: Hello;
    result: About;
  };
  "daemon.status": {
    params: DaemonStatus;
    result: DaemonStanding;
  };
  "daemon.inspect": {
    params: DaemonInspect;
    result: Tree;
  };
  "daemon.token": {
    params: DaemonToken;
    result: Pass;
  };
  "daemon.stop": {
    params: DaemonStop;
    result: Stopped;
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
    result: Opened;
  };
  "session.fork": {
    params: SessionFork;
    result: Opened;
  };
  "session.prompt": {
    params: SessionPrompt;
    result: Ran;
  };
  "session.finish": {
    params: SessionFinish;
    result: Ran;
  };
  "session.compact": {
    params: SessionCompact;
    result: Ran;
  };
  "session.wait": {
    params: SessionWait;
    result: Ran | null;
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
    result: Closed | null;
  };
  "session.stop": {
    params: SessionStop;
    result: Closed;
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
    result: Launched;
  };
  "fleet.resume": {
    params: FleetResume;
    result: Launched;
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
    result: FleetStanding;
  };
  "fleet.list": {
    params: FleetList;
    result: FleetStanding[];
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
 * Who answers.
 */
export interface About {
  /**
   * The version of the protocol.
   */
  protocol: number;
  /**
   * Troupe's.
   */
  version: string;
  /**
   * The client's folder.
   */
  cwd: string;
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
   * Its type if it is a sub-agent, or its task's id if it is a fleet's.
   */
  name: string | null;
  /**
   * What it is waiting for.
   */
  activity: Activity;
  /**
   * The start of the prompt that it works on.
   */
  title: string;
  /**
   * How many approvals and questions wait in it for the user.
   */
  asking: number;
  /**
   * Its latest calls or words, in a line.
   */
  doing: string;
  /**
   * When it last wrote a record, if it has since it was opened.
   */
  last_active: Timestamp | null;
  /**
   * All that it and its sub-agents have spent.
   */
  tally: Tally;
  /**
   * Its live sub-agents.
   */
  children: Agent[];
}

/**
 * A call that its run's autonomy or the rules do not allow, put to the user.
 */
export interface Approval {
  /**
   * The session that makes it.
   */
  agent: SessionId;
  /**
   * The call, within that session.
   */
  call: CallId;
  /**
   * The tool's name.
   */
  tool: string;
  /**
   * Its input.
   */
  input: unknown;
  /**
   * The level that it needs, and runs at if it is allowed.
   */
  needs: Autonomy;
  /**
   * Why it is asked, in a sentence.
   */
  reason: string;
  /**
   * What a file tool would change, as a unified diff.
   */
  diff?: string | null;
  /**
   * What it would be to allow this always, such as "edit files in the project". Unset if the
   * user must be asked each time.
   */
  always?: string | null;
}

/**
 * An image or a skill.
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
    };

export type Autonomy = "read-only" | "low" | "medium" | "high";

/**
 * A worktree as it was before the agent began.
 */
export interface Baseline {
  /**
   * The commit that holds none of the agent's work.
   */
  commit: string;
  /**
   * The tree of all its files that are not ignored, with what its setup wrote.
   */
  tree: string;
  /**
   * A fingerprint of its ignored files. Only release 0.1.0 wrote it.
   */
  ignored?: Digest | null;
  /**
   * The same of the files in its submodules.
   */
  submodules?: Digest | null;
  /**
   * The ignored folders that the checkout it was made from has, and it lacks.
   */
  missing_folders?: string[];
}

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
       * See `Block`.
       */
      native?: {
        [k: string]: unknown;
      };
    }
  | {
      type: "reasoning";
      /**
       * See `Block`.
       */
      native: {
        [k: string]: unknown;
      };
    }
  | (ToolCall & {
      type: "call";
    });

/**
 * The `[budget]` table. What is unset is unlimited.
 */
export interface Budget {
  /**
   * Money.
   */
  cost?: Dollars | null;
  /**
   * Input and output tokens, cached ones included.
   */
  tokens?: number | null;
  /**
   * Responses.
   */
  turns?: number | null;
  /**
   * Time on the clock; as text, such as `10m`.
   */
  time?: string | null;
}

/**
 * One answered request, held against the one before it.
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
       * For how long.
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
      part: Part;
      /**
       * What the journal gives as the reason. With none, the break was not meant.
       */
      cause: Rewrite | null;
    }
) & {
  /**
   * Tokens that the provider had been sent before, and did not read from its cache.
   */
  lost_tokens?: number;
  /**
   * What the next request is held against, in this process or another.
   */
  sent: Fingerprint;
};

/**
 * The monitor's findings over many requests.
 */
export interface CacheTally {
  /**
   * Requests that extended the one before, whatever the provider made of them.
   */
  appended?: number;
  /**
   * Those of them that it missed.
   */
  missed?: number;
  /**
   * Those of them that came too late.
   */
  expired?: number;
  /**
   * Requests that began otherwise for a known reason.
   */
  rewritten?: number;
  /**
   * Requests that began otherwise for none.
   */
  broken?: number;
  /**
   * Requests that only kept an entry alive.
   */
  renewals?: number;
  /**
   * What the same work would have cost more with no cache, where the price is known.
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

/**
 * How a call's arguments are written.
 */
export type CallForm = "json" | "text";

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
 * Why the supervisor nudged or woke the model.
 */
export type Cause =
  | "empty"
  | "cut"
  | "repeating"
  | "open_todos"
  | "budget"
  | "misfit"
  | "advice"
  | "objection"
  | "stop_hook"
  | "overslept"
  | "stalled";

/**
 * What a clean-up removed, or would, and what it left.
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
 * What a session left behind when it stopped.
 */
export interface Closed {
  /**
   * Where its work is, if it had a worktree and changed anything there.
   */
  kept: KeptWork | null;
  /**
   * The files that it changed in all its runs. With a worktree, they are those that git shows changed.
   */
  files_changed: string[];
  /**
   * The calls that were not allowed, in all its runs.
   */
  refused: RefusedCall[];
}

/**
 * A branch that does not merge with those before it.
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
 * Where a client stands. The sessions and fleets that it opens get this, and nothing of the
 * daemon's. What is unset is taken from whoever asked for the token, or else from the daemon.
 */
export interface Context {
  /**
   * The folder that sessions work in, and that relative paths start from.
   */
  cwd?: string | null;
  /**
   * The whole environment, keys included.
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
   * Files of more MCP servers.
   */
  mcp_config?: string[];
}

/**
 * What fills a session's context, in tokens. The total is the provider's last count and an estimate
 * of what came since, and is shared out by the size of each part's text.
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
   * Instructions, skills, news and nudges.
   */
  notes: number;
  /**
   * The summary of what was compacted.
   */
  summary: number;
  /**
   * The user's words.
   */
  prompts: number;
  /**
   * The model's words, reasoning and calls.
   */
  replies: number;
  /**
   * The results of its calls and jobs.
   */
  results: number;
}

/**
 * Where in a session's journal to start following it. But for `Now`, a response that is under way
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
   * For how long they have not been used.
   */
  older_than_ms: number;
  /**
   * Whether it only tells what it would remove.
   */
  dry_run?: boolean;
}

/**
 * Describes every session in memory and every fleet that runs.
 */
export type DaemonInspect = Record<string, never>;

/**
 * How a daemon stands.
 */
export interface DaemonStanding {
  /**
   * The version of the protocol.
   */
  protocol: number;
  /**
   * Troupe's.
   */
  version: string;
  /**
   * Its process.
   */
  pid: number;
  /**
   * When it started.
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
   * How many sessions are in memory, sub-agents and fleets' tasks aside.
   */
  sessions: number;
  /**
   * How many of those are running.
   */
  running: number;
  /**
   * How many fleets are.
   */
  fleets: number;
  /**
   * Work of an earlier daemon that has not been taken up. Each `hello` tries again.
   */
  waiting: Waiting[];
}

/**
 * Tells how the daemon stands. It needs no `hello`, in any version.
 */
export type DaemonStatus = Record<string, never>;

/**
 * Stops the daemon. What was running goes on at its next start. It needs no `hello`, in any
 * version.
 */
export interface DaemonStop {
  /**
   * Leaves that work interrupted instead.
   */
  cancel?: boolean;
}

/**
 * Makes a token for the WebSocket, which carries this client's context and lasts until the
 * daemon stops. Only a client on the Unix socket may ask.
 */
export interface DaemonToken {
  /**
   * Gives a ticket instead, which `POST /token` takes once, within ten minutes, for a token.
   */
  ticket?: boolean;
}

/**
 * The answer to a call that asks for leave.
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
 * An attempt at a request that gave no whole response.
 */
export interface Failure {
  /**
   * What may be done about it.
   */
  kind: FailureKind;
  /**
   * The cause and, where there is one, the fix.
   */
  message: string;
  /**
   * Tokens that the attempt used all the same.
   */
  usage: Usage;
  /**
   * What those cost, if that is known.
   */
  cost_usd: number | null;
}

/**
 * The kinds of failure that call for different remedies.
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
   * For people: the cause and, where there is one, the fix.
   */
  message: string;
  /**
   * For programs.
   */
  data: FaultCause;
}

/**
 * The kind of a fault. Later releases may add kinds.
 */
export type FaultCause =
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
       * The variables that would give one.
       */
      variables: string;
    }
  | {
      kind: "no_key";
      /**
       * Its name.
       */
      provider: string;
      /**
       * The variable that it takes the key from.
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
       * The files.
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
 * One file of a `FilePlan`.
 */
export interface FileChange {
  /**
   * The real path.
   */
  path: string;
  /**
   * `None` if the file does not exist yet.
   */
  before: Snapshot | null;
  /**
   * `None` if it is removed.
   */
  after: Snapshot | null;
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
   * What the caller is told once they have.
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
   * The hash of its bytes.
   */
  digest: Digest;
}

/**
 * Checksums of the parts of a request, as they were sent but for cache markers and the output limit.
 */
export interface Fingerprint {
  /**
   * Of the parts before the messages, in the order of `Part::HEAD`.
   *
   * @minItems 4
   * @maxItems 4
   */
  head: [number, number, number, number];
  /**
   * How long the messages are.
   */
  bytes: number;
  /**
   * Of those bytes.
   */
  messages: number;
}

/**
 * A fleet that runs.
 */
export interface FleetBranch {
  /**
   * Its name.
   */
  fleet_id: string;
  /**
   * Its tasks in numbers.
   */
  progress: FleetProgress;
  /**
   * The sessions of those that run.
   */
  agents: Agent[];
}

/**
 * Interrupts a fleet's tasks and starts no more. A resume goes on with them.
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
   * How many; 20 unless set.
   */
  limit?: number | null;
}

/**
 * Joins the branches of a fleet's tasks that are done on a new branch.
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
   * Its number.
   */
  subscription: number;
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
   * How many tasks run at once, in place of the plan's.
   */
  concurrency?: number | null;
  /**
   * Limits in place of the plan's. What the fleet has spent before counts.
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
 * A fleet in numbers.
 */
export interface FleetProgress {
  /**
   * Tasks that have not begun.
   */
  waiting: number;
  /**
   * Those under way.
   */
  running: number;
  /**
   * Those that are done.
   */
  done: number;
  /**
   * Those that failed.
   */
  failed: number;
  /**
   * Those that need one that failed.
   */
  skipped: number;
  /**
   * Those that a stop cut short.
   */
  unfinished: number;
  /**
   * What they have all spent.
   */
  tally: Tally;
}

/**
 * Removes a fleet that is not running, with its sessions, checkouts and merged branches.
 */
export interface FleetRemove {
  /**
   * Its name.
   */
  fleet_id: string;
  /**
   * Whether its unmerged work goes too.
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
   * The same in numbers.
   */
  progress: FleetProgress;
  /**
   * How long this run or resume took.
   */
  duration_ms: number;
}

/**
 * Goes on with a stored fleet. One that runs in this daemon is joined as it is.
 */
export interface FleetResume {
  /**
   * The fleet's name.
   */
  fleet_id: string;
  /**
   * Its limits from now on.
   */
  options?: FleetOptions;
  /**
   * More MCP servers for its tasks.
   */
  servers?: {
    [k: string]: unknown;
  };
}

/**
 * A fleet as its journal has it.
 */
export interface FleetStanding {
  /**
   * Its name.
   */
  fleet_id: string;
  /**
   * Its project folder.
   */
  cwd: string;
  /**
   * Whether some process runs it.
   */
  is_running: boolean;
  /**
   * When its journal was last written.
   */
  updated: Timestamp;
  /**
   * Its tasks in numbers.
   */
  progress: FleetProgress;
  /**
   * Every task, in the plan's order.
   */
  tasks: TaskReport[];
}

/**
 * Checks a plan and starts its tasks. The fleet goes on if the client leaves.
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
   * Its name and limits.
   */
  options?: FleetOptions;
  /**
   * More MCP servers for its tasks.
   */
  servers?: {
    [k: string]: unknown;
  };
}

/**
 * Reads a fleet's journal, whether or not it runs.
 */
export interface FleetStatus {
  /**
   * The fleet's name.
   */
  fleet_id: string;
}

/**
 * Follows a fleet from the start of its run. Every task ends in the updates once.
 */
export interface FleetSubscribe {
  /**
   * The fleet's name.
   */
  fleet_id: string;
}

/**
 * News from a fleet.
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
 * What a subscription has had since it was last asked.
 */
export interface FleetUpdateBatch {
  /**
   * In order. There is at least one, unless it has ended.
   */
  updates: FleetUpdate[];
  /**
   * Whether no more will come. Then it is closed.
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
 * Comes first on every connection.
 */
export interface Hello {
  /**
   * The version of the protocol that the client speaks.
   */
  protocol: number;
  /**
   * Where the client stands.
   */
  context?: Context;
}

/**
 * One command.
 */
export interface Hook {
  /**
   * When it runs.
   */
  point: HookPoint;
  /**
   * What the shell runs.
   */
  command: string;
  /**
   * The longest that it may take.
   */
  timeout: string;
  /**
   * Whether its failing blocks, as an exit code of 2 does.
   */
  fail_closed?: boolean;
  /**
   * Whether it was marked `async`, so that it can neither object nor change anything.
   */
  only_observes?: boolean;
  /**
   * A rule that a call must fit for it to run.
   */
  condition?: string | null;
  /**
   * Whose kind of settings it was written in.
   */
  written_for?: Vocabulary;
  /**
   * A regular expression for the names that it runs for, if not all.
   */
  matcher?: string | null;
}

/**
 * What came of a hook.
 */
export type HookOutcome = "passed" | "asked" | "blocked" | "failed";

/**
 * When a hook runs.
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
   * When.
   */
  point: HookPoint;
  /**
   * Its command.
   */
  command: string;
  /**
   * The call that it was run for.
   */
  call?: CallId | null;
  /**
   * What came of it.
   */
  outcome: HookOutcome;
  /**
   * Its reason, or how it failed.
   */
  message?: string;
  /**
   * Whether it wants the whole run to stop.
   */
  stops_run?: boolean;
  /**
   * What it has for the user to read.
   */
  notice?: string;
}

/**
 * The hooks of one owner.
 */
export interface HookSet {
  /**
   * The project whose hooks they are, if they are not the user's.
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
   * Such as `image/png`.
   */
  media_type: string;
  /**
   * The blob that holds its bytes.
   */
  blob: Digest;
}

export type JobId = string;

/**
 * Something that a clean-up left.
 */
export interface KeptItem {
  /**
   * The session or fleet that it belongs to.
   */
  owner: string;
  /**
   * Why it stays.
   */
  reason: string;
}

/**
 * Work that was done in a worktree, and so is kept.
 */
export interface KeptWork {
  /**
   * The branch that has it.
   */
  branch: string;
  /**
   * The worktree, or if that has been freed, a folder with the ignored files that the agent made.
   * It is empty if the branch has everything.
   */
  folder: string;
  /**
   * Why some of it is not on the branch, if so. That is then in the folder alone.
   */
  uncommitted?: string | null;
  /**
   * What else the user should know, such as a stash that the agent left.
   */
  notes?: string[];
  /**
   * For a sub-agent, the command with which its parent takes its changes.
   */
  take?: string | null;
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
    };

/**
 * A model, as its profile and the environment have it.
 */
export interface KnownModel {
  /**
   * Its name; `PROVIDER/*` stands for any model of a provider that lists none.
   */
  name: ModelName;
  /**
   * The most input tokens that it takes.
   */
  window: number;
  /**
   * How it calls tools, unless a session says otherwise.
   */
  tool_mode: ToolMode;
  /**
   * What it costs, if that is known.
   */
  prices: Rates | null;
  /**
   * Whether it has its key.
   */
  key: KeyState;
  /**
   * Whether a new session gets it if none is named.
   */
  is_default: boolean;
  /**
   * Whether the organisation's policy allows it.
   */
  is_allowed: boolean;
}

/**
 * A fleet that runs.
 */
export interface Launched {
  /**
   * Its name.
   */
  fleet_id: string;
  /**
   * What the user should know of its start.
   */
  warnings: string[];
}

/**
 * What a `Permission` decides.
 */
export type Leave = "allow" | "ask" | "deny";

/**
 * Starts a project's MCP servers, and tells how each stands.
 */
export interface McpCheck {
  /**
   * The project.
   */
  cwd?: string | null;
}

/**
 * The one notification: a message for a server that the client serves.
 */
export interface McpMessage {
  /**
   * The server's `id`.
   */
  server: string;
  /**
   * Which connection to it this is, for `mcp.send`.
   */
  link: number;
  /**
   * The MCP message.
   */
  message: unknown;
}

/**
 * A message from a server that the client serves.
 */
export interface McpSend {
  /**
   * As `mcp.message` gave it.
   */
  link: number;
  /**
   * The MCP message.
   */
  message: unknown;
}

/**
 * What came of joining the branches of one repository.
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
   * The branches that it holds.
   */
  merged: string[];
  /**
   * Those that were left out, since they conflict.
   */
  conflicts: Conflict[];
  /**
   * Those that are no longer there.
   */
  missing: string[];
  /**
   * Why its merge commits are not signed, if the user's config asks that they be.
   */
  unsigned?: string | null;
}

export type ModelName = string;

/**
 * Lists the models that this client could name.
 */
export interface ModelsList {
  /**
   * The project whose config counts.
   */
  cwd?: string | null;
}

/**
 * Something that the runtime tells the model.
 */
export interface Note {
  /**
   * What it is about.
   */
  topic: Topic;
  /**
   * Why the supervisor spoke up, if it did.
   */
  cause?: Cause | null;
  /**
   * What it says.
   */
  text: string;
  /**
   * What it shows.
   */
  images?: Image[];
  /**
   * The jobs whose final results it carries.
   */
  delivers?: JobId[];
  /**
   * The hash of all that it reports on, if its text gives only a part of that.
   */
  digest?: Digest | null;
}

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
 * A session that is open.
 */
export interface Opened {
  /**
   * Its id.
   */
  session_id: SessionId;
  /**
   * The model that it was opened with.
   */
  model: ModelName;
  /**
   * How that calls tools.
   */
  tool_mode: ToolMode;
  /**
   * Whether the router chooses its model.
   */
  is_routed: boolean;
  /**
   * The folder that it works in.
   */
  cwd: string;
  /**
   * What it may do.
   */
  auto: Autonomy;
  /**
   * Whether a run is under way, which `session.wait` waits for.
   */
  is_running: boolean;
  /**
   * The skills that a prompt can call on.
   */
  skills: Skill[];
  /**
   * What the user should know of its opening.
   */
  warnings: string[];
}

/**
 * Who started a session, if the user did not.
 */
export interface Origin {
  /**
   * The session whose sub-agent it is.
   */
  parent?: SessionId | null;
  /**
   * The fleet whose task it is.
   */
  fleet?: string | null;
  /**
   * Its type, or its task's id.
   */
  name: string;
  /**
   * What a provider's cache knows it and its nearest siblings by.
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
       * The rule that did.
       */
      reason: StopReason;
      /**
       * The same for people.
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
   * Whether the call failed. In a Script it then throws `text`.
   */
  is_error: boolean;
  /**
   * One line for people.
   */
  summary: string;
  /**
   * What the model reads.
   */
  text?: string;
  /**
   * What the model sees.
   */
  images?: Image[];
  /**
   * What a Script gets.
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
   * The autonomy that would have allowed it, if it was refused.
   */
  needs?: Autonomy | null;
  /**
   * Whether a crash left it unknown what the call did.
   */
  unknown?: boolean;
  /**
   * What to compare in looking for a loop, where `text` holds job ids or timings of our own.
   */
  gist?: Digest | null;
  /**
   * Whether this is a blocking wait that brought no news.
   */
  waited?: boolean;
  /**
   * A running call, and how many bytes of its output the model has had with this.
   *
   * @minItems 2
   * @maxItems 2
   */
  read_up_to?: [CallId, number] | null;
}

/**
 * A part of a request.
 */
export type Part = "model" | "tools" | "system" | "settings" | "messages";

/**
 * A way in by the WebSocket.
 */
export interface Pass {
  /**
   * The token, or the ticket.
   */
  token: string;
  /**
   * Where to use it, as `HOST:PORT`.
   */
  address: string;
}

/**
 * A prompt that counts.
 */
export interface PastPrompt {
  /**
   * Its record.
   */
  seq: number;
  /**
   * Its words.
   */
  text: string;
}

/**
 * A JSON value, kept beside the journal if it is large.
 */
export type Payload =
  | {
      inline: unknown;
    }
  | {
      blob: Digest;
    };

/**
 * Whether a call may do something, and what decided that.
 */
export interface Permission {
  /**
   * The call.
   */
  call: CallId;
  /**
   * What comes of it.
   */
  decision: Leave;
  /**
   * The rule that decided, such as `auto medium` or `permissions.deny Execute(git push)`.
   */
  rule: string;
  /**
   * The part of the call that it turned on.
   */
  subject: string;
  /**
   * The level that the call needs.
   */
  needs: Autonomy;
}

/**
 * A project's files as they were when it was trusted.
 */
export interface PinnedFiles {
  /**
   * The folder that holds its settings.
   */
  root: string;
  /**
   * The hash of each file, by its path from there.
   */
  files: {
    [k: string]: Digest;
  };
}

/**
 * The project's files at one moment, and what the session changed since the snapshot before.
 */
export interface ProjectSnapshot {
  /**
   * The folder that it covers.
   */
  root: string;
  /**
   * The name of the store that holds it.
   */
  store: string;
  /**
   * Its id in that store.
   */
  tree: string;
  /**
   * The files that the session changed, as paths from `root`.
   */
  changed?: string[];
  /**
   * Those of them that were there before, ignored or outside, so that no snapshot has their earlier form.
   */
  formerly_ignored?: string[];
  /**
   * Whether the run was over, so that later changes are not the session's.
   */
  is_final?: boolean;
}

/**
 * What to tell an agent.
 */
export interface Prompt {
  /**
   * The words.
   */
  text: string;
  /**
   * A JSON Schema that the answer must fit.
   */
  schema?: unknown;
  /**
   * Makes it safe to send again: a session takes one prompt for each key.
   */
  key?: string | null;
  /**
   * What goes with the words.
   */
  attachments?: Attachment[];
}

/**
 * What a model asks with `AskUser`.
 */
export interface Question {
  /**
   * The session that asks.
   */
  agent: SessionId;
  /**
   * The call, within that session.
   */
  call: CallId;
  /**
   * The question.
   */
  text: string;
  /**
   * Answers to choose from. Any other will do too.
   */
  options: string[];
}

/**
 * How a run ended.
 */
export interface Ran {
  /**
   * The session that it ran in.
   */
  session_id: SessionId;
  /**
   * How it ended.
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
  tally: Tally;
  /**
   * What fills its context now.
   */
  context: ContextUse;
  /**
   * How long it took.
   */
  duration_ms: number;
  /**
   * Whether it failed only because its provider was not to be had, or its journal could not be
   * written. `SessionHandle::finish` then takes up all its work, as after a crash.
   */
  is_suspended: boolean;
  /**
   * Whether it failed because the model refused.
   */
  is_refusal: boolean;
  /**
   * Whether it is an earlier run's, given again for a prompt's key.
   */
  is_repeat: boolean;
  /**
   * A subscription has had all of the run once it has had the record with this `seq`.
   */
  seq: number;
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
   * Input that is written to it.
   */
  cache_write: number;
}

/**
 * Why the router spoke.
 */
export type Reason = "task" | "stuck" | "outage" | "pinned";

/**
 * One line of the journal.
 */
export type JournalRecord = (
  | (Setup & {
      type: "configured";
    })
  | {
      type: "run_started";
      /**
       * The project folder.
       */
      cwd: string;
      /**
       * What it may do.
       */
      auto: Autonomy;
      /**
       * Whether this is the last run going on after a crash or a suspension.
       */
      recovered?: boolean;
      /**
       * What its answer must fit.
       */
      schema?: Schema | null;
      /**
       * The rules that deny or ask, and the hooks that guard its calls.
       */
      restrictions?: string[];
      /**
       * What it may spend.
       */
      budget?: RunBudget;
    }
  | (Restrictions & {
      type: "restricted";
    })
  | {
      type: "prompt";
      /**
       * Their words.
       */
      text: string;
      /**
       * The sender's name for it, so that it is taken once however often it is sent.
       */
      key?: string | null;
    }
  | (Note & {
      type: "note";
    })
  | {
      type: "request";
      /**
       * Counted from 1.
       */
      attempt: number;
      /**
       * Set if it asks for a summary instead of the model's next turn.
       */
      summary?: SummaryPlan | null;
      /**
       * The most output that it asks for, if a budget has no room for the model's own limit.
       */
      output_limit?: number | null;
    }
  | {
      type: "response_progress";
      /**
       * About how much of it has come.
       */
      output_tokens: number;
    }
  | (Reply & {
      type: "response";
    })
  | {
      type: "request_failed";
      /**
       * How.
       */
      failure: Failure;
      /**
       * The wait before it is sent again; `None` if it will not be.
       */
      retry_in_ms: number | null;
    }
  | {
      type: "request_abandoned";
      /**
       * What it is estimated to have taken.
       */
      usage: Usage;
      /**
       * What that costs.
       */
      cost_usd: number | null;
    }
  | {
      type: "cache_renewed";
      /**
       * What that took.
       */
      usage: Usage;
      /**
       * What it cost, if that is known.
       */
      cost_usd: number | null;
    }
  | {
      type: "clock_paused";
      /**
       * How much.
       */
      paused_ms: number;
    }
  | (Route & {
      type: "routed";
    })
  | {
      type: "compaction_asked";
      /**
       * Whether that is all that this run is for.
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
       * About how many tokens the history had grown to.
       */
      tokens_before: number;
      /**
       * What the summary took.
       */
      usage: Usage;
      /**
       * What it cost, if that is known.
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
       * The wait before it starts.
       */
      restart_in_ms: number;
    }
  | {
      type: "tool_call";
      /**
       * The call.
       */
      call: CallId;
      /**
       * The tool's name.
       */
      tool: string;
      /**
       * Its input.
       */
      input: unknown;
    }
  | {
      type: "input_rewritten";
      /**
       * The call.
       */
      call: CallId;
      /**
       * Its input from now on.
       */
      input: unknown;
    }
  | {
      type: "tool_result";
      /**
       * The call.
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
       * The job whose final result this hands to the model.
       */
      delivers?: JobId | null;
    }
  | {
      type: "script_started";
      /**
       * The call.
       */
      call: CallId;
      /**
       * Seeds its random numbers.
       */
      seed: number;
      /**
       * How many calls it may have in flight.
       */
      concurrency: number;
    }
  | {
      type: "tick";
      /**
       * The Script.
       */
      call: CallId;
      /**
       * What its clock is set to.
       */
      now: Timestamp;
    }
  | {
      type: "files_planned";
      /**
       * The call that writes them; none for a rewind.
       */
      call: CallId | null;
      /**
       * What each holds before and after.
       */
      plan: FilePlan;
    }
  | (ProjectSnapshot & {
      type: "snapshot_taken";
    })
  | {
      type: "job_started";
      /**
       * Its name from now on.
       */
      job: JobId;
      /**
       * The call.
       */
      call: CallId;
      /**
       * What it is, in a line.
       */
      label: string;
      /**
       * Whether the run waits for it. If not, it ends with the run.
       */
      wake: boolean;
    }
  | {
      type: "job_ended";
      /**
       * The job.
       */
      job: JobId;
      /**
       * Its final result, with the output that was not yet read.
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
       * The Script.
       */
      call: CallId;
      /**
       * Its name.
       */
      key: string;
      /**
       * The value; null removes it.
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
       * What it is.
       */
      message: string;
    }
  | {
      type: "agent_started";
      /**
       * The call.
       */
      call: CallId;
      /**
       * The sub-agent's session.
       */
      agent: SessionId;
      /**
       * The name of its type.
       */
      kind: string;
    }
  | {
      type: "agent_spent";
      /**
       * Its session.
       */
      agent: SessionId;
      /**
       * All that it has ever spent, so that saying it twice does no harm.
       */
      total: Tally;
      /**
       * What it is doing, in a line.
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
       * The `seq` of the question.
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
       * The session that makes it.
       */
      agent: SessionId;
      /**
       * The call, within that session.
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
       * The `seq` of the question.
       */
      question: number;
      /**
       * The user's words, if there were any.
       */
      answer: string | null;
    }
  | {
      type: "autonomy_set";
      /**
       * To this.
       */
      auto: Autonomy;
    }
  | (Origin & {
      type: "assigned";
    })
  | (Worktree & {
      type: "worktree_planned";
    })
  | (Baseline & {
      type: "worktree_ready";
    })
  | {
      type: "run_ended";
      /**
       * How it came to that.
       */
      outcome: Outcome;
      /**
       * What the whole session has spent, so that a listing need only read the last line.
       */
      total: Tally;
      /**
       * Whether its provider was not to be had. Its calls and jobs then stay open, as after a
       * crash, and a resume takes them up.
       */
      suspended?: boolean;
    }
  | {
      type: "forked";
      /**
       * That session.
       */
      from: SessionId;
    }
  | {
      type: "rewound";
      /**
       * The sequence number of that prompt.
       */
      to: number;
    }
) & {
  /**
   * Its place in the journal, from 1.
   */
  seq: number;
  /**
   * When it was written.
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
 * A call that the level, a rule, a hook or the user did not allow.
 */
export interface RefusedCall {
  /**
   * The session that made it.
   */
  agent: SessionId;
  /**
   * The call, within that session.
   */
  call: CallId;
  /**
   * The tool's name.
   */
  tool: string;
  /**
   * The tool and the main part of its input, in a line.
   */
  label: string;
  /**
   * Why it was not allowed.
   */
  reason: string;
  /**
   * The level that would allow it, if one would.
   */
  needs: Autonomy | null;
}

/**
 * One thing that a clean-up removed.
 */
export interface RemovedItem {
  /**
   * What it was.
   */
  kind: RemovedKind;
  /**
   * Its id, name or path.
   */
  name: string;
  /**
   * The room that it took. A branch's is freed by the repository's own `git gc`.
   */
  bytes: number;
}

/**
 * The kinds of thing that Troupe stores.
 */
export type RemovedKind = "fleet" | "session" | "checkout" | "branch" | "snapshots" | "repository";

/**
 * One whole response.
 */
export interface Reply {
  /**
   * Its content, in order.
   */
  blocks: Block[];
  /**
   * Why it ended.
   */
  stop: Stop;
  /**
   * The tokens it took.
   */
  usage: Usage;
  /**
   * What it cost, if that is known.
   */
  cost_usd: number | null;
  /**
   * What it would have cost more with no cache. A first write makes this negative.
   */
  saved_usd?: number;
  /**
   * How its request fared with the cache, if Troupe made the bytes of that.
   */
  cache?: CacheCheck | null;
  /**
   * Whether it is a refusal that leaves the history, with what it answered. The runtime sets this.
   */
  withdrawn?: boolean;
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
   * Those that were left as they are, since they were ignored or too large for a snapshot.
   */
  skipped?: string[];
  /**
   * For a session with a worktree, the branch that has the files as they now are.
   */
  branch?: string | null;
}

/**
 * All that a session keeps from one opening to the next. Nothing in it loosens.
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
   * `confinement.hidden`.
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
 * Which stored session to take up.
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
 * A request that is to be sent again.
 */
export interface Retry {
  /**
   * How many there have been in this run of the fleet.
   */
  count: number;
  /**
   * Its task's id.
   */
  task: string;
  /**
   * Why, and after how long.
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
   * Its text.
   */
  prompt: string;
  /**
   * The files that were put back.
   */
  restored: string[];
  /**
   * Those that were left as they are, since they were ignored or too large for a snapshot.
   */
  skipped?: string[];
  /**
   * For a session with a worktree, the branch that has the files as they now are.
   */
  branch?: string | null;
}

/**
 * A reason to give up the cache.
 */
export type Rewrite = "setup" | "compaction" | "stale_reasoning" | "refusal";

/**
 * One decision of the router.
 */
export interface Route {
  /**
   * Who answered until now.
   */
  from: ModelName | null;
  /**
   * Who answers from now on.
   */
  to: ModelName;
  /**
   * What the task was taken for.
   */
  task: TaskKind | null;
  /**
   * Why.
   */
  reason: Reason;
  /**
   * The same for people.
   */
  message: string;
  /**
   * What the next request costs more for having no cache to read, if that is known.
   */
  cache_cost_usd: number | null;
}

/**
 * The budget of one run, as it is journalled so that finishing the run can keep it.
 */
export interface RunBudget {
  /**
   * The limits that were asked for outright.
   */
  given: Budget;
  /**
   * Those of the config, which hold where none is given.
   */
  configured: Budget;
  /**
   * Whether what the last run spent counts against them too.
   */
  continued?: boolean;
}

/**
 * A call that goes on in the background.
 */
export interface RunningJob {
  /**
   * Its name.
   */
  id: JobId;
  /**
   * What it is, in a line.
   */
  label: string;
  /**
   * When it went to the background.
   */
  started: Timestamp;
  /**
   * The end of its output so far.
   */
  output: string;
}

/**
 * A JSON Schema. It can refer only to its own parts.
 */
export type Schema = unknown;

/**
 * How a server stands.
 */
export interface ServerReport {
  /**
   * Its name in config.
   */
  name: string;
  /**
   * The file that lists it.
   */
  file: string;
  /**
   * Its command line or URL, with no variable filled in.
   */
  target: string;
  /**
   * Whether it can be used.
   */
  status: ServerStatus;
  /**
   * Why not.
   */
  problem: string | null;
  /**
   * Its tools, by the names that rules and hooks know them by.
   */
  tools: string[];
  /**
   * A line for each tool that is left out, with the reason.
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
   * The session's whole id.
   */
  session_id: SessionId;
  /**
   * The `seq` of its record.
   */
  approval: number;
  /**
   * What is to become of the call.
   */
  decision: Decision;
}

/**
 * Gives a file's version, an image or a large value, in Base64.
 */
export interface SessionBlob {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
  /**
   * As a record names it.
   */
  digest: Digest;
}

/**
 * Replaces the history by a summary.
 */
export interface SessionCompact {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
}

/**
 * Gives all that a session has changed, as a patch. Bytes that are not UTF-8 become U+FFFD.
 */
export interface SessionDiff {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
}

/**
 * Goes on with a run that was interrupted, stopped or cut short by a crash.
 */
export interface SessionFinish {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
}

/**
 * Opens a copy of a session, on the same terms.
 */
export interface SessionFork {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
}

/**
 * Names a session, and its folder in the store.
 */
export type SessionId = string;

/**
 * Describes any agent of the tree, with its live sub-agents.
 */
export interface SessionInspect {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
}

/**
 * Stops the run and all its work, in any agent of the tree. The session can go on later.
 */
export interface SessionInterrupt {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
}

/**
 * Lists stored sessions, the latest first.
 */
export interface SessionList {
  /**
   * Only those that began in this folder.
   */
  cwd?: string | null;
  /**
   * How many; 200 unless set.
   */
  limit?: number | null;
  /**
   * Also sub-agents and fleets' tasks.
   */
  all?: boolean;
}

/**
 * Waits for a subscription's next updates. Nothing is sent unasked, so a client sets its own
 * pace, and one that falls behind is served from the journal.
 */
export interface SessionNext {
  /**
   * Its number.
   */
  subscription: number;
}

/**
 * Creates a session, or takes up a stored one. A run under way keeps its terms, and each of this
 * client's prompts gets these terms and its context, whoever else opens the session.
 */
export interface SessionOpen {
  /**
   * Its terms.
   */
  options?: SessionOptions;
  /**
   * More MCP servers for it.
   */
  servers?: {
    [k: string]: unknown;
  };
}

/**
 * How to open a session. What is left unset stays as the session had it, or comes from the config;
 * autonomy is never inherited, and a budget only by a run that finishes the one that had it.
 */
export interface SessionOptions {
  /**
   * A stored session to take up, instead of a new one.
   */
  resume?: Resume | null;
  /**
   * The project folder. For a new session, the default is the process's.
   */
  cwd?: string | null;
  /**
   * Who answers.
   */
  model?: ModelName | null;
  /**
   * How long it reasons.
   */
  effort?: Effort | null;
  /**
   * How it calls tools.
   */
  tool_mode?: ToolMode | null;
  /**
   * What it may do.
   */
  auto?: Autonomy | null;
  /**
   * What each run may spend, with its sub-agents.
   */
  budget?: Budget;
  /**
   * Whether it works in a git worktree of the project, on a branch of its own. A session that has
   * had one always goes back to it.
   */
  worktree?: boolean;
  /**
   * Whether a call past its autonomy or under an `ask` rule, a sub-agent's too, waits for `SessionMsg::Approve` instead
   * of being refused. It is denied after `limits.sleep`.
   */
  approvals?: boolean;
  /**
   * Whether a person follows it. Then `AskUser` waits for `SessionMsg::Respond`, and while it may
   * only read it answers a task with a plan.
   */
  interactive?: boolean;
  /**
   * Whether a stored session drops the rules, hooks and confinement that it was given before, and
   * is held only to this runtime's.
   */
  lift_restrictions?: boolean;
}

/**
 * Begins a run, and answers when it ends. The run goes on if the client leaves.
 */
export interface SessionPrompt {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
  /**
   * What the agent is told.
   */
  prompt: Prompt;
}

/**
 * Lists the prompts that a session can be rewound to.
 */
export interface SessionPrompts {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
}

/**
 * Takes a session out of memory now, as being idle would, and settles its worktree. Gives null,
 * and does nothing, if it is running or followed. Only a daemon brings it back on demand.
 */
export interface SessionRelease {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
}

/**
 * Deletes a session that is not running, for good.
 */
export interface SessionRemove {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
}

/**
 * Answers a `question_asked`.
 */
export interface SessionRespond {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
  /**
   * The `seq` of its record.
   */
  question: number;
  /**
   * The user's words, or null if they would rather not say.
   */
  answer?: string | null;
}

/**
 * Takes a session back to just before one of its prompts. It may be open, but not running.
 */
export interface SessionRewind {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
  /**
   * The prompt's place in `session.prompts`, from 1; the last unless set.
   */
  number?: number | null;
  /**
   * What becomes of the files.
   */
  restore: Restore;
}

/**
 * Changes what a session may do, even during a run. Gives the level that the policy allows.
 */
export interface SessionSetAuto {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
  /**
   * The level.
   */
  auto: Autonomy;
}

/**
 * Changes who answers, between runs.
 */
export interface SessionSetModel {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
  /**
   * The model.
   */
  model: ModelName;
}

/**
 * Tells how any agent of the tree stands.
 */
export interface SessionStatus {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
}

/**
 * Adds to the run under way, in any agent of the tree. Answers once that is in the journal.
 */
export interface SessionSteer {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
  /**
   * What the agent is told.
   */
  prompt: Prompt;
}

/**
 * Interrupts any run, settles any worktree, and closes the session for every client.
 */
export interface SessionStop {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
}

/**
 * Stops one background job.
 */
export interface SessionStopJob {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
  /**
   * The job.
   */
  job: JobId;
}

/**
 * Follows any agent of the tree until it stops, and keeps it in memory. Of a session that is not
 * open, this gives the records that it has, and ends.
 */
export interface SessionSubscribe {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
  /**
   * Where to start.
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
   * The session's whole id.
   */
  session_id: SessionId;
}

/**
 * Puts files back as they were before the latest rewind that restored any.
 */
export interface SessionUndoRewind {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
  /**
   * Whether to do so even if they have changed since.
   */
  force?: boolean;
}

/**
 * Waits until no run is under way, whoever began it. Gives the last result that this
 * daemon has had of the session, or null.
 */
export interface SessionWait {
  /**
   * The session's whole id.
   */
  session_id: SessionId;
}

/**
 * The start of every request. It is journalled, so that neither a resume nor an upgrade changes
 * the cached prefix.
 */
export interface Setup {
  /**
   * Who answers.
   */
  model: ModelName;
  /**
   * Unset leaves it to the provider.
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
   * The only tools that it may call, if its type of agent limits them.
   */
  allowed?: string[] | null;
  /**
   * Whether the provider is asked to stream what it would hold back: a call's input, and GPT's
   * reasoning. This changes the declared tools, which signed reasoning is bound to.
   */
  streams_eagerly?: boolean;
}

/**
 * Instructions for one kind of task.
 */
export interface Skill {
  /**
   * What it is called.
   */
  name: string;
  /**
   * When to use it.
   */
  description: string;
}

/**
 * A file's content and mode.
 */
export interface Snapshot {
  /**
   * The blob that holds its bytes.
   */
  blob: Digest;
  /**
   * `None` leaves a new file's to the umask. A rewind gives a link the mode 0o120000.
   */
  mode: number | null;
}

/**
 * How a session stands.
 */
export interface Status {
  /**
   * The folder that it works in.
   */
  cwd: string;
  /**
   * Who answers next.
   */
  model: ModelName;
  /**
   * How long that reasons.
   */
  effort: Effort | null;
  /**
   * Whether the router chose it.
   */
  is_routed: boolean;
  /**
   * What it may do.
   */
  auto: Autonomy;
  /**
   * Whether its last run was interrupted, stopped, failed or crashed, so that
   * `SessionMsg::Finish` has something to go on with.
   */
  is_unfinished: boolean;
  /**
   * What fills its context.
   */
  context: ContextUse;
  /**
   * How many tokens that may hold.
   */
  window: number;
  /**
   * All that it and its sub-agents have spent.
   */
  total: Tally;
  /**
   * The model's to-do list.
   */
  todos: Todo[];
  /**
   * Its background work.
   */
  jobs: RunningJob[];
}

/**
 * Why a response ended. Whether it wants tools run is told by its calls alone, since providers
 * misreport that.
 */
export type Stop = "finished" | "cut" | "refused";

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
 * What a stop cut short.
 */
export interface Stopped {
  /**
   * How many sessions were running.
   */
  sessions: number;
  /**
   * How many fleets were.
   */
  fleets: number;
}

/**
 * A deny or an ask rule, as it was written.
 */
export interface StoredRule {
  /**
   * Its text.
   */
  rule: string;
  /**
   * Whose kind of settings it was written in.
   */
  written_for?: Vocabulary;
}

/**
 * A subscription that has begun.
 */
export interface Subscribed {
  /**
   * Its number on this connection.
   */
  subscription: number;
  /**
   * For a session: the `seq` of its last record so far.
   */
  seq: number;
}

/**
 * Ends a subscription. A `next` that waits on it is told that it has ended.
 */
export interface SubscriptionClose {
  /**
   * Its number.
   */
  subscription: number;
}

/**
 * A session at a glance.
 */
export interface Summary {
  /**
   * The session.
   */
  session_id: SessionId;
  /**
   * When it was last written to.
   */
  updated: Timestamp;
  /**
   * The folder it began in.
   */
  cwd: string | null;
  /**
   * The model it began with.
   */
  model: ModelName | null;
  /**
   * Who started it, if the user did not.
   */
  origin: Origin | null;
  /**
   * The start of its first prompt.
   */
  title: string;
  /**
   * How its last run ended; `None` if that is under way or crashed.
   */
  outcome: Outcome | null;
  /**
   * Whether that run was suspended, so that a resume takes up all its work.
   */
  is_suspended: boolean;
  /**
   * Why its latest request failed, if that is to be sent again.
   */
  retrying: string | null;
  /**
   * What it had spent by then.
   */
  total: Tally | null;
}

/**
 * What a request for a summary asks.
 */
export interface SummaryPlan {
  /**
   * The longest that the summary may be.
   */
  summary_tokens: number;
  /**
   * If the history cannot be sent whole, the size to condense it to.
   */
  history_tokens: number | null;
}

/**
 * What a run or a session has spent, with all its sub-agents.
 */
export interface Tally {
  /**
   * Its own whole responses.
   */
  turns: number;
  /**
   * Those of its sub-agents.
   */
  agent_turns: number;
  /**
   * Tokens, those of failed attempts included.
   */
  usage: Usage;
  /**
   * `None` once anything had no known price.
   */
  cost_usd: number | null;
  /**
   * How its requests fared with the cache.
   */
  cache?: CacheTally;
}

/**
 * The work of one session. What is left unset comes from the config.
 */
export interface Task {
  /**
   * Its name, which no other task has.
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
   * Who answers.
   */
  model?: ModelName | null;
  /**
   * How long it reasons.
   */
  effort?: Effort | null;
  /**
   * How it calls tools.
   */
  tool_mode?: ToolMode | null;
  /**
   * What it may do.
   */
  auto?: Autonomy | null;
  /**
   * Its folder, from the fleet's.
   */
  cwd?: string | null;
  /**
   * What it may spend over all attempts.
   */
  budget?: Budget;
  /**
   * A JSON Schema that its answer must fit.
   */
  schema?: unknown;
  /**
   * A command that must succeed for the task to be done.
   */
  verify?: string | null;
  /**
   * How often the agent may answer and be verified; once unless set.
   */
  attempts?: number | null;
  /**
   * Whether it gets a git worktree and a branch of its own.
   */
  worktree?: boolean;
  /**
   * A command that prepares that worktree.
   */
  setup?: string | null;
}

/**
 * How much a task asks of a model.
 */
export type TaskKind = "lookup" | "change" | "hard";

/**
 * How a task ended, or how it stands.
 */
export interface TaskReport {
  /**
   * Its id.
   */
  task: string;
  /**
   * How far along it is.
   */
  status: TaskStatus;
  /**
   * How it ended, if it has.
   */
  outcome: Outcome | null;
  /**
   * The model's last words.
   */
  answer: string;
  /**
   * The same as a value, if the task has a schema and they fit it.
   */
  structured: unknown;
  /**
   * Its latest session.
   */
  session_id: SessionId | null;
  /**
   * The attempts of that session.
   */
  attempts: number;
  /**
   * What all its sessions have spent.
   */
  tally: Tally;
  /**
   * How long it took since it was last started or resumed.
   */
  duration: Duration;
  /**
   * The files that it changed.
   */
  files_changed: string[];
  /**
   * The calls that its latest session was not allowed, with those of its sub-agents.
   */
  refused?: RefusedCall[];
  /**
   * What it left in a worktree.
   */
  kept: KeptWork | null;
  /**
   * The row that it was made from.
   */
  row?: [string, string][];
}

/**
 * How far along a task is.
 */
export type TaskStatus = "waiting" | "running" | "done" | "failed" | "skipped" | "unfinished";

/**
 * Gives a text as a journal would have it, with this client's keys masked.
 */
export interface TextMask {
  /**
   * The text.
   */
  text: string;
  /**
   * The project whose config counts.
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
   * How far along it is.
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
   * The provider's id for it.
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
  form: CallForm;
  /**
   * Whether the output limit cut it off. Such a call is never run.
   */
  cut?: boolean;
  /**
   * See `Block`.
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
   * What the model calls it.
   */
  name: string;
  /**
   * What the model is told about it.
   */
  description: string;
  /**
   * The JSON Schema of its input.
   */
  schema: unknown;
  /**
   * The input field that a raw-text call fills, if the tool takes such calls.
   */
  text_field: string | null;
  /**
   * Whether it changes nothing, and so may run beside others of its kind.
   */
  read_only: boolean;
}

/**
 * What a `Note` is about.
 */
export type Topic =
  | "role"
  | "instructions"
  | "environment"
  | "git"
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
 * All that a daemon has in memory.
 */
export interface Tree {
  /**
   * The sessions that clients have opened, the oldest first.
   */
  sessions: Agent[];
  /**
   * The fleets that run.
   */
  fleets: FleetBranch[];
}

/**
 * News from a session, as `stream-json` prints it. Later releases may add types.
 */
export type Update =
  | {
      type: "text_delta";
      /**
       * The piece.
       */
      text: string;
    }
  | {
      type: "reasoning_delta";
      /**
       * The piece.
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
       * A unified diff, with paths from the session's folder.
       */
      diff: string;
    }
  | RecordUpdate;

/**
 * What a subscription has had since it was last asked.
 */
export interface UpdateBatch {
  /**
   * In order. There is at least one, unless it has ended.
   */
  updates: Update[];
  /**
   * Whether no more will come. Then it is closed.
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
 * Whose names and conventions a rule or a hook follows.
 */
export type Vocabulary = "troupe" | "claude";

/**
 * Work that could not go on.
 */
export interface Waiting {
  /**
   * Such as `session 4f2k9x7abc` or `fleet nightly`.
   */
  work: string;
  /**
   * Why not.
   */
  reason: string;
}

/**
 * A checkout and a branch of a session's own.
 */
export interface Worktree {
  /**
   * The top of the checkout that it was made from.
   */
  repository: string;
  /**
   * Its own top. Once its work is on its branch, another worktree may take this folder.
   */
  folder: string;
  /**
   * The project's place in either.
   */
  project: string;
  /**
   * Its branch.
   */
  branch: string;
  /**
   * The commit that the branch starts at.
   */
  base: string;
  /**
   * The branches that are then merged in.
   */
  sources: string[];
  /**
   * The command that prepares it.
   */
  setup: string | null;
  /**
   * The user's own checkout, if `repository` is the worktree of a parent agent.
   */
  main_checkout?: string | null;
  /**
   * Whether it also starts with the uncommitted changes of `repository`, as a sub-agent's does.
   */
  inherits_changes?: boolean;
}
