//! One session, as an editor has it open.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_client_protocol_schema::v1 as acp;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use troupe_actors::{Cursor, Outcome, StopReason};

use super::narrator::{Narrator, Voice};
use super::{content, settings};
use crate::client::Session;
use crate::protocol::{Cause, Fault, Ran, slash_command};
use crate::rpc::Caller;

const COMPACT: &str = "compact";

pub(super) struct Thread {
    pub(super) session: Session,
    voice: Voice,
    /// The last record that the editor has been told of.
    told: watch::Receiver<u64>,
    /// How many of its prompts await their ends. It shows those itself.
    prompts: Arc<AtomicUsize>,
    left: CancellationToken,
}

impl Thread {
    /// Returns once any replay has been sent.
    pub(super) async fn begin(
        session: Session,
        editor: Caller,
        replays: bool,
    ) -> Result<Arc<Self>, Fault> {
        let is_running = session.opened.is_running;
        // One that is running may be waiting for leave.
        let cursor = if replays || is_running { Cursor::Start } else { Cursor::Now };
        let mut updates = session.subscribe(cursor, false).await?;
        let (voice, prompts) = (Voice::new(editor, session.clone()), Arc::<AtomicUsize>::default());
        let mut narrator = Narrator::new(voice.clone(), prompts.clone());
        if replays || is_running {
            let mut past = updates.past().await?;
            past.retain(|it| replays || Narrator::is_of_asking(it));
            narrator.replay(past, is_running).await;
        }
        let ((telling, told), left) =
            (watch::channel(updates.began_at()), CancellationToken::new());
        tokio::spawn(left.clone().run_until_cancelled_owned(async move {
            while let Ok(Some(update)) = updates.next().await {
                narrator.tell(&update).await;
                update.seq().map(|seq| telling.send_replace(seq));
            }
        }));
        Ok(Arc::new(Self { session, voice, told, prompts, left }))
    }

    /// An editor takes updates only of a session that it knows.
    pub(super) fn introduce(&self) {
        let skills = self.session.opened.skills.iter();
        let skills = skills.map(|it| acp::AvailableCommand::new(&it.name, &it.description));
        let compact = acp::AvailableCommand::new(COMPACT, "Replace the history by a summary");
        let commands =
            acp::AvailableCommandsUpdate::new([compact].into_iter().chain(skills).collect());
        self.voice.say(acp::SessionUpdate::AvailableCommandsUpdate(commands));
        self.session.opened.warnings.iter().for_each(|it| self.voice.remark("Warning", it));
    }

    /// Stops following. A run in the daemon goes on.
    pub(super) fn leave(&self) {
        self.left.cancel();
    }

    pub(super) fn prompt(
        self: Arc<Self>,
        blocks: Vec<acp::ContentBlock>,
    ) -> Result<impl Future<Output = Result<acp::PromptResponse, Fault>>, Fault> {
        let mut prompt = content::prompt(blocks)?;
        let is_skill = prompt.attach_named_skill(&self.session.opened.skills);
        let run = match slash_command(&prompt.text) {
            Some((COMPACT, _)) if !is_skill => self.session.compact().boxed(),
            _ => self.session.run(prompt).boxed(),
        };
        self.prompts.fetch_add(1, Ordering::SeqCst);
        Ok(async move {
            let ran =
                self.left.run_until_cancelled(async { self.conclude(run.await?).await }).await;
            self.prompts.fetch_sub(1, Ordering::SeqCst);
            ran.unwrap_or(Ok(acp::StopReason::Cancelled)).map(acp::PromptResponse::new)
        })
    }

    /// Every update must come before the answer.
    async fn conclude(&self, Ran { result, seq }: Ran) -> Result<acp::StopReason, Fault> {
        let _ = self.told.clone().wait_for(|told| *told >= seq).await;
        if let Ok(status) = self.session.status().await {
            let cost = status.total.cost_usd.map(|dollars| acp::Cost::new(dollars, "USD"));
            let usage = acp::UsageUpdate::new(status.context.total(), status.window).cost(cost);
            self.voice.say(acp::SessionUpdate::UsageUpdate(usage));
        }
        let (reason, message) = match result.outcome {
            Outcome::Stopped { reason: StopReason::Interrupted, .. } => {
                return Ok(acp::StopReason::Cancelled);
            }
            Outcome::Stopped { reason, message } => (reason, message),
            Outcome::Failed { message } if result.is_refusal => {
                self.voice.remark("Refused", &message);
                return Ok(acp::StopReason::Refusal);
            }
            Outcome::Failed { message } => return Err(Cause::Failed.because(message)),
            _ => return Ok(acp::StopReason::EndTurn),
        };
        self.voice.remark("Stopped", &message);
        Ok(match reason {
            StopReason::MaxTurns => acp::StopReason::MaxTurnRequests,
            StopReason::MaxTokens | StopReason::OutputLimit | StopReason::Context => {
                acp::StopReason::MaxTokens
            }
            _ => acp::StopReason::EndTurn,
        })
    }

    /// Gives all the options as they are afterwards.
    pub(super) fn set(
        self: Arc<Self>,
        option: &str,
        value: &str,
    ) -> Result<BoxFuture<'static, Result<Vec<acp::SessionConfigOption>, Fault>>, Fault> {
        fn unfit(error: impl std::fmt::Display) -> Fault {
            Cause::InvalidParams.because(error)
        }
        let set = match option {
            settings::MODE => {
                self.session.set_auto(value.parse().map_err(unfit)?).map_ok(drop).boxed()
            }
            settings::MODEL => self.session.set_model(value.parse().map_err(unfit)?).boxed(),
            _ => return Err(unfit(format_args!("there is no option {option}"))),
        };
        Ok(Box::pin(async move {
            set.await?;
            // The policy may have capped the level.
            let (modes, options) = settings::of(&self.session).await?;
            let mode = acp::CurrentModeUpdate::new(modes.current_mode_id);
            self.voice.say(acp::SessionUpdate::CurrentModeUpdate(mode));
            Ok(options)
        }))
    }
}
