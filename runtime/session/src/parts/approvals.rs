//! The approvals and questions that wait for the user. Those of a whole tree are asked in the journal
//! of its top session, which is where the user is.

use std::collections::{BTreeMap, HashSet};

use troupe_core::{Approval, Autonomy, Event, Question};

use crate::context::Context;
use crate::{Alarm, ReplyId, ReplyValue};

/// A kind of call that the user may allow for as long as the session is open.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Grant {
    pattern: String,
    level: Autonomy,
}

struct PendingApproval {
    reply: ReplyId,
    grant: Option<Grant>,
}

/// Both maps are keyed by the `seq` of the record that asked.
#[derive(Default)]
pub(crate) struct Approvals {
    approvals: BTreeMap<u64, PendingApproval>,
    questions: BTreeMap<u64, ReplyId>,
    grants: HashSet<Grant>,
}

impl Approvals {
    pub(crate) fn pending_count(&self) -> usize {
        self.approvals.len() + self.questions.len()
    }

    pub(crate) fn request_approval(
        &mut self,
        approval: Approval,
        reply: ReplyId,
        context: &mut Context,
    ) {
        let grant = approval.always.clone().map(|pattern| Grant { pattern, level: approval.needs });
        if let Some(grant) = &grant
            && self.grants.contains(grant)
        {
            let Approval { agent, call, .. } = approval;
            context.record(Event::AllowedAsBefore { agent, call, always: grant.pattern.clone() });
            context.reply(reply, ReplyValue::Bool(true));
            return;
        }
        let seq = ask_user(Event::ApprovalAsked(approval.into()), context);
        self.approvals.insert(seq, PendingApproval { reply, grant });
    }

    pub(crate) fn ask_question(
        &mut self,
        question: Question,
        reply: ReplyId,
        context: &mut Context,
    ) {
        let seq = ask_user(Event::QuestionAsked(question.into()), context);
        self.questions.insert(seq, reply);
    }

    /// Gives whether a call was still waiting for the answer.
    pub(crate) fn answer_approval(&mut self, seq: u64, allow: bool, context: &mut Context) -> bool {
        let Some(PendingApproval { reply, .. }) = self.approvals.remove(&seq) else { return false };
        let is_waiting = context.environment.is_waiting(reply);
        let allowed = allow && is_waiting;
        tracing::debug!(seq, allowed, "approval answered");
        context.clear_alarm(Alarm::Unanswered(seq));
        context.record(Event::ApprovalAnswered { approval: seq, allowed });
        context.reply(reply, ReplyValue::Bool(allowed));
        is_waiting
    }

    /// Allows the call, and all calls of its kind that wait now or come later. Gives whether that
    /// first call was still waiting.
    pub(crate) fn allow_always(&mut self, seq: u64, context: &mut Context) -> bool {
        let grant = self.approvals.get(&seq).and_then(|pending| pending.grant.clone());
        let was_waiting = self.answer_approval(seq, true, context);
        let Some(grant) = grant else { return was_waiting };

        for other in Vec::from_iter(self.approvals.keys().copied()) {
            if self.approvals[&other].grant.as_ref() == Some(&grant) {
                self.answer_approval(other, true, context);
            }
        }
        self.grants.insert(grant);
        was_waiting
    }

    /// Gives whether a call was still waiting for the answer.
    pub(crate) fn answer_question(
        &mut self,
        seq: u64,
        mut answer: Option<String>,
        context: &mut Context,
    ) -> bool {
        let Some(reply) = self.questions.remove(&seq) else { return false };
        if let Some(text) = &mut answer {
            context.environment.mask_secrets(text);
        }
        context.clear_alarm(Alarm::Unanswered(seq));
        context.record(Event::QuestionAnswered { question: seq, answer: answer.clone() });
        context.reply(reply, ReplyValue::UserAnswer(answer));
        context.environment.is_waiting(reply)
    }

    /// Denies the approval with this `seq`, or leaves the question with it unanswered.
    pub(crate) fn withdraw(&mut self, seq: u64, context: &mut Context) {
        self.answer_approval(seq, false, context);
        self.answer_question(seq, None, context);
    }

