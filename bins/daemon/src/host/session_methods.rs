//! The library's messages, one method for each.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use troupe_actors::ractor::{ActorRef, RpcReplyPort};
use troupe_actors::{Autonomy, Closed, Error, Node, Schema, SessionMsg, Status};

use super::blocking;
use super::connection::Handle;
use super::notes::{Shelf, Work};
use super::patron::Patron;
use crate::lock;
use crate::protocol::slash_command;
use crate::protocol::*;

/// Sends a message at once, and gives its answer later.
pub(super) fn ask<T: Send + 'static, F: FnOnce(RpcReplyPort<T>) -> SessionMsg>(
    actor: &ActorRef<SessionMsg>,
    message: F,
) -> impl Future<Output = Result<T, Error>> + use<T, F> {
    let (reply, answer) = tokio::sync::oneshot::channel();
    let _ = actor.send_message(message(reply.into()));
    async { answer.await.or(Err(Error::Gone)) }
}

pub(super) fn schema(given: serde_json::Value) -> Result<Schema, Fault> {
    Schema::new(given)
        .map_err(|error| Cause::InvalidParams.because(format_args!("schema: {error}")))
}

impl Patron {
    /// Sends a message to any agent of the tree, in its turn.
    async fn ask<T: Send + 'static>(
        self: &Arc<Self>,
        id: &troupe_actors::SessionId,
        message: impl FnOnce(RpcReplyPort<T>) -> SessionMsg,
    ) -> Result<T, Fault> {
        let answer = ask(&self.agent(id).await?.1, message);
        Ok(answer.await?)
    }

    /// In the turn of the session `id`.
    async fn compose(
        &self,
        id: &troupe_actors::SessionId,
        given: Prompt,
    ) -> Result<troupe_actors::Prompt, Fault> {
        use troupe_actors::Attachment as Made;
        let mut prompt = troupe_actors::Prompt::new(given.text);
        (prompt.key, prompt.schema) = (given.key, given.schema.map(schema).transpose()?);
        for attachment in given.attachments {
            prompt.attachments.push(match attachment {
                Attachment::Image(text) => {
                    let bytes = BASE64_STANDARD.decode(text).map_err(|error| {
                        Cause::InvalidParams
                            .because(format_args!("an image is not Base64: {error}"))
                    })?;
                    blocking(|| Made::image_bytes(bytes)).await?
                }
                Attachment::ImageFile(path) => {
                    let path = self.path(Some(&path));
                    blocking(move || Made::image(&path)).await?
                }
                Attachment::Skill(name) => {
                    let resident = self.host.resident(id);
                    let mut skills = resident.iter().flat_map(|it| it.session.skills());
                    let none = || Cause::NotFound.because(format_args!("there is no skill {name}"));
                    let skill = skills.find(|it| it.name == name).ok_or_else(none)?;
                    let arguments =
                        slash_command(&prompt.text).map_or(&*prompt.text, |(_, rest)| rest);
                    Made::skill_with_arguments(skill, arguments)?
                }
            });
        }
        Ok(prompt)
    }
}

impl Handle for SessionPrompt {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Ran, Fault> {
        let key = self.prompt.key.clone();
        let (turn, resident) = patron.session_to_run(&self.session_id, key).await?;
        let prompt = patron.compose(&self.session_id, self.prompt).await?;
        let run = patron.host.track(resident, |session| session.run(prompt));
        drop(turn);
        run.await
    }
}

impl Handle for SessionFinish {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Ran, Fault> {
        let (turn, resident) = patron.session_to_run(&self.session_id, None).await?;
        let run = patron.host.track(resident, |session| session.finish());
        drop(turn);
        run.await
    }
}

impl Handle for SessionCompact {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Ran, Fault> {
        let run = patron.host.track(patron.session(&self.session_id).await?.1, |it| it.compact());
        run.await
    }
}

impl Handle for SessionWait {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Option<Ran>, Fault> {
        let resident = patron.session(&self.session_id).await?.1;
        resident.at_rest().await
    }
}

impl Handle for SessionSteer {
    async fn handle(self, patron: &Arc<Patron>) -> Result<(), Fault> {
        let (turn, actor) = patron.agent(&self.session_id).await?;
        let prompt = patron.compose(&self.session_id, self.prompt).await?;
        let steered = ask(&actor, |reply| SessionMsg::Steer(prompt, reply));
        drop(turn);
        Ok(steered.await??)
    }
}

impl Handle for SessionInterrupt {
    async fn handle(self, patron: &Arc<Patron>) -> Result<(), Fault> {
        let _ = patron.agent(&self.session_id).await?.1.send_message(SessionMsg::Interrupt);
        Ok(())
    }
}

impl Handle for SessionApprove {
    async fn handle(self, patron: &Arc<Patron>) -> Result<(), Fault> {
        let Self { session_id, approval, decision } = self;
        let message = |reply| SessionMsg::Approve { approval, decision, reply };
        Ok(patron.ask(&session_id, message).await??)
    }
}

impl Handle for SessionRespond {
    async fn handle(self, patron: &Arc<Patron>) -> Result<(), Fault> {
        let Self { session_id, question, answer } = self;
        let message = |reply| SessionMsg::Respond { question, answer, reply };
        Ok(patron.ask(&session_id, message).await??)
    }
}

impl Handle for SessionSetAuto {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Autonomy, Fault> {
        let (_turn, resident) = patron.session(&self.session_id).await?;
        let auto = resident.session.set_auto(self.auto).await?;
        lock(&resident.terms).auto = Some(auto);
        lock(&patron.claims).entry(self.session_id).and_modify(|it| it.options.auto = Some(auto));
        patron.host.renew_note(&resident);
        Ok(auto)
    }
}

impl Handle for SessionSetModel {
    async fn handle(self, patron: &Arc<Patron>) -> Result<(), Fault> {
        let (_turn, resident) = patron.session(&self.session_id).await?;
        resident.session.set_model(self.model.clone()).await?;
        lock(&resident.terms).model = Some(self.model.clone());
        lock(&patron.claims)
            .entry(self.session_id)
            .and_modify(|it| it.options.model = Some(self.model));
        Ok(())
    }
}

impl Handle for SessionStopJob {
    async fn handle(self, patron: &Arc<Patron>) -> Result<(), Fault> {
        Ok(patron.ask(&self.session_id, |reply| SessionMsg::StopJob(self.job, reply)).await??)
    }
}

impl Handle for SessionStatus {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Status, Fault> {
        patron.ask(&self.session_id, SessionMsg::Status).await
    }
}

impl Handle for SessionInspect {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Node, Fault> {
        patron.ask(&self.session_id, SessionMsg::Inspect).await
    }
}

impl Handle for SessionRelease {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Option<Closed>, Fault> {
        patron.host.evict(self.session_id, Duration::ZERO).await
    }
}

impl Handle for SessionStop {
    async fn handle(self, patron: &Arc<Patron>) -> Result<Closed, Fault> {
        let (host, id) = (&patron.host, &self.session_id);
        let _turn = host.turns.take(id).await;
        lock(&patron.claims).remove(id);
        if let Some(resident) = host.resident(id) {
            return host.close(&resident).await;
        }
        host.forget(Shelf::Resting, &Work::Session(host.files(id)?.id().clone()));
        Ok(Closed::default())
    }
}
