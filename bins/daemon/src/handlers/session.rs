//! The methods of an open session. Most send one of the library's messages.

use std::time::Duration;

use base64::prelude::*;
use troupe_actors::ractor::RpcReplyPort;
use troupe_actors::{AgentNode, Autonomy, SessionId, SessionMsg, Status, StopReport};

use super::{HandleRequest, Requester};
use crate::protocol::*;
use crate::state::sessions::{SessionGuard, send_message};
use crate::sync::run_blocking;

impl HandleRequest for SessionOpen {
    async fn handle(self, requester: &Requester) -> Result<OpenedSession, Fault> {
        requester.opener().open(self.options, self.servers).await
    }
}

impl HandleRequest for SessionFork {
    async fn handle(self, requester: &Requester) -> Result<OpenedSession, Fault> {
        let (_guard, original) = requester.lookup().lock_session(&self.session_id).await?;
        requester.opener().fork(&original).await
    }
}

impl HandleRequest for SessionPrompt {
    async fn handle(self, requester: &Requester) -> Result<RunOutcome, Fault> {
        let (guard, session) = requester.lookup().lock_session(&self.session_id).await?;
        let session = requester.opener().prepare_for_run(session, self.prompt.key.clone()).await?;
        let loaded = load_prompt(requester, &self.session_id, self.prompt, guard).await?;
        let Some((guard, prompt)) = loaded else { return session.interrupted_outcome().await };
        let outcome = requester.host.sessions.start_run(session, |handle| handle.run(prompt));
        drop(guard);
        outcome.await
    }
}

impl HandleRequest for SessionFinish {
    async fn handle(self, requester: &Requester) -> Result<RunOutcome, Fault> {
        let (guard, session) = requester.lookup().lock_session(&self.session_id).await?;
        let session = requester.opener().prepare_for_run(session, None).await?;
        let outcome = requester.host.sessions.start_run(session, |handle| handle.finish());
        drop(guard);
        outcome.await
    }
}

impl HandleRequest for SessionCompact {
    async fn handle(self, requester: &Requester) -> Result<RunOutcome, Fault> {
        let (guard, session) = requester.lookup().lock_session(&self.session_id).await?;
        let outcome = requester.host.sessions.start_run(session, |handle| handle.compact());
        drop(guard);
        outcome.await
    }
}

impl HandleRequest for SessionWait {
    async fn handle(self, requester: &Requester) -> Result<Option<RunOutcome>, Fault> {
        let (guard, session) = requester.lookup().lock_session(&self.session_id).await?;
        drop(guard);
        session.wait_for_runs().await
    }
}

impl HandleRequest for SessionSteer {
    async fn handle(self, requester: &Requester) -> Result<(), Fault> {
        let (guard, agent) = requester.lookup().lock_agent(&self.session_id).await?;
        let loaded = load_prompt(requester, &self.session_id, self.prompt, guard).await?;
        let (guard, prompt) = loaded.ok_or_else(|| {
            FaultKind::Refused.with_message("interrupted before the MCP server gave its prompt")
        })?;
        let reply = send_message(&agent, |reply| SessionMsg::Steer(prompt, reply));
        drop(guard);
        Ok(reply.await??)
    }
}

impl HandleRequest for SessionInterrupt {
    async fn handle(self, requester: &Requester) -> Result<(), Fault> {
        let (_guard, agent) = requester.lookup().lock_agent(&self.session_id).await?;
        if let Some(session) = requester.host.sessions.get(&self.session_id) {
            session.cancel_prompt_loads();
        }
        // An agent that has just stopped needs no interrupt.
        let _ = agent.send_message(SessionMsg::Interrupt);
        Ok(())
    }
}

impl HandleRequest for SessionApprove {
    async fn handle(self, requester: &Requester) -> Result<(), Fault> {
        let Self { session_id, approval, decision } = self;
        let make_message = |reply| SessionMsg::Approve { approval, decision, reply };
        Ok(ask_agent(requester, &session_id, make_message).await??)
    }
}

impl HandleRequest for SessionRespond {
    async fn handle(self, requester: &Requester) -> Result<(), Fault> {
        let Self { session_id, question, answer } = self;
        let make_message = |reply| SessionMsg::Respond { question, answer, reply };
        Ok(ask_agent(requester, &session_id, make_message).await??)
    }
}

impl HandleRequest for SessionSetAuto {
    async fn handle(self, requester: &Requester) -> Result<Autonomy, Fault> {
        let (_guard, session) = requester.lookup().lock_session(&self.session_id).await?;
        let auto = session.set_auto(self.auto).await?;
        let deferred_opens = requester.client.deferred_opens();
        deferred_opens.update(&self.session_id, |options| options.auto = Some(auto));
        Ok(auto)
    }
}

impl HandleRequest for SessionSetModel {
    async fn handle(self, requester: &Requester) -> Result<(), Fault> {
        let (_guard, session) = requester.lookup().lock_session(&self.session_id).await?;
        session.set_model(self.model.clone()).await?;
        let deferred_opens = requester.client.deferred_opens();
        deferred_opens.update(&self.session_id, |options| options.model = Some(self.model));
        Ok(())
    }
}

impl HandleRequest for SessionStopJob {
    async fn handle(self, requester: &Requester) -> Result<(), Fault> {
        let make_message = |reply| SessionMsg::StopJob(self.job, reply);
        Ok(ask_agent(requester, &self.session_id, make_message).await??)
    }
}

