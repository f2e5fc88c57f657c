//! Where git cannot be confined, the programs that a repository's own settings name are turned off.

use std::io;

use troupe_core::text;
use troupe_process::{Program, output_of};

use crate::command::{DEADLINE, MAX_OUTPUT_BYTES};

const PROGRAMS: &str = r"^(filter\..*\.(clean|smudge|process|required)|merge\..*\.driver|diff\.external|diff\..*\.(command|textconv)|hook\..*\.command|remote\..*\.promisor)$";

/// Asks `query`, which is git in the same folder, and overrides them in `git`. The user's own stay.
/// A command that `writes` fails for want of a required filter, which may be one that encrypts.
pub(crate) async fn turn_off(
    git: &mut Program,
    mut query: Program,
    writes: bool,
) -> io::Result<()> {
    query.args(["config", "-z", "--show-scope", "--name-only", "--get-regexp", PROGRAMS]);
    let listed = output_of(query, None, MAX_OUTPUT_BYTES, DEADLINE).await?.stdout;
    let listed = text::decode(&listed);
    let fields = Vec::from_iter(listed.split_terminator('\0'));
    let own =
        fields.chunks_exact(2).filter(|it| !["global", "system"].contains(&it[0])).map(|it| it[1]);
    let own = own.filter(|name| !(writes && name.ends_with(".required")));
    // A name may hold `=`, which `-c` would take for its end.
    git.args(own.map(|name| format!("--config-env={name}=TROUPE_NOTHING")))
        .env("TROUPE_NOTHING", "");
    // Each submodule has settings of its own.
    git.args(["-c", "diff.ignoreSubmodules=dirty"]).env("GIT_NO_LAZY_FETCH", "1");
    Ok(())
}
