//! The rules, hooks and confinement of one project, joined from every source.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_core::config::{BadRule, Config, ConfinementMode, Hook, Permissions};
use troupe_core::{Autonomy, HookPoint, HookSet, Restrictions};
use troupe_permissions::{ClaudeFiles, Policy, Project, Rules, Surroundings, TrustError};

use crate::Machine;
use crate::guard_hooks::JoinedHooks;

/// What holds for every session in one project folder.
pub struct Guard {
    pub(crate) ceiling: Autonomy,
    /// Set where the commands that check and prepare work are not the user's own.
    pub strangers_cap: Option<Autonomy>,
    pub(crate) rules: Rules,
    pub(crate) surroundings: Arc<Surroundings>,
    pub(crate) mode: ConfinementMode,
    /// The secret variables that commands get after all.
    pub(crate) passed_variables: Vec<String>,
    /// In the order in which they run.
    pub(crate) hooks: Vec<HookSet>,
    /// What Troupe's own config lists as hooks and cannot run, each in a sentence.
    pub(crate) unsupported_hooks: Vec<String>,
    /// The project's settings, if they are trusted.
    pub project: Option<Project>,
    is_trust_stored: bool,
    pub(crate) claude: Arc<ClaudeFiles>,
    /// What its sessions keep when they are opened again.
    pub restrictions: Arc<Restrictions>,
    /// The folder, which for a session in a worktree is the one that the worktree was made of.
    pub folder: PathBuf,
    /// How far the folder lies below those.
    pub(crate) depth: usize,
}

/// The files that bear on one project folder, as they were read once.
pub struct GuardSources {
    folder: PathBuf,
    pub(crate) project: Option<Project>,
    /// Whether a later run will find the project trusted without being told to.
    pub(crate) is_trust_stored: bool,
    pub(crate) claude: Arc<ClaudeFiles>,
}

/// Why a session cannot be held to what it was given before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RestrictionError {
    /// The secret was masked, so the hook cannot be run from the journal.
    #[error(
        "the hook `{0}` was given before, and was not stored whole since it holds a secret; give it \
         again, or go on without it with --lift-restrictions"
    )]
    HookWithSecret(String),
    /// A later release may have written it.
    #[error(
        "a rule that was given before cannot be read ({0}); --lift-restrictions goes on without it"
    )]
    Rule(#[from] BadRule),
}

impl GuardSources {
    /// Reads Claude Code's settings for the real `folder`, whose trusted settings are `project`.
    pub fn read(
        machine: &Machine,
        folder: &Path,
        project: Option<Project>,
        is_trust_stored: bool,
    ) -> Result<Self, TrustError> {
        let (home, config_folder) = (machine.var("HOME"), machine.var("CLAUDE_CONFIG_DIR"));
        let claude = ClaudeFiles::read(folder, project.as_ref(), home, config_folder)?.into();
        Ok(Self { folder: folder.into(), project, is_trust_stored, claude })
    }

    /// The rules of each file, less the allow rules of those that are not trusted.
    fn permissions(&self) -> Vec<Permissions> {
        let own = self.project.iter().map(|project| &project.layer.config.permissions);
        let in_full = own.chain(self.claude.in_full().map(|file| &file.permissions));
        let mut all = Vec::from_iter(in_full.cloned());
        for file in &self.claude.untrusted {
            let mut permissions = file.permissions.clone();
            permissions.allow.clear();
            all.push(permissions);
        }
        all
    }

    /// The folder, and each above it that a rule may mean by the project's root.
    fn roots(&self, home: Option<&Path>) -> Vec<PathBuf> {
        let is_root = |root: &&Path| {
            let has = |name: &str| root.join(name).exists();
            *root == self.folder
                || self.project.as_ref().is_some_and(|project| project.root == *root)
                || Some(*root) != home
                    && (has(".git") || has(".claude") || Project::has_config(root))
        };
        self.folder.ancestors().filter(is_root).map(Into::into).collect()
    }
}

impl Guard {
    /// Joins the organisation's, the user's and the project's settings with what a session has `kept`.
    pub fn new(
        machine: &Machine,
        config: &Config,
        policy: &Policy,
        sources: GuardSources,
        kept: &Restrictions,
    ) -> Result<Self, RestrictionError> {
        let (home, mut wanted) = (machine.var("HOME"), config.confinement.clone());
        let mut rules = policy.rules(home);
        let mut restrictions = Restrictions::default();
        for permissions in [&config.permissions].into_iter().chain(&sources.permissions()) {
            rules.add(permissions, home);
            restrictions.add_rules(permissions, &machine.secrets);
        }
        let missing = kept.rules_beyond(&restrictions)?;
        rules.add(&missing, home);
        restrictions.add_rules(&missing, &machine.secrets);
        rules.bind_from(&sources.folder, &sources.roots(home));

        let mut hooks = JoinedHooks::new(config, &sources, &machine.secrets);
        hooks.add_kept(&kept.hooks, &machine.secrets)?;
        restrictions.hooks = hooks.to_keep;

        let GuardSources { folder, project, is_trust_stored, claude } = sources;
        let mut unsupported_hooks = config.hooks.unsupported().to_vec();
        if let Some(own) = project.as_ref().map(|project| &project.layer.config) {
            unsupported_hooks.extend_from_slice(own.hooks.unsupported());
            wanted.add_project(&own.confinement);
        }
        kept.tighten(&mut wanted);
        restrictions.set_confinement(&wanted, |name| machine.var(name)?.to_str());

        let confinement = policy.confinement(wanted);
        let below = project.as_ref().and_then(|project| folder.strip_prefix(&project.root).ok());
        Ok(Self {
            ceiling: policy.ceiling(),
            strangers_cap: None,
            rules,
            surroundings: Surroundings::new(&machine.env, &machine.home, &confinement).into(),
            mode: confinement.mode.unwrap_or_default(),
            passed_variables: confinement.env.clone(),
            hooks: hooks.running,
            unsupported_hooks,
            depth: below.map_or(0, |path| path.iter().count()),
            project,
            is_trust_stored,
            claude,
            restrictions: restrictions.into(),
            folder,
        })
    }

    /// What it was made from, without reading any file again.
    pub fn sources(&self) -> GuardSources {
        GuardSources {
            folder: self.folder.clone(),
            project: self.project.clone(),
            is_trust_stored: self.is_trust_stored,
            claude: self.claude.clone(),
        }
    }

    /// Whether Claude Code's settings are no longer as it has them.
    pub fn is_outdated(&self) -> bool {
        self.claude.have_changed()
    }

    pub(crate) fn all_hooks(&self) -> impl Iterator<Item = &Hook> {
        self.hooks.iter().flat_map(|set| &set.hooks)
    }

    /// What holds its agents back beside their level: rules that deny or ask, and hooks before calls.
    pub fn restriction_names(&self) -> Vec<String> {
        let guards = self.all_hooks().filter(|hook| hook.point == HookPoint::PreToolUse);
        self.rules
            .restrictions()
            .chain(guards.map(|hook| format!("hook {}", hook.command)))
            .collect()
    }

    /// Whether commands are to be confined.
    pub fn confinement_mode(&self) -> ConfinementMode {
        self.mode
    }
}
