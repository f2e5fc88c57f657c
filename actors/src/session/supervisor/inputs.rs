//! Turning what a Supervisor receives into inputs for its core.

use std::sync::atomic::Ordering;

use ractor::{ActorCell, ActorProcessingErr};
use troupe_context::agent_type::WORKER;
use troupe_core::{CallId, SessionId};
use troupe_session::{
    AgentInput, CallInput, Command, DiskResult, Input, PromptInput, RequestInput, RunCommand,
    SessionCore, TaskInput,
};
use troupe_tools::CallSignal;

use super::effect_runner::EffectRunner;
use super::replies::PendingReply;
use crate::calls::CallEvent;
use crate::session::internal_message::{Internal, InternalMsg, report};
use crate::{Attachment, Decision, Prompt, SessionMsg};

/// The input, unless the core has nothing to do with the message. An error stops the Supervisor.
pub(super) type InputResult = Result<Option<Input>, ActorProcessingErr>;

pub(super) fn from_message(
    message: SessionMsg,
    runner: &mut EffectRunner,
    core: &SessionCore,
) -> InputResult {
    let mut pending = |reply| runner.replies.insert(reply);
    let command = match message {
        SessionMsg::Internal(Internal(message)) => return from_internal(message, runner, core),
        SessionMsg::Prompt(prompt, port) => {
            let (prompt, attachments) = split_prompt(prompt);
            Command::Run(RunCommand::Prompt(prompt), pending(PendingReply::Run(port, attachments)))
        }
        SessionMsg::Steer(prompt, port) => {
            let (prompt, attachments) = split_prompt(prompt);
            Command::Run(RunCommand::Steer(prompt), pending(PendingReply::Steer(port, attachments)))
        }
        SessionMsg::Finish(port) => {
            Command::Run(RunCommand::Finish, pending(PendingReply::Run(port, Vec::new())))
        }
        SessionMsg::Compact(port) => {
            Command::Run(RunCommand::Compact, pending(PendingReply::Run(port, Vec::new())))
        }
        SessionMsg::HasKey(key, port) => Command::HasKey(key, pending(PendingReply::Bool(port))),
        SessionMsg::Interrupt => Command::Interrupt,
        SessionMsg::Approve { approval, decision, reply } => Command::Approve {
            approval,
            allowed: decision != Decision::Deny,
            always: decision == Decision::AllowAlways,
            reply: pending(PendingReply::Command(reply)),
        },
        SessionMsg::Respond { question, answer, reply } => {
            Command::Respond { question, answer, reply: pending(PendingReply::Command(reply)) }
        }
        SessionMsg::SetAuto(level, port) => {
            let permissions = &runner.session.workspace.permissions;
            permissions.set_autonomy(level);
            Command::AutonomyChanged(pending(PendingReply::SetAutonomy(
                port,
                permissions.autonomy(),
            )))
        }
        SessionMsg::SetModel(model, port) => {
            Command::SetModel(pending(PendingReply::SetModel(port, model)))
        }
        SessionMsg::StopJob(job, port) => {
            Command::StopJob(job, pending(PendingReply::Command(port)))
        }
        // The Supervisor answers these four itself, once all earlier messages have had their effects.
        SessionMsg::Status(port) => Command::Flush(pending(PendingReply::Status(port))),
        SessionMsg::Inspect(port) => Command::Flush(pending(PendingReply::Inspect(port))),
        SessionMsg::Fork(port) => Command::Flush(pending(PendingReply::Fork(port))),
        SessionMsg::Subscribe(cursor, port) => {
            Command::Flush(pending(PendingReply::Subscribe(port, cursor)))
        }
        SessionMsg::Stop(port) => {
            runner.closing.add_waiter(port);
            Command::Close
        }
    };
    Ok(Some(Input::Command(command)))
}

/// The input for a child that has ended without a result.
pub(super) fn from_exit(child: &ActorCell, reason: String, runner: &EffectRunner) -> InputResult {
    if child.get_id() == runner.watchdog.get_id() {
        return Err(reason.into());
    }
    if runner.turn_loop.is(child) {
        return Ok(Some(Input::TurnLoopCrashed { reason }));
    }
    Ok(Some(match runner.calls.call_of(child) {
        Some(call) => Input::Call(call, CallInput::Crashed { reason }),
        None => Input::KilledActorGone,
    }))
}

