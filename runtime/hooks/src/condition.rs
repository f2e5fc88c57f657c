//! A hook's `if`: a permission rule that a call must match for the hook to run.

use serde_json::Value;
use troupe_core::Autonomy;
use troupe_core::policy::{Hook, PermissionRule, Permissions, SettingsFormat};
use troupe_permissions::{PermissionChecker, PermissionRequest, Rules};
use url::Url;

use crate::{CallHooks, HookHost};

/// Whether a call with `input` meets the hook's condition. The condition is evaluated as a deny
/// rule, so a call that only might match runs the hook too.
pub(crate) fn is_met(call: &CallHooks<'_>, hook: &Hook, input: &Value) -> bool {
    let Some(condition) = &hook.condition else { return true };
    let Ok(rule) = PermissionRule::parse_restricting(condition, SettingsFormat::Claude) else {
        return true;
    };
    let mut permissions = Permissions::default();
    permissions.deny.push(rule);
    let mut rules = Rules::default();
    rules.add(&permissions, call.host.session().user_home);

    let variant = (call.rule_variant)(call.tool, input);
    if variant.is_some_and(|variant| rules.restricts_variant(&variant)) {
        return true;
    }

    let checker = PermissionChecker {
        rules: &rules,
        autonomy: Autonomy::High,
        max_autonomy: Autonomy::High,
        ..call.host.permission_checker()
    };
    let request = permission_request(call.host, call.tool, input);
    checker.decide(call.tool, request.as_slice()).rule.starts_with("permissions.deny")
}

/// The permission that a built-in tool would request for `input`.
fn permission_request(host: &dyn HookHost, tool: &str, input: &Value) -> Option<PermissionRequest> {
    let text = |key: &str| input[key].as_str();
    let path = ["file_path", "path", "folder", "directory_path", "cwd"].into_iter().find_map(text);
    let path = host.absolute_path(path.unwrap_or("."));

    match tool {
        "Execute" => {
            Some(PermissionRequest::Command { text: text("command")?.into(), folder: path })
        }
        "Read" | "Grep" | "Glob" | "LS" => Some(PermissionRequest::Read(path)),
        "Create" | "Edit" | "ApplyPatch" => Some(PermissionRequest::Write(path)),
        "FetchUrl" => {
            let url = Url::parse(text("url")?).ok()?;
            let port = url.port_or_known_default()?;
            Some(PermissionRequest::Fetch {
                host: url.host_str()?.into(),
                port,
                addresses: Vec::new(),
            })
        }
        _ => None,
    }
}
