import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

import { bin, model } from "./world.js";

/** The official ACP client, in front of `troupe acp`. */
export class Editor {
  /** Every `session/update` so far. */
  updates = [];
  /** Every `session/request_permission` so far. */
  permissions = [];

  #events = new EventEmitter();
  #asSent = [];
  #child;
  #exit;
  #cwd;

  /** `decide` gives the kind of the option to choose, or null to cancel. */
  static async start(world, { flags = [], decide = () => "reject_once" } = {}) {
    const editor = new Editor(world, flags, decide);
    world.defer(() => editor.quit());
    const hello = { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: {} };
    editor.about = await editor.agent.request("initialize", hello);
    return editor;
  }

  constructor({ cwd, env }, flags, decide) {
    const stdio = ["pipe", "pipe", "inherit"];
    this.#cwd = cwd;
    this.#child = spawn(bin, ["acp", "-m", model, ...flags], { cwd, env, stdio });
    this.#exit = once(this.#child, "close");

    const { stdin, stdout } = this.#child;
    const { readable, writable } = acp.ndJsonStream(Writable.toWeb(stdin), Readable.toWeb(stdout));
    const tap = new TransformStream({
      transform: (message, next) => {
        if (message.method === "session/update") this.#asSent.push(message.params.update);
        next.enqueue(structuredClone(message));
      },
    });
    this.agent = acp
      .client({ name: "test" })
      .onNotification("session/update", ({ params }) => {
        this.updates.push(params.update);
        this.#events.emit("update");
      })
      .onRequest("session/request_permission", async ({ params }) => {
        this.permissions.push(params);
        const kind = await decide(params);
        if (!kind) return { outcome: { outcome: "cancelled" } };
        const { optionId } = params.options.find((option) => option.kind === kind);
        return { outcome: { outcome: "selected", optionId } };
      })
      .connect({ readable: readable.pipeThrough(tap), writable }).agent;
  }

  newSession(mcpServers = []) {
    return this.agent.request("session/new", { cwd: this.#cwd, mcpServers });
  }

  /** Gives the stop reason. */
  async prompt(sessionId, text, ...more) {
    const prompt = [{ type: "text", text }, ...more];
    return (await this.agent.request("session/prompt", { sessionId, prompt })).stopReason;
  }

  ofKind(kind) {
    return this.updates.filter((update) => update.sessionUpdate === kind);
  }

  async until(kind) {
    while (this.ofKind(kind).length === 0) await once(this.#events, "update");
  }

  /** What an editor would show: each speaker's chunks joined. */
  transcript() {
    const said = [];
    for (const { sessionUpdate, content } of this.updates) {
      const [, speaker] = /^(user|agent)_message_chunk$/.exec(sessionUpdate) ?? [];
      if (!speaker) continue;
      if (said.at(-1)?.[0] !== speaker) said.push([speaker, ""]);
      said.at(-1)[1] += content.text;
    }
    return said.map(([speaker, text]) => `${speaker}: ${text.trim()}`);
  }

  /** Each tool call with its updates applied. */
  calls() {
    const calls = new Map();
    for (const update of this.updates) {
      const { sessionUpdate, toolCallId } = update;
      if (sessionUpdate === "tool_call") calls.set(toolCallId, { ...update });
      if (sessionUpdate !== "tool_call_update") continue;
      assert.ok(calls.has(toolCallId), `${toolCallId} is updated before it is announced`);
      Object.assign(calls.get(toolCallId), update);
    }
    return [...calls.values()];
  }

  async quit() {
    this.#child.stdin.end();
    assert.deepEqual(await this.#exit, [0, null]);
    // The client silently drops what does not fit the protocol's schema.
    assert.deepEqual(this.updates, this.#asSent);
  }
}
