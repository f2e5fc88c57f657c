//! Showing and undoing what a session did to files.

use std::io::{IsTerminal, Write};

use troupe_actors::journal::{Restore, RestoredFiles, SessionFiles};
use troupe_actors::{Runtime, text};

use super::say;
use crate::console;
use crate::error::CliError;
use crate::output::ignore_closed_pipe;

/// How many files a rewind names.
const LISTED_FILES: usize = 200;

/// A pipe gets the patch byte for byte, so that `git apply` can take it.
pub(super) async fn diff(runtime: &Runtime, files: &SessionFiles) -> Result<(), CliError> {
    let patch = runtime.session_diff(files).await?;
    if patch.is_empty() {
        ignore_closed_pipe(writeln!(
            console::stderr(),
            "Session {} has changed no files.",
            files.id()
        ))
    } else if std::io::stdout().is_terminal() {
        say(String::from_utf8_lossy(&patch).trim_end_matches('\n'))
    } else {
        ignore_closed_pipe(console::stdout().write_all(&patch))
    }
}

pub(super) async fn rewind(
    runtime: &Runtime,
    files: &SessionFiles,
    to: Option<usize>,
    restore: Restore,
) -> Result<(), CliError> {
    let rewound = runtime.rewind(files, to, restore).await?;
    let id = files.id();
    let prompt = text::first_line(&rewound.prompt, 100);
    let mut lines = vec![format!("Rewound to before prompt {}: {prompt}", rewound.number)];
    lines.extend(restored_lines(&rewound.files));
    lines.push(match restore {
        Restore::Nothing => "Files are as they were left; --files would have restored them.".into(),
        _ if rewound.files.restored.is_empty() => "No file needed restoring.".into(),
        _ => format!(
            "To have the files back as they were just now: troupe sessions rewind {id} --undo"
        ),
    });
    lines.push(format!("To go on: troupe exec -s {id} PROMPT"));
    say(&lines.join("\n"))
}

pub(super) async fn undo_rewind(
    runtime: &Runtime,
    files: &SessionFiles,
    force: bool,
) -> Result<(), CliError> {
    let mut lines = restored_lines(&runtime.undo_rewind(files, force).await?);
    lines.push(
        "The files are as they were before the rewind. The conversation stays where it is.".into(),
    );
    say(&lines.join("\n"))
}

fn restored_lines(RestoredFiles { restored, skipped, branch, .. }: &RestoredFiles) -> Vec<String> {
    let mut lines = Vec::from_iter(
        restored.iter().take(LISTED_FILES).map(|path| format!("Restored {}", path.display())),
    );
    if let more @ 1.. = restored.len().saturating_sub(LISTED_FILES) {
        lines.push(format!("and {}", text::count(more, "more file")));
    }
    if !skipped.is_empty() {
        let names = text::list(skipped.iter().map(|path| path.display()), LISTED_FILES);
        lines.push(format!(
            "Left as they are, since they were ignored or too large for a snapshot: {names}"
        ));
    }
    lines.extend(
        branch.iter().map(|branch| format!("The branch {branch} has them as they now are.")),
    );
    lines
}