fn from_internal(
    message: InternalMsg,
    runner: &mut EffectRunner,
    core: &SessionCore,
) -> InputResult {
    let input = match message {
        InternalMsg::Input(input) => input,
        InternalMsg::Call(event) => return Ok(from_call_event(event, runner)),
        InternalMsg::Question { question, reply } => {
            let reply = runner.replies.insert(PendingReply::Question(reply));
            Input::Agent(AgentInput::QuestionAsked(question, reply))
        }
        InternalMsg::Workspace(reply) => {
            let _ = reply.send(runner.session.workspace.clone());
            return Ok(None);
        }
        InternalMsg::Snapshot { event, recorded } => {
            let reply = runner.replies.insert(PendingReply::Recorded(recorded));
            Input::Task(TaskInput::RecordSnapshot { event, reply })
        }
        InternalMsg::Admitted { number, admission } => {
            let Some(budget) = runner.admission.accept(number, *admission) else { return Ok(None) };
            Input::Request(RequestInput::Admitted { number, budget })
        }
        InternalMsg::Written { offsets, error } => {
            let unreached = runner.run_written(offsets, core);
            return match error {
                Some(error) => Err(runner.on_write_failed(error, &unreached, core)),
                None => Ok(None),
            };
        }
        InternalMsg::RunPrepared { result: Ok((inputs, recordings)), .. } => {
            runner.calls.set_recordings(recordings);
            Input::Disk(DiskResult::PrepareRun(inputs))
        }
        InternalMsg::RunPrepared { reply, result: Err(error) } => {
            return Err(runner.give_up(error, vec![reply], false, core));
        }
        InternalMsg::ModelChosen { result: Ok((model, router)), .. } => {
            let candidates = router.as_ref().map(|router| router.models.clone());
            runner.session.settings.is_routed.store(router.is_some(), Ordering::Relaxed);
            runner.session.settings.candidates = router;
            runner.turn_loop.use_model(model.clone(), &mut runner.session);
            Input::Disk(DiskResult::ChooseModel { model: runner.session.adapt(model), candidates })
        }
        InternalMsg::ModelChosen { reply, result: Err(error) } => {
            if let Some(PendingReply::SetModel(port, _)) = runner.replies.remove(reply) {
                let _ = port.send(Err(error));
            }
            Input::Disk(DiskResult::ChooseModelFailed)
        }
        InternalMsg::WorktreeSettled(finalized) => {
            runner.closing.finish(*finalized, &runner.session, core.state());
            return Ok(None);
        }
    };
    Ok(Some(input))
}

fn from_call_event(event: CallEvent, runner: &mut EffectRunner) -> Option<Input> {
    let (call, input) = match event {
        CallEvent::Called { call, tool, input } => (call, CallInput::MadeByScript { tool, input }),
        CallEvent::Signalled { call, signal } => (call, from_signal(call, signal, runner)?),
        CallEvent::Stored { call, key, value } => (call, CallInput::Stored { key, value }),
        CallEvent::Ticked { call, now } => (call, CallInput::Ticked { now }),
        CallEvent::Sleeping { call, until } => (call, CallInput::Sleeping { until }),
        CallEvent::Lingering { call, remark } => (call, CallInput::Returned { remark }),
        CallEvent::Finished { call, output } => (call, CallInput::Finished(output)),
        CallEvent::Delegating { call, task_request, reply } => {
            let input = CallInput::Delegate {
                kind: task_request.agent_type.as_deref().unwrap_or(WORKER).into(),
                resume: task_request.resume.clone(),
                new_id: SessionId::random(),
                reply: runner.replies.insert(PendingReply::Delegation(reply, call, task_request)),
            };
            (call, input)
        }
        CallEvent::ApprovalNeeded { approval, reply } => {
            let reply = runner.replies.insert(PendingReply::Bool(reply));
            return Some(Input::Agent(AgentInput::ApprovalNeeded(approval, reply)));
        }
    };
    Some(Input::Call(call, input))
}

fn from_signal(call: CallId, signal: CallSignal, runner: &mut EffectRunner) -> Option<CallInput> {
    match signal {
        CallSignal::Record(event, recorded) => {
            let reply = runner.replies.insert(PendingReply::Recorded(recorded));
            Some(CallInput::Record { event, reply })
        }
        CallSignal::Detach { wake, is_queued } => Some(CallInput::Detach { wake, is_queued }),
        CallSignal::DetachTerminal(report) => Some(CallInput::DetachTerminal(report)),
        CallSignal::DeliversJob(job) => Some(CallInput::DeliversJob(job)),
        CallSignal::Pause => Some(CallInput::WaitingForUser),
        CallSignal::Ask(question, reply) => {
            if runner.calls.contains(call) {
                let top_session = &runner.session.position.top_actor;
                report(top_session, InternalMsg::Question { question, reply });
            }
            None
        }
        CallSignal::Reserve(estimate, mut reply) => {
            let budget = runner.session.run_budget.clone()?;
            let waiting = runner.session.spawn(async move {
                let decision = tokio::select! {
                    decision = budget.reserve_for_tool(*estimate) => decision,
                    () = reply.closed() => return,
                };
                let _ = reply.send(decision.map(|reservations| Box::new(reservations) as _));
            });
            // The wait ends by itself when the call does.
            waiting.detach();
            None
        }
        CallSignal::Release(reservation) => {
            drop(reservation);
            None
        }
    }
}

fn split_prompt(prompt: Prompt) -> (PromptInput, Vec<Attachment>) {
    let Prompt { text, schema, verify, key, attachments } = prompt;
    let has_attachments = !attachments.is_empty();
    let has_image = attachments.iter().any(Attachment::is_image);
    (PromptInput { text, schema, verify, key, has_attachments, has_image }, attachments)
}