    /// The run is ending, so the waiting calls are cancelled rather than refused.
    pub(crate) fn withdraw_all(&mut self, context: &mut Context) {
        for (seq, pending) in std::mem::take(&mut self.approvals) {
            context.record(Event::ApprovalAnswered { approval: seq, allowed: false });
            context.reply(pending.reply, ReplyValue::Cancelled);
        }
        for seq in Vec::from_iter(self.questions.keys().copied()) {
            self.answer_question(seq, None, context);
        }
    }

    /// The user should not be left with a question whose call has stopped.
    pub(crate) fn withdraw_abandoned(&mut self, context: &mut Context) {
        let approvals = self.approvals.iter().map(|(seq, pending)| (*seq, pending.reply));
        let questions = self.questions.iter().map(|(seq, reply)| (*seq, *reply));
        for (seq, reply) in Vec::from_iter(approvals.chain(questions)) {
            if !context.environment.is_waiting(reply) {
                self.withdraw(seq, context);
            }
        }
    }
}

fn ask_user(event: Event, context: &mut Context) -> u64 {
    let seq = context.record(event);
    context.set_alarm(Alarm::Unanswered(seq), context.limits().sleep);
    seq
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use troupe_core::CallId;

    use super::*;
    use crate::testing::{Fixture, session_id};

    fn approval(pattern: &str, needs: Autonomy) -> Approval {
        let call = CallId::new(1, 0);
        let mut approval =
            Approval::new(session_id(1), call, "Execute".into(), json!({}), needs, "why".into());
        approval.always = Some(pattern.into());
        approval
    }

    #[test]
    fn a_grant_covers_waiting_and_later_calls_of_the_same_pattern_and_level() {
        let mut fixture = Fixture::new();
        let mut approvals = Approvals::default();
        let context = &mut fixture.context();
        approvals.request_approval(approval("make", Autonomy::Medium), ReplyId(1), context);
        approvals.request_approval(approval("make", Autonomy::Medium), ReplyId(2), context);
        approvals.request_approval(approval("make", Autonomy::High), ReplyId(3), context);

        assert!(approvals.allow_always(1, context));
        approvals.request_approval(approval("make", Autonomy::Medium), ReplyId(4), context);

        let allowed = &ReplyValue::Bool(true);
        let expected = [(ReplyId(1), allowed), (ReplyId(2), allowed), (ReplyId(4), allowed)];
        assert_eq!(fixture.replies(), expected);
        assert_eq!(approvals.pending_count(), 1);
    }

    #[test]
    fn a_call_that_has_stopped_is_not_journalled_as_allowed() {
        let mut fixture = Fixture::new();
        fixture.environment.gone_senders.push(ReplyId(1));
        let mut approvals = Approvals::default();
        let context = &mut fixture.context();
        approvals.request_approval(approval("make", Autonomy::Medium), ReplyId(1), context);

        assert!(!approvals.answer_approval(1, true, context));

        let denied = Event::ApprovalAnswered { approval: 1, allowed: false };
        assert_eq!(fixture.events().last(), Some(&&denied));
    }

    #[test]
    fn only_the_approvals_of_stopped_calls_are_withdrawn() {
        let mut fixture = Fixture::new();
        fixture.environment.gone_senders.push(ReplyId(2));
        let mut approvals = Approvals::default();
        let context = &mut fixture.context();
        approvals.request_approval(approval("a", Autonomy::High), ReplyId(1), context);
        approvals.request_approval(approval("b", Autonomy::High), ReplyId(2), context);

        approvals.withdraw_abandoned(context);

        assert_eq!(fixture.replies(), [(ReplyId(2), &ReplyValue::Bool(false))]);
    }

    #[test]
    fn the_end_of_a_run_cancels_a_waiting_call_instead_of_refusing_it() {
        let mut fixture = Fixture::new();
        let mut approvals = Approvals::default();
        let context = &mut fixture.context();
        approvals.request_approval(approval("make", Autonomy::High), ReplyId(1), context);

        approvals.withdraw_all(context);

        assert_eq!(fixture.replies(), [(ReplyId(1), &ReplyValue::Cancelled)]);
    }
}
