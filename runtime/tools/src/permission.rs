//! What each autonomy level allows. Whatever is not allowed here is refused.

use std::path::Path;

use troupe_core::Autonomy;

use crate::workspace::real_path;
use crate::{Context, ToolError};

/// Folders whose files make programs run, or decide what agents may do.
const GUARDED: [&str; 2] = [".git", ".troupe"];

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

pub(crate) fn check_tool(name: &str, access: Access, has: Autonomy) -> Result<(), ToolError> {
    let needs = match access {
        Access::Reads | Access::KeepsNotes | Access::Delegates => Autonomy::ReadOnly,
        Access::WritesFiles => Autonomy::Low,
        Access::RunsCommands => Autonomy::Medium,
    };
    check(|| name.into(), needs, has)
}

/// `path` must have its links resolved.
pub(crate) fn check_write(context: &Context, path: &Path) -> Result<(), ToolError> {
    let workspace = &context.workspace;
    let is_guarded = |inside: &Path| {
        // Some file systems ignore case.
        inside.iter().any(|part| GUARDED.iter().any(|name| part.eq_ignore_ascii_case(name)))
    };
    let in_home = || {
        let home = real_path(&workspace.machine.home);
        home.is_ok_and(|home| path.starts_with(&home) && home.starts_with(&workspace.root))
    };
    let (place, needs) = match path.strip_prefix(&workspace.root) {
        Err(_) => ("outside the project", Autonomy::High),
        Ok(inside) if is_guarded(inside) || in_home() => {
            ("in git's or Troupe's own folder", Autonomy::High)
        }
        Ok(_) => ("in the project", Autonomy::Low),
    };
    check(|| format!("writing {} ({place})", workspace.relative(path)), needs, context.auto)
}

pub(crate) fn check(
    action: impl Fn() -> String,
    needs: Autonomy,
    has: Autonomy,
) -> Result<(), ToolError> {
    if has < needs { Err(ToolError::Refused { action: action(), needs, has }) } else { Ok(()) }
}
