//! The rules, hooks and confinement settings of one project, merged from every source.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use troupe_config::Config;
use troupe_core::policy::{ConfinementMode, Hook, InvalidRule, SettingsFormat};
use troupe_core::{Autonomy, HookPoint, HookSet, Restrictions};
use troupe_permissions::{ClaudeFiles, Policy, ProjectSettings, Rules, UserEnvironment};
use troupe_process::Sandbox;

use super::hooks::MergedHooks;
use super::{PolicySources, warnings};
use crate::host_env::HostEnv;

/// The policy that applies to every session in one project folder.
pub struct ProjectPolicy {
    /// The highest autonomy level that the organisation's policy allows.
    pub(crate) ceiling: Autonomy,
    /// The autonomy limit for a task's `setup` and `verify` commands, if those are untrusted.
    pub untrusted_command_cap: Option<Autonomy>,
    pub(crate) rules: Rules,
    pub(crate) user_environment: Arc<UserEnvironment>,
    pub(crate) mode: ConfinementMode,
    /// The secret variables that `confinement.env` passes to commands.
    pub(crate) passed_variables: Vec<String>,
    /// The hooks, in the order in which they run.
    pub(crate) hooks: Vec<HookSet>,
    /// A warning for each hook in Troupe's own config that Troupe cannot run.
    unsupported_hooks: Vec<String>,
    /// The project's settings, if they are trusted.
    pub project: Option<ProjectSettings>,
    is_trust_stored: bool,
    claude: Arc<ClaudeFiles>,
    /// The restrictions that a session journals, and keeps when it is reopened.
    pub restrictions: Arc<Restrictions>,
    /// The project folder. For a session in a worktree, this is the folder in the main checkout.
    pub folder: PathBuf,
    /// How many levels `folder` lies below the folder with the project's settings.
    pub(super) depth: usize,
}

/// Why the restrictions from a session's earlier runs cannot be applied again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RestrictionError {
    /// The hook's command was journalled with a secret masked, so it cannot be run from the
    /// journal.
    #[error(
        "the hook `{0}` was given before, and was not stored whole since it holds a secret; give it \
         again, or go on without it with --lift-restrictions"
    )]
    HookWithSecret(String),
    /// A journalled rule cannot be parsed. A later release may have written the rule.
    #[error(
        "a rule that was given before cannot be read ({0}); --lift-restrictions goes on without it"
    )]
    Rule(#[from] InvalidRule),
}

impl ProjectPolicy {
    /// Merges the settings of the organisation, the user and the project with the restrictions that
    /// a session has `kept` from its earlier runs.
    pub fn new(
        host_env: &HostEnv,
        config: &Config,
        policy: &Policy,
        sources: PolicySources,
        kept: &Restrictions,
    ) -> Result<Self, RestrictionError> {
        let home = host_env.var("HOME");
        let mut rules = policy.rules(home);
        let mut restrictions = Restrictions::default();
        for permissions in [&config.permissions].into_iter().chain(&sources.permissions()) {
            rules.add(permissions, home);
            restrictions.add_rules(permissions, &host_env.secrets);
        }
        let missing = kept.rules_missing_from(&restrictions)?;
        rules.add(&missing, home);
        restrictions.add_rules(&missing, &host_env.secrets);
        rules.add_project_roots(&sources.folder, &sources.possible_roots(home));

        let mut hooks = MergedHooks::new(config, &sources, &host_env.secrets);
        hooks.add_kept(&kept.hooks, &host_env.secrets)?;
        restrictions.hooks = hooks.to_journal;

        let PolicySources { folder, project, is_trust_stored, claude } = sources;
        let mut confinement = config.confinement.clone();
        let mut unsupported_hooks = config.hooks.unsupported().to_vec();
        let mut depth = 0;
        if let Some(project) = &project {
            let project_config = &project.layer.config;
            unsupported_hooks.extend_from_slice(project_config.hooks.unsupported());
            confinement.add_project(&project_config.confinement);
            depth = folder.strip_prefix(&project.root).map_or(0, |below| below.iter().count());
        }
        kept.tighten(&mut confinement);
        restrictions.set_confinement(&confinement, |name| host_env.var(name)?.to_str());

        let confinement = policy.restrict_confinement(confinement);
        Ok(Self {
            ceiling: policy.max_autonomy(),
            untrusted_command_cap: None,
            rules,
            user_environment: UserEnvironment::new(&host_env.env, &host_env.home, &confinement)
                .into(),
            mode: confinement.mode.unwrap_or_default(),
            passed_variables: confinement.env.clone(),
            hooks: hooks.active,
            unsupported_hooks,
            depth,
            project,
            is_trust_stored,
            claude,
            restrictions: restrictions.into(),
            folder,
        })
    }

    /// The files that the policy was built from, without reading them again.
    pub fn sources(&self) -> PolicySources {
        PolicySources {
            folder: self.folder.clone(),
            project: self.project.clone(),
            is_trust_stored: self.is_trust_stored,
            claude: self.claude.clone(),
        }
    }

