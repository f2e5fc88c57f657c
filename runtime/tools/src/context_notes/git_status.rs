//! What the model is told of git: the state at the start, and then what others change.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use troupe_context::folders::repository_root;
use troupe_core::{Digest, Note, NoteKind, text};

use super::take_while_fitting;
use crate::changes::SessionActivity;
use crate::lock;
use crate::workspace::Workspace;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
/// How long the first request waits for git, which either answers within milliseconds or takes
/// long.
const FIRST_REQUEST_WAIT: Duration = Duration::from_millis(25);
/// The size of git's index at about 3,000 files. With a larger index, the first request does not
/// wait.
const SMALL_INDEX_BYTES: u64 = 300_000;

const STATUS_ARGS: &str = "--no-optional-locks -c core.quotePath=false -c color.status=false \
    -c status.relativePaths=true status --short --branch --ignore-submodules=dirty";
const LOG_ARGS: &str = "log -3 --no-show-signature --no-color --no-notes --format=%h%x20%s";

const MAX_FILES: usize = 20;
const FILES_BYTES: usize = 240;
const BRANCH_CHARS: usize = 60;
const COMMIT_CHARS: usize = 60;
/// How many changed paths are examined for who changed them. The others are not reported.
const MAX_ATTRIBUTED_PATHS: usize = 500;

/// The session's latest output of `git status --short --branch`.
pub(crate) struct LastGitStatus {
    output: String,
    began: SystemTime,
}

/// How long a first request should wait for [`read_note`].
pub fn first_request_wait(workspace: &Workspace) -> Duration {
    let Some(top) = repository_root(&workspace.root) else { return Duration::ZERO };
    let index = top.join(".git/index").metadata().map_or(0, |index| index.len());
    if index <= SMALL_INDEX_BYTES { FIRST_REQUEST_WAIT } else { Duration::ZERO }
}

/// Runs git, and returns a note if there is anything to tell. `is_first` says that the model has
/// been told nothing of git.
pub async fn read_note(workspace: &Workspace, is_first: bool) -> Option<Note> {
    repository_root(&workspace.root)?;
    let is_whole = is_first || lock(&workspace.last_git_status).is_none();
    let began = SystemTime::now();
    let read_commits = async { if is_whole { run_git(workspace, LOG_ARGS).await } else { None } };
    let (output, commits) = tokio::join!(run_git(workspace, STATUS_ARGS), read_commits);
    let status = LastGitStatus { output: output?, began };

    let periods = workspace.changes.take_periods_since_status(began);
    let previous = lock(&workspace.last_git_status).take().filter(|_| !is_whole);
    let note = match previous {
        Some(previous) => {
            let session = workspace.permissions.paths.session_folders().first();
            let writes = session.map(|folder| (&workspace.host_env.recent_writes, &**folder));
            let activity = SessionActivity { periods: &periods, since: previous.began, writes };
            let text = describe_outside_changes(workspace, &previous, &status, &activity);
            text.map(|text| Note::new(NoteKind::OutsideChanges, text))
        }
        None => {
            let when = if is_first { "at the start" } else { "when the session was resumed" };
            Some(Note::new(NoteKind::Git, describe_whole(&status, commits.as_deref(), when)))
        }
    };

    let digest = Digest::of(&status.output);
    *lock(&workspace.last_git_status) = Some(status);
    note.map(|note| note.with_digest(digest))
}

/// Returns `None` if git fails or prints nothing.
async fn run_git(workspace: &Workspace, args: &str) -> Option<String> {
    let args = Vec::from_iter(args.split_whitespace());
    let git = &workspace.host_env.git;
    let output = git.run_read_only(&workspace.root, &args, None, MAX_OUTPUT_BYTES, TIMEOUT).await;
    let bytes = output.ok()?.stdout;
    (!bytes.is_empty()).then(|| text::decode(&bytes).into())
}