impl HandleRequest for SessionStatus {
    async fn handle(self, requester: &Requester) -> Result<Status, Fault> {
        ask_agent(requester, &self.session_id, SessionMsg::Status).await
    }
}

impl HandleRequest for SessionMcpPrompts {
    async fn handle(self, requester: &Requester) -> Result<Vec<Skill>, Fault> {
        let (guard, session) = requester.lookup().lock_session(&self.session_id).await?;
        let handle = session.handle().clone();
        drop((guard, session));
        let prompts = handle.mcp_prompts().await?.into_iter().map(|prompt| Skill {
            description: format!("{} {}", prompt.arguments, prompt.description).trim().into(),
            name: prompt.name,
        });
        Ok(prompts.collect())
    }
}

impl HandleRequest for SessionInspect {
    async fn handle(self, requester: &Requester) -> Result<AgentNode, Fault> {
        ask_agent(requester, &self.session_id, SessionMsg::Inspect).await
    }
}

impl HandleRequest for SessionRelease {
    async fn handle(self, requester: &Requester) -> Result<Option<StopReport>, Fault> {
        requester.host.sessions.evict(&self.session_id, Duration::ZERO).await
    }
}

impl HandleRequest for SessionStop {
    async fn handle(self, requester: &Requester) -> Result<StopReport, Fault> {
        let _guard = requester.host.sessions.lock(&self.session_id).await;
        requester.client.deferred_opens().remove(&self.session_id);
        requester.host.sessions.stop(&self.session_id).await
    }
}

/// Sends a message to any agent of the tree under the agent's lock, and waits for the reply without
/// it.
async fn ask_agent<T: Send + 'static>(
    requester: &Requester,
    id: &SessionId,
    make_message: impl FnOnce(RpcReplyPort<T>) -> SessionMsg,
) -> Result<T, Fault> {
    let (guard, agent) = requester.lookup().lock_agent(id).await?;
    let reply = send_message(&agent, make_message);
    drop(guard);
    Ok(reply.await?)
}

/// Turns the protocol's prompt into the library's, and gives back `guard`, the lock of the session
/// `id`. An MCP server may be slow, so the lock is released while one is asked. Returns `None` if
/// the session is interrupted or closed in that time.
async fn load_prompt<'a>(
    requester: &'a Requester,
    id: &SessionId,
    params: Prompt,
    guard: SessionGuard<'a>,
) -> Result<Option<(SessionGuard<'a>, troupe_actors::Prompt)>, Fault> {
    let sessions = &requester.host.sessions;
    let is_from_server = |attachment: &Attachment| matches!(attachment, Attachment::McpPrompt(_));
    let needs_server = params.attachments.iter().any(is_from_server);
    let loading = convert_prompt(requester, id, params);
    let Some(session) = sessions.get(id).filter(|_| needs_server) else {
        return Ok(Some((guard, loading.await?)));
    };

    let cancel = session.prompt_load_token();
    let _not_evicted = session.follower_guard();
    drop(guard);
    let Some(prompt) = cancel.run_until_cancelled(loading).await.transpose()? else {
        return Ok(None);
    };
    let guard = sessions.lock(id).await;
    Ok((!cancel.is_cancelled()).then_some((guard, prompt)))
}

async fn convert_prompt(
    requester: &Requester,
    id: &SessionId,
    params: Prompt,
) -> Result<troupe_actors::Prompt, Fault> {
    let mut prompt = troupe_actors::Prompt::new(params.text);
    prompt.key = params.key;
    prompt.verify = params.verify;
    prompt.schema = params.schema.map(parse_answer_schema).transpose()?;
    for attachment in params.attachments {
        let loaded = load_attachment(requester, id, attachment, &prompt.text).await?;
        prompt.attachments.extend(loaded);
    }
    Ok(prompt)
}

async fn load_attachment(
    requester: &Requester,
    id: &SessionId,
    attachment: Attachment,
    prompt_text: &str,
) -> Result<Vec<troupe_actors::Attachment>, Fault> {
    let arguments = parse_slash_command(prompt_text).map_or(prompt_text, |(_, rest)| rest);
    let loaded = match attachment {
        Attachment::McpPrompt(name) => {
            let session = requester.host.sessions.get(id).ok_or_else(|| {
                FaultKind::NotFound.with_message(format_args!("there is no prompt {name}"))
            })?;
            return Ok(session.handle().get_mcp_prompt(&name, arguments).await?);
        }
        Attachment::Image(encoded) => {
            let bytes = BASE64_STANDARD.decode(encoded).map_err(|error| {
                FaultKind::InvalidParams
                    .with_message(format_args!("an image is not Base64: {error}"))
            })?;
            run_blocking(|| troupe_actors::Attachment::image_bytes(bytes)).await
        }
        Attachment::ImageFile(path) => {
            let path = requester.client.context().resolve_path(&path);
            run_blocking(move || troupe_actors::Attachment::image(&path)).await
        }
        Attachment::Skill(name) => {
            let not_found =
                || FaultKind::NotFound.with_message(format_args!("there is no skill {name}"));
            let session = requester.host.sessions.get(id).ok_or_else(not_found)?;
            let skill = session.handle().skills().find(|skill| skill.name == name);
            let skill = skill.ok_or_else(not_found)?.clone();
            let arguments = arguments.to_owned();
            run_blocking(move || {
                troupe_actors::Attachment::skill_with_arguments(&skill, &arguments)
            })
            .await
        }
    };
    Ok(vec![loaded?])
}
