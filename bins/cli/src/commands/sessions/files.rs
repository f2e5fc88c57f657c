//! `troupe sessions diff` and `troupe sessions rewind`: a session's changes to files.

use std::io::{IsTerminal, Write};

use troupe_actors::journal::{Restore, RestoredFiles, SessionFiles};
use troupe_actors::{Runtime, text};

use crate::error::CliError;
use crate::output::{console, ignore_closed_pipe, print_line, print_stderr_line};

const MAX_LISTED_FILES: usize = 200;

/// A pipe gets the patch byte for byte, so that `git apply` accepts it.
pub(super) async fn print_diff(runtime: &Runtime, files: &SessionFiles) -> Result<(), CliError> {
    let patch = runtime.session_diff(files).await?;
    if patch.is_empty() {
        print_stderr_line(format_args!("Session {} has changed no files.", files.id()));
        Ok(())
    } else if std::io::stdout().is_terminal() {
        print_line(String::from_utf8_lossy(&patch).trim_end_matches('\n'))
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
    print_line(&lines.join("\n"))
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
    print_line(&lines.join("\n"))
}

fn restored_lines(RestoredFiles { restored, skipped, branch, .. }: &RestoredFiles) -> Vec<String> {
    let mut lines = Vec::new();
    for path in restored.iter().take(MAX_LISTED_FILES) {
        lines.push(format!("Restored {}", path.display()));
    }
    if restored.len() > MAX_LISTED_FILES {
        lines.push(format!("and {}", text::count(restored.len() - MAX_LISTED_FILES, "more file")));
    }
    if !skipped.is_empty() {
        let names = text::list(skipped.iter().map(|path| path.display()), MAX_LISTED_FILES);
        lines.push(format!(
            "Left as they are, since they were ignored or too large for a snapshot: {names}"
        ));
    }
    if let Some(branch) = branch {
        lines.push(format!("The branch {branch} has them as they now are."));
    }
    lines
}
