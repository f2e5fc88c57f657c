//! Tells checks and edits from other commands, for the rule that asks for a check before "done".

use troupe_core::CommandRole;

use super::{Args, Effect, is_listed, name};
use crate::shell::Word;

/// These programs run no code, but exist for their exit code.
const CONDITIONS: &str = "cmp exit false test true";
/// These programs are left to the sandbox like unknown code, but check nothing.
const SIGNALLERS: &str = "kill killall pkill";

/// The role of `program` with `args`, which have `effects`. The files that it writes are not
/// considered, since only the caller knows where they are.
pub(crate) fn role(program: &Word, args: &[Word], effects: &[Effect]) -> CommandRole {
    let args = Args(args);
    let runs_code =
        effects.iter().any(|effect| matches!(effect, Effect::RunsCode | Effect::Builds));
    let checks_out = effects.iter().any(|effect| matches!(effect, Effect::ChecksOut(_)));
    match name(program).unwrap_or_default() {
        name if is_listed(SIGNALLERS, name) => CommandRole::Other,
        "patch" => CommandRole::Edit,
        "git" if checks_out || is_listed("am apply pull", args.first().0) => CommandRole::Edit,
        "grep" | "rg" if args.has("-q --quiet") => CommandRole::Check,
        name if runs_code || is_listed(CONDITIONS, name) => CommandRole::Check,
        _ => CommandRole::Other,
    }
}
