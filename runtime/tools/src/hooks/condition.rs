//! A hook's `if`: a rule that a call must fit for the hook to run.

use reqwest::Url;
use troupe_core::Autonomy;
use troupe_core::config::{Hook, Permissions, Rule, Vocabulary};
use troupe_permissions::{Demand, Judge, Rules};

use super::call_input::CallView;
use crate::Workspace;
use crate::toolbox::variant_of;

impl Workspace {
    /// The rule is read as a deny rule is, so a call that only may fit it runs the hook too.
    pub(super) fn meets_condition(&self, hook: &Hook, tool: &str, view: &CallView) -> bool {
        let Some(condition) = &hook.condition else { return true };
        let Ok(rule) = Rule::restricting(condition, Vocabulary::Claude) else { return true };
        let mut permissions = Permissions::default();
        permissions.deny.push(rule);
        let mut rules = Rules::default();
        rules.add(&permissions, self.machine.var("HOME"));
        if variant_of(tool, &view.input).is_some_and(|variant| rules.restrict_variant(&variant)) {
            return true;
        }
        let auto = Autonomy::High;
        let judge = Judge { rules: &rules, auto, ceiling: auto, ..self.rights.judge() };
        let verdict = judge.decide(tool, self.demand_of(tool, view).as_slice());
        verdict.rule.starts_with("permissions.deny")
    }

    fn demand_of(&self, tool: &str, view: &CallView) -> Option<Demand> {
        let text = |key: &str| view.input[key].as_str();
        let path =
            ["file_path", "path", "folder", "directory_path", "cwd"].into_iter().find_map(text);
        let path = self.absolute(path.unwrap_or("."));
        Some(match tool {
            "Execute" => Demand::Command { text: text("command")?.into(), folder: path },
            "Read" | "Grep" | "Glob" | "LS" => Demand::Read(path),
            "Create" | "Edit" | "ApplyPatch" => Demand::Write(path),
            "FetchUrl" => {
                let url = Url::parse(text("url")?).ok()?;
                let port = url.port_or_known_default()?;
                Demand::Fetch { host: url.host_str()?.into(), port, addresses: Vec::new() }
            }
            _ => return None,
        })
    }
}
