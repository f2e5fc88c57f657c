//! The rules, hooks and confinement of one project, joined from every source.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_core::config::{Config, ConfinementMode, Hook, Hooks};
use troupe_core::{Autonomy, HookPoint};
use troupe_permissions::{Policy, Project, Rules, Surroundings};

use crate::Machine;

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
    /// The user's own.
    pub(crate) hooks: Hooks,
    /// The project's settings, if they are trusted.
    pub project: Option<Project>,
    /// The folder, which for a session in a worktree is the one that the worktree was made of.
    pub folder: PathBuf,
    /// How far the folder lies below those.
    pub(crate) depth: usize,
}

impl Guard {
    /// Joins the organisation's, the user's and the project's settings for `folder`.
    pub fn new(
        machine: &Machine,
        config: &Config,
        policy: &Policy,
        project: Option<Project>,
        folder: &Path,
    ) -> Self {
        let (home, mut wanted) = (machine.var("HOME"), config.confinement.clone());
        let mut rules = policy.rules(home);
        rules.add(&config.permissions, home);
        if let Some(own) = project.as_ref().map(|it| &it.layer.config) {
            rules.add(&own.permissions, home);
            wanted.add_project(&own.confinement);
        }
        let confinement = policy.confinement(wanted);
        let below = project.as_ref().and_then(|it| folder.strip_prefix(&it.root).ok());
        Self {
            ceiling: policy.ceiling(),
            strangers_cap: None,
            rules,
            surroundings: Surroundings::new(&machine.env, &machine.home, &confinement).into(),
            mode: confinement.mode.unwrap_or_default(),
            passed_variables: confinement.env.clone(),
            hooks: config.hooks.clone(),
            depth: below.map_or(0, |path| path.iter().count()),
            project,
            folder: folder.into(),
        }
    }

    fn hooks(&self) -> impl Iterator<Item = (HookPoint, &Hook)> {
        self.hooks.all().chain(self.project.iter().flat_map(|it| it.layer.config.hooks.all()))
    }

    /// What holds its agents back beside their level: rules that deny or ask, and hooks before calls.
    pub fn restrictions(&self) -> Vec<String> {
        let guards = self.hooks().filter(|(point, _)| *point == HookPoint::PreToolUse);
        self.rules
            .restrictions()
            .chain(guards.map(|(_, hook)| format!("hook {}", hook.command)))
            .collect()
    }

    /// Whether commands are to be confined.
    pub fn confinement_mode(&self) -> ConfinementMode {
        self.mode
    }

    /// The rules and hooks that do nothing for an agent with these `tools`.
    pub fn idle_settings(&self, tools: &[&str]) -> Vec<String> {
        let strays = self.rules.strays(tools).map(|rule| {
            format!(
                "the rule {rule} has no effect, since it names none of the tools that are judged"
            )
        });
        let hooks = self.hooks().filter(|(point, hook)| {
            matches!(point, HookPoint::PreToolUse | HookPoint::PostToolUse)
                && !hook.mentions_servers()
                && !tools.iter().any(|tool| hook.matches(tool))
        });
        let idle = hooks.map(|(_, hook)| {
            format!("the hook `{}` never runs, since its matcher fits no tool", hook.command)
        });
        strays.chain(idle).collect()
    }

    /// What the user should know before an agent with these `tools` works in `folder` at `auto`.
    pub fn warnings(&self, folder: &Path, auto: Autonomy, tools: &[&str]) -> Vec<String> {
        let home = &self.surroundings.troupe_home;
        let untrusted = Project::root_of(folder, home)
            .filter(|root| self.project.as_ref().is_none_or(|it| it.root != *root))
            .map(|root| {
                format!(
                    "the settings in {} are not used; look them over, then run `troupe trust`",
                    root.join(if Project::has_config(root) { ".troupe" } else { ".mcp.json" })
                        .display()
                )
            });
        let exposure = self.confinement_warning(folder, auto);
        self.idle_settings(tools).into_iter().chain(untrusted).chain(exposure).collect()
    }
}
