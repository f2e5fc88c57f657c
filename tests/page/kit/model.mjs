// A server on loopback that speaks Anthropic's Messages, and answers when and as a test tells it to.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export class Model {
  #server = createServer(async (request, response) => this.#enqueue(new Turn(await json(request), response)));
  #unclaimedTurns = [];
  #waiters = [];

  async listen() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${this.#server.address().port}`;
  }

  /** Waits for the next request whose first message contains `text`. */
  nextTurn(text = "") {
    const matches = (turn) => JSON.stringify(turn.body.messages[0]).includes(text);
    const index = this.#unclaimedTurns.findIndex(matches);
    if (index >= 0) return Promise.resolve(this.#unclaimedTurns.splice(index, 1)[0]);
    return new Promise((resolve) => this.#waiters.push({ matches, resolve }));
  }

  /** Answers the next request in full, and returns its turn. */
  async reply({ to, text, script, usage }) {
    const turn = await this.nextTurn(to);
    if (text) turn.streamText(text);
    turn.end({ script, usage });
    return turn;
  }

  close() {
    this.#server.closeAllConnections();
    this.#server.close();
  }

  #enqueue(turn) {
    const index = this.#waiters.findIndex(({ matches }) => matches(turn));
    if (index >= 0) this.#waiters.splice(index, 1)[0].resolve(turn);
    else this.#unclaimedTurns.push(turn);
  }
}

let lastId = 0;

/** One request to the model, and the means to answer it. */
class Turn {
  #response;
  #hasText = false;

  constructor(body, response) {
    this.body = body;
    const lastAnswerIndex = body.messages.findLastIndex((message) => message.role === "assistant");
    /** The JSON of the messages that follow the model's last answer. */
    this.newMessages = JSON.stringify(body.messages.slice(lastAnswerIndex + 1));
    this.#response = response;
  }

  streamText(text) {
    if (!this.#hasText)
      this.#sendEvent("content_block_start", { index: 0, content_block: { type: "text", text: "" } });
    this.#hasText = true;
    this.#sendEvent("content_block_delta", { index: 0, delta: { type: "text_delta", text } });
  }

  end({ script, usage: { fresh = 100, read = 0, written = 0, output = 10 } = {} } = {}) {
    if (this.#hasText) this.#sendEvent("content_block_stop", { index: 0 });
    if (script) {
      const index = Number(this.#hasText);
      this.#sendEvent("content_block_start", {
        index,
        content_block: { type: "tool_use", id: `toolu_${++lastId}`, name: "Script", input: {} },
      });
      this.#sendEvent("content_block_delta", {
        index,
        delta: { type: "input_json_delta", partial_json: JSON.stringify({ script }) },
      });
      this.#sendEvent("content_block_stop", { index });
    }
    const usage = {
      input_tokens: fresh,
      cache_read_input_tokens: read,
      cache_creation_input_tokens: written,
      output_tokens: output,
    };
    this.#sendEvent("message_delta", { delta: { stop_reason: script ? "tool_use" : "end_turn" }, usage });
    this.#sendEvent("message_stop", {});
    this.#response.end();
  }

  refuse(status, message) {
    this.#response.writeHead(status, { "content-type": "application/json" });
    this.#response.end(JSON.stringify({ type: "error", error: { type: "invalid_request_error", message } }));
  }

  #sendEvent(type, fields) {
    if (!this.#response.headersSent) {
      this.#response.writeHead(200, { "content-type": "text/event-stream" });
      const usage = { input_tokens: 0, output_tokens: 0 };
      this.#sendEvent("message_start", {
        message: { id: `msg_${++lastId}`, role: "assistant", content: [], usage },
      });
    }
    this.#response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
  }
}
