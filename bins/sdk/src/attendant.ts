import { ignore, tolerate } from "./error.js";
import type { Approval, Decision, JournalRecord, Question } from "./protocol.js";
import type { SessionSubscription } from "./subscription.js";

type Handler<Asked, Answer> = (
  asked: Asked,
  /** The signal is aborted once no answer is wanted, as when another client has given one. */
  context: { signal: AbortSignal },
) => Answer | PromiseLike<Answer>;

export interface Handlers {
  /** Decides each call that needs leave. Implies `approvals`. */
  onApproval?: Handler<Approval, Decision> | undefined;
  /** Answers the model's questions, or declines with null. Implies `interactive`. */
  onQuestion?: Handler<Question, string | null> | undefined;
}

interface Desk {
  approve(approval: number, decision: Decision): Promise<void>;
  respond(question: number, answer: string | null): Promise<void>;
  /** A handler has failed. */
  fail(error: unknown): void;
}

/** Puts a session's open approvals and questions to the handlers, until the subscription ends. */
export async function attend(
  subscription: SessionSubscription,
  { onApproval, onQuestion }: Handlers,
  desk: Desk,
): Promise<void> {
  const unasked = new Map<number, JournalRecord>();
  const asked = new Map<number, AbortController>();

  function withdraw(seq: number): void {
    unasked.delete(seq);
    asked.get(seq)?.abort();
    asked.delete(seq);
  }

  async function ask<Asked, Answer>(
    record: Asked & { seq: number },
    handler: Handler<Asked, Answer>,
    send: (answer: Answer) => Promise<void>,
    refusal: Answer,
  ): Promise<void> {
    const wanted = new AbortController();
    asked.set(record.seq, wanted);
    try {
      const answer = await handler(record, { signal: wanted.signal });
      if (!wanted.signal.aborted) await send(answer).catch(tolerate("not_found"));
    } catch (error) {
      if (wanted.signal.aborted) return;
      desk.fail(error);
      await send(refusal).catch(ignore);
    }
  }

  function put(record: JournalRecord): void {
    if (record.type === "approval_asked" && onApproval) {
      void ask(record, onApproval, (decision) => desk.approve(record.seq, decision), "deny");
    } else if (record.type === "question_asked" && onQuestion) {
      void ask(record, onQuestion, (answer) => desk.respond(record.seq, answer), null);
    }
  }

  const withdrawAll = () => [...unasked.keys(), ...asked.keys()].forEach(withdraw);
  try {
    const { seq: present } = await subscription.begun;
    for await (const update of subscription.read()) {
      if (!("seq" in update)) continue;
      if (update.type === "approval_asked" || update.type === "question_asked") {
        unasked.set(update.seq, update);
      } else if (update.type === "approval_answered") {
        withdraw(update.approval);
      } else if (update.type === "question_answered") {
        withdraw(update.question);
      } else if (update.type === "run_started" || update.type === "run_ended") {
        withdrawAll();
      }
      // What was asked in the past may be answered further on.
      if (update.seq >= present) {
        unasked.forEach(put);
        unasked.clear();
      }
    }
  } catch (error) {
    desk.fail(error);
  } finally {
    withdrawAll();
  }
}
