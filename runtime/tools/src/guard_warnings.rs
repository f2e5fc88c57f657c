//! What the user should know of settings that do less than they seem to.

use std::path::Path;

use troupe_core::config::{ClaudeSettings, Hook, Rule, Vocabulary};
use troupe_core::{Autonomy, HookPoint};
use troupe_permissions::{Project, Rules};

use crate::Guard;
use crate::hooks::hears_of_tool;

impl Guard {
    /// What the user should know before an agent with these `tools` works here at `auto`.
    pub fn warnings(&self, auto: Autonomy, tools: &[&str]) -> Vec<String> {
        let mut warnings = self.idle_settings(tools);
        warnings.extend(self.untrusted_settings());
        for file in self.claude.all() {
            warnings.extend(file.lost_restrictions.iter().map(|problem| located(file, problem)));
        }
        let lost_hooks = self.claude.in_full().filter(|file| !file.hooks.unsupported().is_empty());
        warnings.extend(lost_hooks.map(|file| {
            format!("some hooks in {} never run; `troupe doctor` lists them", file.path.display())
        }));
        warnings.extend(self.confinement_warning(auto));
        warnings
    }

    /// The rules and hooks in Troupe's own config that do nothing for an agent with these `tools`.
    pub fn idle_settings(&self, tools: &[&str]) -> Vec<String> {
        let is_troupes = |vocabulary| vocabulary == Vocabulary::Troupe;
        let strays = self.rules.strays(tools).filter(|rule| is_troupes(rule.written_for()));
        let hooks = self.all_hooks().filter(|hook| is_troupes(hook.written_for));
        let idle = hooks.filter_map(|hook| idle_hook(hook, tools));
        strays.map(stray_rule).chain(idle).chain(self.unsupported_hooks.iter().cloned()).collect()
    }

    /// The settings that wait for the user's trust.
    pub fn untrusted_settings(&self) -> Vec<String> {
        const ADVICE: &str = "look them over, then run `troupe trust`";
        let nearest = Project::root_of(&self.folder, &self.surroundings.troupe_home);
        let trusted = self.project.as_ref().map(|project| project.root.as_path());
        let own = nearest.filter(|root| Some(*root) != trusted).and_then(Project::own_settings);
        let mut warnings = Vec::from_iter(
            own.map(|path| format!("the settings in {} are not used; {ADVICE}", path.display())),
        );
        for file in &self.claude.untrusted {
            if file.permissions.allow.is_empty() && file.hooks.all().next().is_none() {
                continue;
            }
            let root = file.path.ancestors().nth(2);
            let advice = match root == nearest || root == trusted {
                true => ADVICE,
                false => "they lie in another folder than this project's settings",
            };
            warnings.push(format!(
                "the allow rules and hooks in {} are not used; {advice}",
                file.path.display()
            ));
        }
        warnings
    }

    /// All in Claude Code's settings that does nothing for an agent with these `tools`.
    pub fn not_carried_over(&self, tools: &[&str]) -> Vec<String> {
        self.claude.all().flat_map(|file| not_carried_over(file, tools)).collect()
    }

    /// The files of Claude Code's that were read.
    pub fn claude_files(&self) -> impl Iterator<Item = &Path> {
        self.claude.all().map(|file| file.path.as_path())
    }
}

/// All in one `file` that does nothing for an agent with these `tools`.
pub fn not_carried_over(file: &ClaudeSettings, tools: &[&str]) -> Vec<String> {
    let mut rules = Rules::default();
    rules.add(&file.permissions, None);
    let mut problems = Vec::from_iter(file.not_carried_over().cloned());
    problems.extend(rules.strays(tools).map(stray_rule));
    problems.extend(file.hooks.all().filter_map(|(_, hook)| idle_hook(hook, tools)));
    problems.iter().map(|problem| located(file, problem)).collect()
}

fn located(file: &ClaudeSettings, problem: &str) -> String {
    format!("in {}, {problem}", file.path.display())
}

fn stray_rule(rule: &Rule) -> String {
    format!("the rule {rule} has no effect, since it names none of the tools that are judged")
}

fn idle_hook(hook: &Hook, tools: &[&str]) -> Option<String> {
    let is_idle = HookPoint::is_about_a_call(hook.point)
        && !hook.mentions_servers()
        && !tools.iter().any(|tool| hears_of_tool(hook, tool));
    is_idle
        .then(|| format!("the hook `{}` never runs, since its matcher fits no tool", hook.command))
}
