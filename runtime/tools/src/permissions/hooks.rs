//! Merges a session's hooks: the user's, the project's, and those kept from earlier runs.

use troupe_config::Config;
use troupe_core::policy::{Hook, SettingsFormat};
use troupe_core::{HookSet, Secrets};
use troupe_permissions::ProjectSettings;

use super::{PolicySources, RestrictionError};

/// All the hooks of a session.
#[derive(Default)]
pub(super) struct MergedHooks {
    /// The hooks that run, in order.
    pub(super) active: Vec<HookSet>,
    /// The hooks that a resumed session would not find in any file. Their secrets are masked.
    pub(super) to_journal: Vec<HookSet>,
}

impl MergedHooks {
    /// Hooks from the user's files, or from a project whose trust is stored, are not journalled.
    /// Otherwise an edited hook would run beside its older version.
    pub(super) fn new(config: &Config, sources: &PolicySources, secrets: &Secrets) -> Self {
        let mut merged = Self::default();
        let configured = || config.hooks.all().map(|(_, hook)| hook);
        let not_in_files = configured().filter(|hook| !hook.is_in_users_file()).cloned().collect();
        merged.journal(HookSet { project: None, hooks: not_in_files }, secrets);

        let user_hooks = Vec::from_iter(configured().chain(sources.claude.user_hooks()).cloned());
        let project_set =
            sources.project.as_ref().map(|project| project_hooks(project, &user_hooks));
        merged.active.push(HookSet { project: None, hooks: user_hooks });
        if let Some(set) = project_set {
            if !sources.is_trust_stored {
                merged.journal(set.clone(), secrets);
            }
            merged.active.push(set);
        }
        merged
    }

    /// Adds the `kept` hooks that are not already active.
    pub(super) fn add_kept(
        &mut self,
        kept: &[HookSet],
        secrets: &Secrets,
    ) -> Result<(), RestrictionError> {
        for set in kept {
            let mut missing = set.clone();
            for active in self.active.iter().filter(|active| active.root() == set.root()) {
                for present in active.hooks.iter().map(|hook| masked(hook, secrets)) {
                    missing.hooks.retain(|hook| !present.is_same_as(hook));
                }
            }

            let with_secret =
                missing.hooks.iter().find(|hook| hook.command.contains(Secrets::MASK));
            if let Some(hook) = with_secret {
                return Err(RestrictionError::HookWithSecret(hook.command.clone()));
            }
            self.active.push(missing.clone());
            self.journal(missing, secrets);
        }
        Ok(())
    }

    fn journal(&mut self, mut set: HookSet, secrets: &Secrets) {
        set.hooks = set.hooks.iter().map(|hook| masked(hook, secrets)).collect();
        if !set.hooks.is_empty() {
            self.to_journal.push(set);
        }
    }
}

fn project_hooks(project: &ProjectSettings, user_hooks: &[Hook]) -> HookSet {
    let mut hooks = Vec::<Hook>::new();
    for hook in project.hooks() {
        // Claude Code runs a hook once, however many of its files list the hook.
        let is_duplicate = user_hooks.contains(hook) || hooks.contains(hook);
        if !is_duplicate || hook.written_for == SettingsFormat::Troupe {
            hooks.push(hook.clone());
        }
    }
    HookSet { project: Some(project.pinned_files()), hooks }
}

fn masked(hook: &Hook, secrets: &Secrets) -> Hook {
    let mut hook = hook.clone();
    secrets.mask(&mut hook.command);
    hook
}
