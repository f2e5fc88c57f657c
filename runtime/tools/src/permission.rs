//! Having a call judged, journalling the decision, and asking the user where that is the outcome.

use std::path::Path;

use troupe_core::{Autonomy, Event, Leave, Permission};
use troupe_permissions::{Demand, Verdict};

use crate::{Context, Signal, ToolError};

/// A command that is longer, or has a pattern to expand, is judged off the async threads.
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
        // A file change waits for a later record of its own, and a read changes nothing.
        let acts_at_once = demands.iter().any(|it| {
            !matches!(it, Demand::Read(_) | Demand::Write(_) | Demand::Level(Autonomy::ReadOnly))
        });
        let is_slow = |it: &Demand| matches!(it, Demand::Command { text, .. } if text.len() > QUICK_BYTES || text.contains(['*', '?', '[']));
        let verdict = match demands.iter().any(is_slow) {
            true => self.clone().blocking(move |context| Ok(context.verdict(&demands))).await?,
            false => self.verdict(&demands),
        };
        let Verdict { leave, rule, subject, reason, needs, level } = verdict;
        let asker = self.asker.as_ref().filter(|_| leave == Leave::Ask);
        let decision = if leave == Leave::Ask && asker.is_none() { Leave::Deny } else { leave };
        let recorded = self.record(Event::Permission(
            Permission::new(self.call, decision, rule, subject, needs).into(),
        ));
        match asker {
            None if decision == Leave::Deny => {
                let needs = Some(needs)
                    .filter(|&it| leave == Leave::Ask && it > self.workspace.rights.auto);
                return Err(ToolError::Refused { reason, needs });
            }
            None if acts_at_once => recorded.await.or(Err(ToolError::Cancelled))?,
            None => {}
            Some(ask) => {
                (self.signal)(Signal::Pause);
                if !self
                    .cancel
                    .run_until_cancelled(ask(level, reason))
                    .await
                    .ok_or(ToolError::Cancelled)?
                {
                    let reason = "the user was asked, and did not allow it".into();
                    return Err(ToolError::Refused { reason, needs: None });
                }
            }
        }
        Ok(level)
    }

    /// The same for looking at the file or folder that the model calls `name`.
    pub(crate) async fn permit_reading(&self, name: Option<&str>) -> Result<(), ToolError> {
        self.permit(vec![Demand::Read(self.workspace.absolute(name.unwrap_or(".")))])
            .await
            .map(drop)
    }

    /// The same for changing the files that the model calls `names`, and that are really at `paths`.
    pub(crate) async fn permit_writing(
        &self,
        names: &[&str],
        paths: &[impl AsRef<Path>],
    ) -> Result<(), ToolError> {
        let mut all = Vec::from_iter(names.iter().map(|name| self.workspace.absolute(name)));
        all.extend(paths.iter().map(|it| it.as_ref().to_owned()));
        all.dedup();
        self.permit(all.into_iter().map(Demand::Write).collect()).await.map(drop)
    }

    /// Whether [`permit`](Self::permit) would refuse `demand` without asking anyone.
    pub(crate) fn forbids(&self, demand: Demand) -> bool {
        let leave = self.verdict(&[demand]).leave;
        leave == Leave::Deny || leave == Leave::Ask && self.asker.is_none()
    }

    fn verdict(&self, demands: &[Demand]) -> Verdict {
        let rights = &self.workspace.rights;
        let verdict = rights.judge().decide(&self.tool, demands);
        let is_command = demands.iter().any(|it| matches!(it, Demand::Command { .. }));
        let lack = rights.lacks_confinement(verdict.level).filter(|_| is_command);
        match (verdict.leave, lack, &self.question) {
            (Leave::Deny, ..) => verdict,
            (_, Some(reason), _) => Verdict {
                leave: Leave::Deny,
                rule: "confinement required".into(),
                reason,
                ..verdict
            },
            (Leave::Allow, _, Some(hook)) => {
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