fn describe_whole(status: &LastGitStatus, commits: Option<&str>, when: &str) -> String {
    let branch = text::first_line(status.branch_line(), BRANCH_CHARS);
    let files = Vec::from_iter(status.file_lines().map(str::to_owned));
    let files = if files.is_empty() { ", clean".into() } else { list_lines(&files) };
    let mut text = format!("Git status {when}: branch {branch}{files}");

    if let Some(commits) = commits {
        text += "\nLast commits:";
        for commit in commits.lines().take(3) {
            text.extend(["\n", &text::first_line(commit, COMMIT_CHARS)]);
        }
    }
    text
}

/// Describes the differences between two statuses that the session certainly did not cause.
fn describe_outside_changes(
    workspace: &Workspace,
    previous: &LastGitStatus,
    status: &LastGitStatus,
    activity: &SessionActivity<'_>,
) -> Option<String> {
    let known_lines = HashSet::<&str>::from_iter(previous.file_lines());
    let changed_paths = HashSet::<&str>::from_iter(status.file_lines().map(path_of));
    let new_lines = status.file_lines().filter(|line| !known_lines.contains(line));
    let clean_paths =
        previous.file_lines().map(path_of).filter(|path| !changed_paths.contains(path));
    let differences = new_lines
        .map(|line| (verb_of(line), path_of(line)))
        .chain(clean_paths.map(|path| ("committed or reverted", path)));

    let mut lines = Vec::new();
    let head = repository_root(&workspace.root)?.join(".git/HEAD");
    if status.branch() != previous.branch() && activity.is_outside_change(&head) {
        lines.push(format!(
            "switched to the branch {}",
            text::first_line(status.branch(), BRANCH_CHARS)
        ));
    }
    for (verb, path) in differences.take(MAX_ATTRIBUTED_PATHS) {
        // Git escapes a few characters, and such a path could not be looked up.
        if !path.contains('\\') && activity.is_outside_change(&resolve(workspace, path)) {
            lines.push(format!("{verb} {path}"));
        }
    }

    // The note follows the results of later calls, so it tells what happened and not how things are.
    let heading = "Git status showed that earlier, someone else:";
    (!lines.is_empty()).then(|| format!("{heading}{}", list_lines(&lines)))
}

/// The absolute form of a path that git gave relative to the project.
fn resolve(workspace: &Workspace, mut path: &str) -> std::path::PathBuf {
    let mut folder = workspace.root.as_path();
    while let Some((rest, parent)) = path.strip_prefix("../").zip(folder.parent()) {
        path = rest;
        folder = parent;
    }
    folder.join(path).components().collect()
}

/// Starts a new line for each of `lines`, as far as they fit.
fn list_lines(lines: &[String]) -> String {
    let shown = take_while_fitting(&lines[..lines.len().min(MAX_FILES)], FILES_BYTES);
    let mut text: String = shown.iter().map(|line| format!("\n{line}")).collect();
    if shown.len() < lines.len() {
        text += &format!("\n… and {} more", lines.len() - shown.len());
    }
    text
}

impl LastGitStatus {
    /// The branch with its upstream, and how far they are apart.
    fn branch_line(&self) -> &str {
        self.output.lines().next().unwrap_or_default().trim_start_matches("## ")
    }

    fn branch(&self) -> &str {
        let line = self.branch_line().trim_start_matches("No commits yet on ");
        line.split("...").next().unwrap_or(line)
    }

    fn file_lines(&self) -> impl Iterator<Item = &str> {
        self.output.lines().skip(1)
    }
}

/// The path in a line of the status. For a rename, that is the new path.
fn path_of(line: &str) -> &str {
    let paths = line.get("XY ".len()..).unwrap_or(line);
    paths.rsplit(" -> ").next().unwrap_or(paths).trim_matches('"')
}

/// What was done to the file in a line of the status.
fn verb_of(line: &str) -> &'static str {
    match line.as_bytes() {
        [b'?', ..] => "created",
        [b'D', ..] | [_, b'D', ..] => "deleted",
        [_, b' ', ..] => "staged",
        _ => "edited",
    }
}
