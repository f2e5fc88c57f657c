//! Tells checks and edits from other commands, for the rule that asks for a check before "done".

use troupe_core::CommandRole;

use super::{Args, Effect, is_listed, is_package_tool, name};
use crate::shell::Word;

/// These programs run no code, but exist for their exit code.
const CONDITIONS: &str = "cmp exit false test true";
/// These programs are left to the sandbox like unknown code, but check nothing.
const SIGNALLERS: &str = "kill killall pkill";
/// The sub-commands of package managers that only install or list packages.
const PACKAGE_COMMANDS: &str = "add freeze info install list ls show sync uninstall view";
/// These programs exit with 1 when nothing has gone wrong.
const SEARCHES: &str = "diff egrep grep pgrep rg";
const EDITING_GIT_COMMANDS: &str = "am apply cherry-pick merge pull rebase revert";

/// The role of a command once it has run `program`, whose `args` give it `effects`. The last check
/// or edit decides, so `before` stands if the program is neither.
pub(crate) fn role_after(
    before: CommandRole,
    program: &Word,
    args: &[Word],
    effects: &[Effect],
    writes_project: bool,
) -> CommandRole {
    let args = Args(args);
    let runs_code =
        effects.iter().any(|effect| matches!(effect, Effect::RunsCode | Effect::Builds));
    match name(program).unwrap_or_default() {
        name if is_listed(SIGNALLERS, name) => before,
        name if is_package_tool(name) && is_listed(PACKAGE_COMMANDS, args.first().0) => before,
        _ if args.values("-m").iter().any(|module| module.is("pip")) => before,
        "patch" => CommandRole::Edit,
        "git" if is_listed(EDITING_GIT_COMMANDS, args.first().0) => CommandRole::Edit,
        "grep" | "rg" if args.has("-q --quiet") => CommandRole::Check,
        name if runs_code || is_listed(CONDITIONS, name) => CommandRole::Check,
        name if is_listed(SEARCHES, name) && before == CommandRole::Check => CommandRole::Run,
        "tee" if matches!(before, CommandRole::Run | CommandRole::Check) => before,
        _ if writes_project => CommandRole::Edit,
        _ => before,
    }
}