    /// Whether Claude Code's settings files have changed since they were read.
    pub fn is_outdated(&self) -> bool {
        self.claude.have_changed()
    }

    fn all_hooks(&self) -> impl Iterator<Item = &Hook> {
        self.hooks.iter().flat_map(|set| &set.hooks)
    }

    /// The folders that the project's confined agents can write. The root folder is left out,
    /// because avoiding it would leave no program to run.
    pub fn writable_folders(&self) -> impl Iterator<Item = PathBuf> {
        let folders = self.user_environment.writable_folders(&self.folder);
        folders.into_iter().filter(|folder| folder.parent().is_some())
    }

    /// Whether commands are to be confined.
    pub fn confinement_mode(&self) -> ConfinementMode {
        self.mode
    }

    /// Names the restrictions besides the autonomy level: deny and ask rules, and PreToolUse hooks.
    pub fn restriction_names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.rules.restrictions());
        for hook in self.all_hooks().filter(|hook| hook.point == HookPoint::PreToolUse) {
            names.push(format!("hook {}", hook.command));
        }
        names
    }

    /// The warnings to show before an agent with these `tools` works here at the level `auto`.
    pub fn warnings(&self, auto: Autonomy, tools: &[&str]) -> Vec<String> {
        let mut warnings = self.ineffective_settings(tools);
        warnings.extend(self.untrusted_settings());
        for file in self.claude.all() {
            for problem in &file.lost_restrictions {
                warnings.push(warnings::in_file(file, problem));
            }
        }
        for file in self.claude.fully_trusted().filter(|file| !file.hooks.unsupported().is_empty())
        {
            let path = file.path.display();
            warnings.push(format!("some hooks in {path} never run; `troupe doctor` lists them"));
        }
        warnings.extend(self.confinement_warning(auto));
        warnings
    }

    /// Warns of the rules and hooks in Troupe's own config that match none of these `tools`.
    pub fn ineffective_settings(&self, tools: &[&str]) -> Vec<String> {
        let mut warnings = Vec::new();
        for rule in self
            .rules
            .rules_for_unknown_tools(tools)
            .filter(|rule| rule.written_for() == SettingsFormat::Troupe)
        {
            warnings.push(warnings::unmatched_rule(rule));
        }
        for hook in self.all_hooks().filter(|hook| hook.written_for == SettingsFormat::Troupe) {
            warnings.extend(warnings::unmatched_hook(hook, tools));
        }
        warnings.extend_from_slice(&self.unsupported_hooks);
        warnings
    }

    /// Warns of the settings that are ignored until the user trusts them.
    pub fn untrusted_settings(&self) -> Vec<String> {
        const ADVICE: &str = "look them over, then run `troupe trust`";
        let nearest_root =
            ProjectSettings::find_root(&self.folder, &self.user_environment.troupe_home);
        let trusted_root = self.project.as_ref().map(|project| project.root.as_path());

        let mut warnings = Vec::new();
        if nearest_root != trusted_root
            && let Some(path) = nearest_root.and_then(ProjectSettings::troupe_settings_path)
        {
            warnings.push(format!("the settings in {} are not used; {ADVICE}", path.display()));
        }
        for file in &self.claude.untrusted {
            if file.permissions.allow.is_empty() && file.hooks.all().next().is_none() {
                continue;
            }
            let root = file.path.ancestors().nth(2);
            let advice = if root == nearest_root || root == trusted_root {
                ADVICE
            } else {
                "they lie in another folder than this project's settings"
            };
            let path = file.path.display();
            warnings.push(format!("the allow rules and hooks in {path} are not used; {advice}"));
        }
        warnings
    }

    /// Lists Claude Code's settings that have no effect on an agent with these `tools`.
    pub fn unsupported_claude_settings(&self, tools: &[&str]) -> Vec<String> {
        self.claude
            .all()
            .flat_map(|file| warnings::unsupported_claude_settings(file, tools))
            .collect()
    }

    /// The paths of the Claude Code settings files that were read.
    pub fn claude_files(&self) -> impl Iterator<Item = &Path> {
        self.claude.all().map(|file| file.path.as_path())
    }

    /// Warns if commands at the level `auto` are less confined than the settings suggest.
    fn confinement_warning(&self, auto: Autonomy) -> Option<String> {
        if auto == Autonomy::High || self.mode == ConfinementMode::Off {
            let warning = "commands are not confined, so Network rules bind only FetchUrl";
            return self.rules.restricts_network().then(|| warning.into());
        }

        let why = Sandbox::unavailable_reason()?;
        if self.mode == ConfinementMode::Required {
            return Some(format!(
                "no command will run, since confinement is required and this system has none ({why})"
            ));
        }
        Some(format!(
            "this system cannot confine commands ({why}), so those that may do more than read \
            need an approval. If it is a sandbox itself, set confinement.mode = \"off\""
        ))
    }
}
