//! One session, as an editor has it open.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_client_protocol_schema::v1 as acp;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use troupe_actors::{Cursor, Outcome, StopReason};

use super::sender::AcpSender;
use super::translator::AcpTranslator;
use super::{content, settings};
use crate::client::Session;
use crate::protocol::{Fault, FaultKind, RunOutcome, parse_slash_command};
use crate::rpc::RpcSender;
use crate::sync::catch_panic;

const COMPACT: &str = "compact";

pub(super) struct EditorSession {
    sender: AcpSender,
    /// The `seq` of the last record that has been translated for the editor.
    translated_seq: watch::Receiver<u64>,
    /// How many of the editor's own prompts are under way.
    own_prompts: Arc<AtomicUsize>,
    detached: CancellationToken,
}

impl EditorSession {
    /// Starts to forward the session's updates. With `replays_history`, the history has been sent
    /// by the time this returns.
    pub(super) async fn attach(
        session: Session,
        editor: RpcSender,
        replays_history: bool,
    ) -> Result<Arc<Self>, Fault> {
        let is_running = session.opened.is_running;
        // A running session is read from its start, because an earlier approval may still wait.
        let cursor = if replays_history || is_running { Cursor::Start } else { Cursor::Now };
        let mut updates = session.subscribe(cursor, false).await?;

        let sender = AcpSender { editor, session };
        let own_prompts = Arc::new(AtomicUsize::new(0));
        let mut translator = AcpTranslator::new(sender.clone(), own_prompts.clone());
        if replays_history {
            translator.replay(updates.read_history().await?, is_running).await;
        } else if is_running {
            translator.skip_history(&updates.read_history().await?);
        }

        let (seq_sender, translated_seq) = watch::channel(updates.began_at());
        let detached = CancellationToken::new();
        let translating = detached.clone().run_until_cancelled_owned(async move {
            while let Ok(Some(update)) = updates.try_next().await {
                translator.translate(&update).await;
                if let Some(seq) = update.seq() {
                    seq_sender.send_replace(seq);
                }
            }
        });
        tokio::spawn(catch_panic("updates for an editor", translating));
        Ok(Arc::new(Self { sender, translated_seq, own_prompts, detached }))
    }

    pub(super) fn session(&self) -> &Session {
        &self.sender.session
    }

    /// Sends the slash commands and the warnings. Call this only after responding to the request
    /// that opened the session, because an editor ignores updates of a session it does not know.
    pub(super) fn send_commands_and_warnings(&self) {
        let opened = &self.session().opened;
        let mut commands =
            vec![acp::AvailableCommand::new(COMPACT, "Replace the history by a summary")];
        for skill in &opened.skills {
            commands.push(acp::AvailableCommand::new(&skill.name, &skill.description));
        }
        let update = |commands| {
            acp::SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(commands))
        };
        self.sender.send(update(commands.clone()));

        // The prompts of MCP servers follow, once the servers have started.
        let sender = self.sender.clone();
        let adding = self.detached.clone().run_until_cancelled_owned(async move {
            let prompts = sender.session.mcp_prompts().await.unwrap_or_default();
            if !prompts.is_empty() {
                for prompt in prompts {
                    commands.push(acp::AvailableCommand::new(prompt.name, prompt.description));
                }
                sender.send(update(commands));
            }
        });
        tokio::spawn(catch_panic("MCP prompts for an editor", adding));

        for warning in &opened.warnings {
            self.sender.send_notice("Warning", warning);
        }
    }

    /// Stops forwarding updates. A run in the daemon goes on.
    pub(super) fn detach(&self) {
        self.detached.cancel();
    }

    /// Sends the prompt at once, and returns a future for the end of its run.
    pub(super) fn prompt(
        self: Arc<Self>,
        blocks: Vec<acp::ContentBlock>,
    ) -> Result<impl Future<Output = Result<acp::PromptResponse, Fault>>, Fault> {
        let mut prompt = content::parse_prompt(blocks)?;
        let is_skill = prompt.attach_named_skill(&self.session().opened.skills);
        let run = match parse_slash_command(&prompt.text) {
            Some((COMPACT, _)) if !is_skill => self.session().compact().boxed(),
            _ => self.session().run(prompt).boxed(),
        };

        self.own_prompts.fetch_add(1, Ordering::SeqCst);
        Ok(async move {
            let finished = async { self.finish_turn(run.await?).await };
            let stop_reason = self.detached.run_until_cancelled(finished).await;
            self.own_prompts.fetch_sub(1, Ordering::SeqCst);
            stop_reason.unwrap_or(Ok(acp::StopReason::Cancelled)).map(acp::PromptResponse::new)
        })
    }

    async fn finish_turn(
        &self,
        RunOutcome { result, seq }: RunOutcome,
    ) -> Result<acp::StopReason, Fault> {
        // ACP requires all of a turn's updates to come before the response to its prompt.
        let _ = self.translated_seq.clone().wait_for(|translated| *translated >= seq).await;
        self.send_usage().await;

        match result.outcome {
            Outcome::Stopped { reason: StopReason::Interrupted, .. } => {
                Ok(acp::StopReason::Cancelled)
            }
            Outcome::Stopped { reason, message } => {
                self.sender.send_notice("Stopped", &message);
                Ok(acp_stop_reason(reason))
            }
            Outcome::Failed { message } if result.is_refusal => {
                self.sender.send_notice("Refused", &message);
                Ok(acp::StopReason::Refusal)
            }
            Outcome::Failed { message } => Err(FaultKind::Failed.with_message(message)),
            _ => Ok(acp::StopReason::EndTurn),
        }
    }

    async fn send_usage(&self) {
        let Ok(status) = self.session().status().await else { return };
        let cost = status.total.cost_usd.map(|dollars| acp::Cost::new(dollars, "USD"));
        let usage = acp::UsageUpdate::new(status.context.total(), status.window).cost(cost);
        self.sender.send(acp::SessionUpdate::UsageUpdate(usage));
    }

    /// Sets an option at once, and returns a future for all the options as they are afterwards.
    pub(super) fn set_option(
        self: Arc<Self>,
        option: &str,
        value: &str,
    ) -> Result<BoxFuture<'static, Result<Vec<acp::SessionConfigOption>, Fault>>, Fault> {
        let applied = match option {
            settings::MODE => {
                let level = value.parse().map_err(invalid_params)?;
                self.session().set_auto(level).map_ok(drop).boxed()
            }
            settings::MODEL => {
                let model = value.parse().map_err(invalid_params)?;
                self.session().set_model(model).boxed()
            }
            _ => return Err(invalid_params(format_args!("there is no option {option}"))),
        };

        Ok(Box::pin(async move {
            applied.await?;
            // The policy may have capped the level, so the editor is told the level in force.
            let (modes, options) = settings::read(self.session()).await?;
            let mode = acp::CurrentModeUpdate::new(modes.current_mode_id);
            self.sender.send(acp::SessionUpdate::CurrentModeUpdate(mode));
            Ok(options)
        }))
    }
}

fn acp_stop_reason(reason: StopReason) -> acp::StopReason {
    match reason {
        StopReason::MaxTurns => acp::StopReason::MaxTurnRequests,
        StopReason::MaxTokens | StopReason::OutputLimit | StopReason::Context => {
            acp::StopReason::MaxTokens
        }
        _ => acp::StopReason::EndTurn,
    }
}

fn invalid_params(error: impl std::fmt::Display) -> Fault {
    FaultKind::InvalidParams.with_message(error)
}
