// The exports that the Node.js and browser entry points have in common.

/// <reference lib="esnext.disposable" preserve="true" />

export { type ErrorData, TroupeError } from "./error.js";
export type { Fleet } from "./fleet.js";
export type * as protocol from "./protocol.js";
export type {
  Approval,
  Autonomy,
  Decision,
  FleetResult,
  FleetUpdate,
  JournalRecord,
  Outcome,
  Question,
  TaskReport,
  Update,
  ViewChange,
} from "./protocol.js";
export type { Run, RunResult } from "./run.js";
export type { JsonSchema, Schema, StandardSchema } from "./schema.js";
export type { FollowOptions, RunOptions, Session } from "./session.js";
export { type Tool, tool, type ToolContext, type Tools } from "./tool.js";
export type { Endpoint } from "./transport.js";
export type { OpenOptions, ResumeFleetOptions, StartFleetOptions, Task, Troupe } from "./troupe.js";
