//! Having a call judged, journalling the decision, and asking the user where that is the outcome.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use troupe_core::{Autonomy, Event, Leave, Permission};
use troupe_permissions::{Demand, Verdict};

use crate::changes::may_discard_work;
use crate::editing::Transaction;
use crate::journal_sync::{not_run, sync_journal};
use crate::{Context, Done, Plea, Signal, ToolError};

/// A command that is longer, has a pattern to expand or may have git asked about it, is judged off the async threads.
const QUICK_BYTES: usize = 1000;

/// What a tool does to the world, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Access {
    /// It changes nothing.
    Reads,
    /// It changes only the session.
    KeepsNotes,
    /// It changes files. A session runs such calls one at a time, in order.
    WritesFiles,
    /// It starts sub-agents, which have no more rights than its caller.
    #[doc(hidden)]
    Delegates,
    /// It may do anything.
    RunsCommands,
}

impl Access {
    pub(crate) fn demand(self) -> Demand {
        Demand::Level(match self {
            Self::Reads | Self::KeepsNotes | Self::Delegates => Autonomy::ReadOnly,
            Self::WritesFiles => Autonomy::Low,
            Self::RunsCommands => Autonomy::Medium,
        })
    }
}

impl Context {
    /// Ends once the call may do all of `demands`, and gives the level to do them at.
    pub(crate) async fn permit(&self, demands: Vec<Demand>) -> Result<Autonomy, ToolError> {
        Ok(self.permit_with_verdict(demands).await?.level)
    }

    /// The same, giving all of the verdict.
    pub(crate) async fn permit_with_verdict(
        &self,
        demands: Vec<Demand>,
    ) -> Result<Verdict, ToolError> {
        self.permit_showing(demands, async { Ok(None) }).await
    }

    /// The same. `diff` is awaited only if the user is to be asked.
    async fn permit_showing(
        &self,
        demands: Vec<Demand>,
        diff: impl Future<Output = Result<Option<String>, ToolError>>,
    ) -> Result<Verdict, ToolError> {
        // A file change waits for a later record of its own, and a read changes nothing.
        let acts_at_once = demands.iter().any(|it| {
            !matches!(it, Demand::Read(_) | Demand::Write(_) | Demand::Level(Autonomy::ReadOnly))
        });
        let is_slow = |it: &Demand| matches!(it, Demand::Command { text, .. } if text.len() > QUICK_BYTES || text.contains(['*', '?', '[']) || text.contains("git "));
        let verdict = match demands.iter().any(is_slow) {
            true => {
                let demands = demands.clone();
                self.clone().blocking(move |context| Ok(context.verdict(&demands))).await?
            }
            false => self.verdict(&demands),
        };
        // A call that a resume may simply run again needs no record that outlives a power cut.
        let needs_sync = acts_at_once
            && verdict.needs > Autonomy::ReadOnly
            && !self.toolbox.is_resumable(&self.tool);
        let always = self.asker.as_ref().and_then(|_| self.scope(&demands, &verdict));
        let Verdict { leave, rule, subject, reason, needs, level, .. } = verdict.clone();
        let asker = self.asker.as_ref().filter(|_| leave == Leave::Ask);
        let decision = if leave == Leave::Ask && asker.is_none() { Leave::Deny } else { leave };
        let recorded = self.record(Event::Permission(
            Permission::new(self.call, decision, rule, subject, needs).into(),
        ));
        match asker {
            None if decision == Leave::Deny => {
                let needs = Some(needs)
                    .filter(|&it| leave == Leave::Ask && it > self.workspace.rights.auto());
                return Err(ToolError::Refused { reason, needs });
            }
            None => {}
            Some(ask) => {
                let plea = Plea { needs: level, reason, diff: diff.await?, always };
                (self.signal)(Signal::Pause);
                let answer = self.cancel.run_until_cancelled(ask(plea)).await.flatten();
                if !answer.ok_or(ToolError::Cancelled)? {
                    let reason = "the user was asked, and did not allow it".into();
                    return Err(ToolError::Refused { reason, needs: None });
                }
            }
        }
        if acts_at_once {
            recorded.await.or(Err(ToolError::Cancelled))?;
        }
        if needs_sync {
            let discards = |demand: &Demand| matches!(demand, Demand::Command { text, .. } if may_discard_work(text));
            Box::pin(self.before_change(demands.iter().any(discards))).await?;
            sync_journal(&self.workspace.files).await.map_err(not_run)?;
            self.check_cancelled()?;
        }
        Ok(verdict)
    }

