//! Joining a session's hooks: the user's, its project's, and those that it keeps from before.

use troupe_core::config::{Config, Hook, Vocabulary};
use troupe_core::{HookSet, Secrets};

use crate::guard::{GuardSources, RestrictionError};

/// The hooks that run, and those of them that a resume would not find by itself.
#[derive(Default)]
pub(crate) struct JoinedHooks {
    pub(crate) running: Vec<HookSet>,
    /// Their commands are masked, since they are journalled.
    pub(crate) to_keep: Vec<HookSet>,
}

impl JoinedHooks {
    /// Hooks in the user's files and in a project that was granted trust follow those files, or an
    /// edited hook would run beside its older self.
    pub(crate) fn new(config: &Config, sources: &GuardSources, secrets: &Secrets) -> Self {
        let configured = || config.hooks.all().map(|(_, hook)| hook);
        let users = Vec::from_iter(configured().chain(sources.claude.users_hooks()).cloned());
        let given = configured().filter(|hook| !hook.is_in_users_file()).cloned().collect();
        let mut joined = Self::default();
        joined.keep(HookSet { project: None, hooks: given }, secrets);

        let mut projects = None;
        if let Some(project) = &sources.project {
            let mut hooks = Vec::<Hook>::new();
            for hook in project.hooks() {
                // Claude Code runs a hook once, however many of its files list it.
                let is_repeat = users.iter().chain(&hooks).any(|earlier| earlier == hook);
                if !is_repeat || hook.written_for == Vocabulary::Troupe {
                    hooks.push(hook.clone());
                }
            }
            let set = HookSet { project: Some(project.pinned_files()), hooks };
            if !sources.is_trust_stored {
                joined.keep(set.clone(), secrets);
            }
            projects = Some(set);
        }
        joined.running =
            [HookSet { project: None, hooks: users }].into_iter().chain(projects).collect();
        joined
    }

    /// Adds those of the `kept` hooks that are not among these.
    pub(crate) fn add_kept(
        &mut self,
        kept: &[HookSet],
        secrets: &Secrets,
    ) -> Result<(), RestrictionError> {
        for set in kept {
            let alike = self.running.iter().filter(|running| running.root() == set.root());
            let present =
                Vec::from_iter(alike.flat_map(|set| &set.hooks).map(|hook| masked(hook, secrets)));
            let mut missing = set.clone();
            missing.hooks.retain(|hook| !present.iter().any(|present| present.is_same_as(hook)));
            if let Some(hook) =
                missing.hooks.iter().find(|hook| hook.command.contains(Secrets::MASK))
            {
                return Err(RestrictionError::HookWithSecret(hook.command.clone()));
            }
            self.running.push(missing.clone());
            self.keep(missing, secrets);
        }
        Ok(())
    }

    fn keep(&mut self, mut set: HookSet, secrets: &Secrets) {
        set.hooks = set.hooks.iter().map(|hook| masked(hook, secrets)).collect();
        if !set.hooks.is_empty() {
            self.to_keep.push(set);
        }
    }
}

fn masked(hook: &Hook, secrets: &Secrets) -> Hook {
    let mut hook = hook.clone();
    secrets.mask(&mut hook.command);
    hook
}
