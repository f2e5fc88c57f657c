//! Disables the programs that a repository's own settings name, on systems where git cannot be confined.

use std::io;

use troupe_core::text;
use troupe_process::{Program, run_and_capture};

use super::runner::{MAX_OUTPUT_BYTES, TIMEOUT};

const PROGRAM_KEYS: &str = r"^(filter\..*\.(clean|smudge|process|required)|merge\..*\.driver|diff\.external|diff\..*\.(command|textconv)|hook\..*\.command|remote\..*\.promisor)$";

/// Lists the repository's programs with `query`, a git command in the same folder, and overrides them in
/// `git`. Global and system settings are kept. Required filters stay required if the command `writes`,
/// so that it fails rather than skip a filter that may encrypt.
pub(super) async fn disable_repository_programs(
    git: &mut Program,
    mut query: Program,
    writes: bool,
) -> io::Result<()> {
    query.args(["config", "-z", "--show-scope", "--name-only", "--get-regexp", PROGRAM_KEYS]);
    let listed = run_and_capture(query, None, MAX_OUTPUT_BYTES, TIMEOUT).await?.stdout;
    let listed = text::decode(&listed);
    let fields = Vec::from_iter(listed.split_terminator('\0'));

    for [scope, name] in fields.as_chunks().0 {
        let is_user_setting = ["global", "system"].contains(scope);
        let stays_required = writes && name.ends_with(".required");
        if !is_user_setting && !stays_required {
            // A name may contain `=`, which `-c` would read as the end of the name.
            git.args([format!("--config-env={name}=TROUPE_NOTHING")]);
        }
    }
    git.env("TROUPE_NOTHING", "");

    // Each submodule has settings of its own.
    git.args(["-c", "diff.ignoreSubmodules=dirty"]).env("GIT_NO_LAZY_FETCH", "1");
    Ok(())
}