    /// The same for looking at the file or folder that the model calls `name`.
    pub(crate) async fn permit_reading(&self, name: Option<&str>) -> Result<(), ToolError> {
        self.permit(vec![Demand::Read(self.workspace.absolute(name.unwrap_or(".")))])
            .await
            .map(drop)
    }

    /// Changes the files that the model calls `names`, and that are really at `paths`, if it may.
    /// `stage` gives the report. It is run once more beforehand if the user is to see its diff.
    pub(crate) async fn change_files(
        self,
        names: &[String],
        paths: Vec<PathBuf>,
        stage: impl Fn(&mut Transaction<'_>) -> Result<String, ToolError> + Send + Sync + 'static,
    ) -> Result<Done<String>, ToolError> {
        let mut all = Vec::from_iter(names.iter().map(|name| self.workspace.absolute(name)));
        all.extend(paths.iter().cloned());
        all.dedup();
        let work = Arc::new((paths, stage));
        let (trial, places) = (work.clone(), all.clone());
        let diff = self.clone().blocking(move |context| {
            let mut transaction = Transaction::begin(context, trial.0.iter().cloned());
            match trial.1(&mut transaction) {
                Ok(_) => Ok(Some(transaction.diff())),
                Err(error) => {
                    // A mismatch quotes the file, which may itself take leave to read.
                    let reads = Vec::from_iter(places.into_iter().map(Demand::Read));
                    if context.verdict(&reads).leave == Leave::Allow {
                        Err(error)
                    } else {
                        Ok(None)
                    }
                }
            }
        });
        self.permit_showing(all.into_iter().map(Demand::Write).collect(), diff).await?;
        let workspace = self.workspace.clone();
        let _no_snapshot = workspace.changes.hold_off_snapshots().await;
        self.blocking(move |context| {
            let mut transaction = Transaction::begin(context, work.0.iter().cloned());
            let report = work.1(&mut transaction)?;
            transaction.commit(report)
        })
        .await
    }

    /// What it would be to allow `demands` always. Later calls are matched by these very words, so
    /// they leave out nothing that the verdict turns on. A hook's wish to ask cannot be waived.
    fn scope(&self, demands: &[Demand], verdict: &Verdict) -> Option<String> {
        if verdict.leave != Leave::Ask || self.question.is_some() {
            return None;
        }
        let is_edit = demands.iter().all(|it| matches!(it, Demand::Write(_)));
        if is_edit && verdict.needs == Autonomy::Low && verdict.rule.starts_with("auto ") {
            return Some("edit files in the project".into());
        }
        let name = |path| json!(self.workspace.relative(path));
        let parts = demands.iter().map(|demand| match demand {
            Demand::Level(_) => format!("call {}", self.tool),
            Demand::Read(path) => format!("read {}", name(path)),
            Demand::Write(path) => format!("change {}", name(path)),
            Demand::Command { text, folder } if *folder == self.workspace.root => {
                format!("run {}", json!(text))
            }
            Demand::Command { text, folder } => format!("run {} in {}", json!(text), name(folder)),
            Demand::Connect { destination, .. } => format!("connect to {destination}"),
            Demand::Fetch { host, port, .. }
            | Demand::FetchUnlisted { host, port }
            | Demand::FetchUnseen { host, port } => {
                format!("fetch from {host}:{port}")
            }
        });
        let mut parts = Vec::from_iter(parts);
        parts.dedup();
        Some(parts.join(", "))
    }

    pub(crate) fn verdict(&self, demands: &[Demand]) -> Verdict {
        let rights = &self.workspace.rights;
        let mut verdict = rights.judge().decide(&self.tool, demands);
        if demands.iter().any(|demand| matches!(demand, Demand::Command { .. })) {
            verdict = rights.fail_closed(verdict);
        }
        match (verdict.leave, &self.question) {
            (Leave::Allow, Some(hook)) => {
                let reason = format!("a hook wants the user to be asked ({})", hook.message);
                Verdict {
                    leave: Leave::Ask,
                    rule: format!("hook {}", hook.command),
                    reason,
                    ..verdict
                }
            }
            _ => verdict,
        }
    }
}
