//! What the model is told of its surroundings. It follows the shared prefix, as notes.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use troupe_core::{Autonomy, Note, Timestamp, Topic, text};
use troupe_permissions::Confinement;

use crate::Workspace;

const MAX_INSTRUCTION_CHARS: usize = 64_000;
const GIT_LINES: usize = 20;
const GIT_BYTES: u64 = 1 << 20;
const GIT_DEADLINE: Duration = Duration::from_secs(30);
/// How long the first request waits for git, which is done in a few milliseconds or not for long.
const GIT_PATIENCE: Duration = Duration::from_millis(25);
/// The size of the index at some 3,000 files, past which waiting is not worth trying.
const SMALL_INDEX_BYTES: u64 = 300_000;

/// The date, the folder and the run's rights.
pub fn environment(workspace: &Workspace, now: Timestamp) -> Note {
    let time = jiff::Timestamp::from_millisecond(now.0 as i64).unwrap_or_default();
    let rights = match workspace.rights.auto {
        Autonomy::ReadOnly => {
            "you may read, also with commands such as rg and git diff, but change nothing"
        }
        Autonomy::Low => {
            "you may read and change files in the project, but not build or run its code"
        }
        Autonomy::Medium => {
            "you may edit, build, test and commit in the project, but not publish, or write elsewhere than there and $TMPDIR"
        }
        Autonomy::High => "you may change any file and run commands",
    };
    let asks = if workspace.asks { ". For more, make the call, and the user is asked" } else { "" };
    let text = format!(
        "Date: {}\nProject: {} ({})\nAutonomy: {}; {rights}{asks}",
        jiff::tz::TimeZone::system().to_datetime(time).date(),
        workspace.root.display(),
        std::env::consts::OS,
        workspace.rights.auto,
    );
    Note::new(Topic::Environment, text)
}

/// The user's AGENTS.md, then those from the repository's root down to the project.
pub fn instructions(workspace: &Workspace) -> Option<Note> {
    let folders = [&*workspace.machine.home].into_iter().chain(folders_down_to(&workspace.root));
    let read = |folder: &Path| {
        let mut paths = ["AGENTS.md", "CLAUDE.md"].into_iter().map(|name| folder.join(name));
        // A link must not bring in a file that may not be read.
        let is_open =
            |real: PathBuf| real.is_file() && workspace.rights.may_search(&real, "/".as_ref());
        let path = paths.find(|path| path.canonicalize().is_ok_and(is_open))?;
        let content = match crate::editing::read_whole(&path, "it") {
            Ok(bytes) => text::clip(text::decode(&bytes).trim(), MAX_INSTRUCTION_CHARS),
            Err(error) => format!("(They cannot be read; tell the user. {error})"),
        };
        let name = workspace.relative(&path);
        (!content.is_empty()).then(|| format!("Instructions from {name}:\n\n{content}"))
    };
    let texts: Vec<_> = folders.filter_map(read).collect();
    (!texts.is_empty()).then(|| Note::new(Topic::Instructions, texts.join("\n\n")))
}

/// How long a first request should wait for [`git_status`].
pub fn git_patience(workspace: &Workspace) -> Duration {
    let Some(top) = repository(&workspace.root) else { return Duration::ZERO };
    let index = top.join(".git/index").metadata().map_or(0, |index| index.len());
    if index <= SMALL_INDEX_BYTES { GIT_PATIENCE } else { Duration::ZERO }
}

/// The branch and the changed files, if the project is in a repository and git answers.
pub async fn git_status(workspace: &Workspace) -> Option<Note> {
    repository(&workspace.root)?;
    let _slot = workspace.machine.git_slots.acquire().await;
    let read_only = Confinement::default();
    let mut git =
        crate::git::command(&workspace.machine, &workspace.root, &read_only).await.ok()?;
    git.args(["--no-optional-locks", "-c", "core.quotePath=false", "-c", "color.status=false"]);
    git.args(["status", "--short", "--branch", "--ignore-submodules=dirty"]);
    git.stdout(Stdio::piped()).stderr(Stdio::null());
    let (mut child, mut bytes) = (git.spawn().ok()?, Vec::new());
    let mut stdout = child.stdout.take()?.take(GIT_BYTES);
    tokio::time::timeout(GIT_DEADLINE, stdout.read_to_end(&mut bytes)).await.ok()?.ok()?;

    let status = text::decode(&bytes);
    let mut lines = status.lines().map(|line| text::head(line, 200));
    let branch = lines.next()?.trim_start_matches("## ");
    let shown: String = lines.by_ref().take(GIT_LINES).flat_map(|line| ["\n", line]).collect();
    let rest = match lines.count() {
        _ if shown.is_empty() => ", clean".into(),
        0 => String::new(),
        more => format!("\n… and {more} more"),
    };
    Some(Note::new(Topic::Git, format!("Git status at the start: branch {branch}{shown}{rest}")))
}

/// What a sub-agent is told of being one.
pub fn role() -> Note {
    Note::new(Topic::Role, include_str!("prompt/sub_agent.md").trim())
}

/// The folders from the repository's root, if there is one, down to `project`.
pub(crate) fn folders_down_to(project: &Path) -> Vec<&Path> {
    let top = repository(project).unwrap_or(project);
    let mut folders = Vec::from_iter(project.ancestors().filter(|it| it.starts_with(top)));
    folders.reverse();
    folders
}

fn repository(project: &Path) -> Option<&Path> {
    project.ancestors().find(|folder| folder.join(".git").exists())
}
