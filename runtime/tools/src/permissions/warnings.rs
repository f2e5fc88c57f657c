//! Warnings about rules and hooks that have no effect.

use troupe_config::ClaudeSettings;
use troupe_core::policy::{Hook, PermissionRule};
use troupe_hooks::matches_tool;
use troupe_permissions::Rules;

/// Lists the settings in one Claude Code `file` that have no effect on an agent with these `tools`.
pub fn unsupported_claude_settings(file: &ClaudeSettings, tools: &[&str]) -> Vec<String> {
    let mut rules = Rules::default();
    rules.add(&file.permissions, None);

    let mut problems = Vec::from_iter(file.warnings().cloned());
    problems.extend(rules.rules_for_unknown_tools(tools).map(unmatched_rule));
    problems.extend(file.hooks.all().filter_map(|(_, hook)| unmatched_hook(hook, tools)));
    problems.iter().map(|problem| in_file(file, problem)).collect()
}

pub(super) fn in_file(file: &ClaudeSettings, problem: &str) -> String {
    format!("in {}, {problem}", file.path.display())
}

pub(super) fn unmatched_rule(rule: &PermissionRule) -> String {
    format!("the rule {rule} has no effect, since it names no tool that rules apply to")
}

/// A warning if `hook` is for tool calls but matches none of `tools`.
pub(super) fn unmatched_hook(hook: &Hook, tools: &[&str]) -> Option<String> {
    if !hook.point.is_for_tool_call()
        || hook.may_match_mcp_tools()
        || tools.iter().any(|tool| matches_tool(hook, tool))
    {
        return None;
    }
    Some(format!("the hook `{}` never runs, since its matcher fits no tool", hook.command))
}
