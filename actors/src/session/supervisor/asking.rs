//! Approvals and questions. A tree's are all asked in its top session's journal, where the user is.

use std::collections::{BTreeMap, HashSet};

use ractor::RpcReplyPort;
use tokio::sync::oneshot;
use troupe_core::journal::JournalError;
use troupe_core::{Approval, Autonomy, Event, Question};

use super::{Handled, Supervision};
use crate::Decision;
use crate::session::watchdog::Alarm;

/// What the user may allow always, and the level that it then runs at.
type Grant = (String, Autonomy);

/// What waits for the user, by the record that asks for it.
#[derive(Default)]
pub(super) struct Asking {
    approvals: BTreeMap<u64, (RpcReplyPort<bool>, Option<Grant>)>,
    questions: BTreeMap<u64, oneshot::Sender<Option<String>>>,
    granted: HashSet<Grant>,
}

impl Asking {
    pub(super) fn count(&self) -> usize {
        self.approvals.len() + self.questions.len()
    }
}

impl Supervision {
    pub(super) fn ask_leave(&mut self, approval: Approval, reply: RpcReplyPort<bool>) -> Handled {
        if !self.may_ask() {
            return Ok(());
        }
        match approval.always.clone().map(|always| (always, approval.needs)) {
            Some(grant) if self.asking.granted.contains(&grant) => {
                let Approval { agent, call, .. } = approval;
                self.record(Event::AllowedAsBefore { agent, call, always: grant.0 })?;
                let _ = reply.send(true);
            }
            grant => {
                let number = self.put_to_user(Event::ApprovalAsked(approval.into()))?;
                self.asking.approvals.insert(number, (reply, grant));
            }
        }
        Ok(())
    }

    pub(super) fn ask_question(
        &mut self,
        question: Question,
        reply: oneshot::Sender<Option<String>>,
    ) -> Handled {
        if self.may_ask() {
            let number = self.put_to_user(Event::QuestionAsked(question.into()))?;
            self.asking.questions.insert(number, reply);
        }
        Ok(())
    }

    /// A suspension lets calls finish, so those that need the user still get an answer.
    fn may_ask(&mut self) -> bool {
        self.is_working() || self.suspension().is_some()
    }

    fn put_to_user(&mut self, event: Event) -> Result<u64, JournalError> {
        let number = self.record_numbered(event)?;
        self.set_alarm(Alarm::Unanswered(number), self.services.config.limits.sleep);
        Ok(number)
    }

    /// Gives whether a call was still waiting for this. A grant also frees the others that it fits.
    pub(super) fn decide_approval(
        &mut self,
        approval: u64,
        decision: Decision,
    ) -> Result<bool, JournalError> {
        let grant = self.asking.approvals.get(&approval).and_then(|(_, grant)| grant.clone());
        let was_open = self.settle_approval(approval, decision != Decision::Deny)?;
        if let Some(grant) = grant.filter(|_| decision == Decision::AllowAlways) {
            let alike =
                self.asking.approvals.iter().filter(|(_, it)| it.1.as_ref() == Some(&grant));
            for number in Vec::from_iter(alike.map(|(&number, _)| number)) {
                self.settle_approval(number, true)?;
            }
            self.asking.granted.insert(grant);
        }
        Ok(was_open)
    }

    fn settle_approval(&mut self, approval: u64, allowed: bool) -> Result<bool, JournalError> {
        let Some((reply, _)) = self.asking.approvals.remove(&approval) else { return Ok(false) };
        self.clear_alarm(Alarm::Unanswered(approval));
        let allowed = allowed && !reply.is_closed();
        self.record(Event::ApprovalAnswered { approval, allowed })?;
        Ok(reply.send(allowed).is_ok())
    }

    /// Gives whether a call was still waiting for this.
    pub(super) fn settle_question(
        &mut self,
        question: u64,
        mut answer: Option<String>,
    ) -> Result<bool, JournalError> {
        let Some(reply) = self.asking.questions.remove(&question) else { return Ok(false) };
        self.clear_alarm(Alarm::Unanswered(question));
        answer.iter_mut().for_each(|text| self.services.machine.secrets.mask(text));
        self.record(Event::QuestionAnswered { question, answer: answer.clone() })?;
        Ok(reply.send(answer).is_ok())
    }

    /// Closes what the record numbered `number` asks, with a no.
    pub(super) fn withdraw(&mut self, number: u64) -> Handled {
        self.settle_approval(number, false)?;
        self.settle_question(number, None).map(drop)
    }

    /// The run is ending, so the calls are cancelled rather than refused.
    pub(super) fn withdraw_all(&mut self) -> Handled {
        for approval in std::mem::take(&mut self.asking.approvals).into_keys() {
            self.record(Event::ApprovalAnswered { approval, allowed: false })?;
        }
        self.withdraw_where(|_| true)
    }

    /// The user should not be left with a question whose call has been stopped.
    pub(super) fn withdraw_abandoned(&mut self) -> Handled {
        self.withdraw_where(|is_abandoned| is_abandoned)
    }

    fn withdraw_where(&mut self, chosen: impl Fn(bool) -> bool) -> Handled {
        let approvals =
            self.asking.approvals.iter().map(|(&number, it)| (number, it.0.is_closed()));
        let questions = self.asking.questions.iter().map(|(&number, it)| (number, it.is_closed()));
        let open = Vec::from_iter(approvals.chain(questions).filter(|it| chosen(it.1)));
        open.into_iter().try_for_each(|(number, _)| self.withdraw(number))
    }
}
