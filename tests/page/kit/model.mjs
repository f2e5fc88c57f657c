// A server on loopback that speaks Anthropic's Messages, and answers when and as a test tells it to.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export class Model {
  #server = createServer(async (request, response) => this.#take(new Turn(await json(request), response)));
  #turns = [];
  #waiters = [];

  async listen() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${this.#server.address().port}`;
  }

  /** The next request whose first message holds `words`. */
  next(words = "") {
    const fits = (turn) => JSON.stringify(turn.body.messages[0]).includes(words);
    const at = this.#turns.findIndex(fits);
    if (at >= 0) return Promise.resolve(this.#turns.splice(at, 1)[0]);
    return new Promise((resolve) => this.#waiters.push({ fits, resolve }));
  }

  /** Answers the next request whole, and gives it. */
  async reply({ to, text, script, usage }) {
    const turn = await this.next(to);
    if (text) turn.say(text);
    turn.end({ script, usage });
    return turn;
  }

  close() {
    this.#server.closeAllConnections();
    this.#server.close();
  }

  #take(turn) {
    const at = this.#waiters.findIndex(({ fits }) => fits(turn));
    if (at >= 0) this.#waiters.splice(at, 1)[0].resolve(turn);
    else this.#turns.push(turn);
  }
}

let lastId = 0;

class Turn {
  #response;
  #hasText = false;

  constructor(body, response) {
    this.body = body;
    /** What is new in the request. */
    this.news = JSON.stringify(
      body.messages.slice(body.messages.findLastIndex((it) => it.role === "assistant") + 1),
    );
    this.#response = response;
  }

  say(text) {
    if (!this.#hasText)
      this.#send("content_block_start", { index: 0, content_block: { type: "text", text: "" } });
    this.#hasText = true;
    this.#send("content_block_delta", { index: 0, delta: { type: "text_delta", text } });
  }

  end({ script, usage: { fresh = 100, read = 0, written = 0, output = 10 } = {} } = {}) {
    if (this.#hasText) this.#send("content_block_stop", { index: 0 });
    if (script) {
      const index = Number(this.#hasText);
      this.#send("content_block_start", {
        index,
        content_block: { type: "tool_use", id: `toolu_${++lastId}`, name: "Script", input: {} },
      });
      this.#send("content_block_delta", {
        index,
        delta: { type: "input_json_delta", partial_json: JSON.stringify({ script }) },
      });
      this.#send("content_block_stop", { index });
    }
    const usage = {
      input_tokens: fresh,
      cache_read_input_tokens: read,
      cache_creation_input_tokens: written,
      output_tokens: output,
    };
    this.#send("message_delta", { delta: { stop_reason: script ? "tool_use" : "end_turn" }, usage });
    this.#send("message_stop", {});
    this.#response.end();
  }

  refuse(status, message) {
    this.#response.writeHead(status, { "content-type": "application/json" });
    this.#response.end(JSON.stringify({ type: "error", error: { type: "invalid_request_error", message } }));
  }

  #send(type, fields) {
    if (!this.#response.headersSent) {
      this.#response.writeHead(200, { "content-type": "text/event-stream" });
      const usage = { input_tokens: 0, output_tokens: 0 };
      this.#send("message_start", {
        message: { id: `msg_${++lastId}`, role: "assistant", content: [], usage },
      });
    }
    this.#response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
  }
}
