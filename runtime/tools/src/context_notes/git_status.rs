//! Running `git status` for the model's notes.

use std::time::Duration;

use troupe_context::folders::repository_root;
use troupe_core::text;

use crate::workspace::Workspace;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
/// How long the first request waits for git, which either answers within milliseconds or takes
/// long.
const FIRST_REQUEST_WAIT: Duration = Duration::from_millis(25);
/// The size of git's index at about 3,000 files. With a larger index, the first request does not
/// wait.
const SMALL_INDEX_BYTES: u64 = 300_000;

/// How long a first request should wait for [`read`].
pub fn first_request_wait(workspace: &Workspace) -> Duration {
    let Some(top) = repository_root(&workspace.root) else { return Duration::ZERO };
    let index = top.join(".git/index").metadata().map_or(0, |index| index.len());
    if index <= SMALL_INDEX_BYTES { FIRST_REQUEST_WAIT } else { Duration::ZERO }
}

/// Runs `git status`. Returns `None` outside a repository, or if git fails.
pub async fn read(workspace: &Workspace) -> Option<String> {
    repository_root(&workspace.root)?;
    let args = [
        "--no-optional-locks",
        "-c",
        "core.quotePath=false",
        "-c",
        "color.status=false",
        "status",
        "--short",
        "--branch",
        "--ignore-submodules=dirty",
    ];
    let reading = workspace.host_env.git.run_read_only(
        &workspace.root,
        &args,
        None,
        MAX_OUTPUT_BYTES,
        TIMEOUT,
    );
    let bytes = reading.await.ok()?.stdout;
    (!bytes.is_empty()).then(|| text::decode(&bytes).into())
}
