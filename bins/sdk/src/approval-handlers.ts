import { ignore, ignoreKinds } from "./error.js";
import type { Approval, Decision, JournalRecord, Question } from "./protocol.js";
import type { SessionSubscription } from "./subscription.js";

type Handler<Request, Answer> = (
  request: Request,
  /** The signal is aborted once no answer is needed, such as when another client has answered. */
  context: { signal: AbortSignal },
) => Answer | PromiseLike<Answer>;

export interface Handlers {
  /** Decides each call that needs permission. Implies `approvals`. */
  onApproval?: Handler<Approval, Decision> | undefined;
  /** Answers the model's questions, or declines with null. Implies `interactive`. */
  onQuestion?: Handler<Question, string | null> | undefined;
}

/** Takes the handlers' answers to the session. */
interface Responder {
  approve(approval: number, decision: Decision): Promise<void>;
  respond(question: number, answer: string | null): Promise<void>;
  /** Reports that a handler or the subscription has failed. */
  fail(error: unknown): void;
}

/** Passes a session's open approvals and questions to the user's handlers. */
export class HandlerDispatcher {
  readonly #handlers: Handlers;
  readonly #responder: Responder;
  /** Open requests that no handler has been given yet, by `seq`. */
  readonly #queued = new Map<number, JournalRecord>();
  /** Open requests that a handler has been given, by `seq`. */
  readonly #dispatched = new Map<number, AbortController>();

  constructor(handlers: Handlers, responder: Responder) {
    this.#handlers = handlers;
    this.#responder = responder;
  }

  /** Runs until the subscription ends. */
  async run(subscription: SessionSubscription): Promise<void> {
    try {
      const { seq: latestSeq } = await subscription.subscribed;
      for await (const update of subscription.updates()) {
        if (!("seq" in update)) continue;
        this.#track(update);
        // A stored request may be answered by a later stored record, so catch up first.
        if (update.seq >= latestSeq) this.#dispatchQueued();
      }
    } catch (error) {
      this.#responder.fail(error);
    } finally {
      this.#cancelAll();
    }
  }

  #track(record: JournalRecord): void {
    if (record.type === "approval_asked" || record.type === "question_asked") {
      this.#queued.set(record.seq, record);
    } else if (record.type === "approval_answered") {
      this.#cancel(record.approval);
    } else if (record.type === "question_answered") {
      this.#cancel(record.question);
    } else if (record.type === "run_started" || record.type === "run_ended") {
      this.#cancelAll();
    }
  }

  #dispatchQueued(): void {
    const { onApproval, onQuestion } = this.#handlers;
    for (const [seq, record] of this.#queued) {
      if (record.type === "approval_asked" && onApproval) {
        const send = (decision: Decision) => this.#responder.approve(seq, decision);
        void this.#callHandler(record, onApproval, send, "deny");
      } else if (record.type === "question_asked" && onQuestion) {
        const send = (answer: string | null) => this.#responder.respond(seq, answer);
        void this.#callHandler(record, onQuestion, send, null);
      }
    }
    this.#queued.clear();
  }

  /** Sends the handler's answer, or `refusal` if the handler fails. */
  async #callHandler<Request, Answer>(
    record: Request & { seq: number },
    handler: Handler<Request, Answer>,
    send: (answer: Answer) => Promise<void>,
    refusal: Answer,
  ): Promise<void> {
    const controller = new AbortController();
    const { signal } = controller;
    this.#dispatched.set(record.seq, controller);
    try {
      const answer = await handler(record, { signal });
      if (!signal.aborted) await send(answer).catch(ignoreKinds("not_found"));
    } catch (error) {
      if (signal.aborted) return;
      this.#responder.fail(error);
      await send(refusal).catch(ignore);
    }
  }

  #cancel(seq: number): void {
    this.#queued.delete(seq);
    this.#dispatched.get(seq)?.abort();
    this.#dispatched.delete(seq);
  }

  #cancelAll(): void {
    this.#queued.clear();
    for (const seq of this.#dispatched.keys()) this.#cancel(seq);
  }
}
