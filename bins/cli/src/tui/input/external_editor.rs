//! Editing a draft in the user's own editor.

use std::io::{self, Write};
use std::process::Command;

use troupe_actors::text;

/// Opens `draft` in `$VISUAL` or `$EDITOR`, and returns the text once the editor has exited.
pub(crate) fn edit_in_external_editor(draft: &str) -> io::Result<String> {
    let mut configured = ["VISUAL", "EDITOR"].into_iter().flat_map(std::env::var);
    let editor = configured.find(|editor| !editor.is_empty()).unwrap_or("vi".into());
    let mut file = tempfile::Builder::new().prefix("troupe-").suffix(".md").tempfile()?;
    file.write_all(draft.as_bytes())?;

    // As in git, the variable is shell code. The editor reads the terminal even if stdin is a pipe.
    let script = format!("{editor} \"$1\" </dev/tty");
    let status = Command::new("sh").args(["-c", &script, "sh"]).arg(file.path()).status()?;
    if !status.success() {
        return Err(io::Error::other(format!("`{editor}` ended with {status}")));
    }
    Ok(text::decode(&std::fs::read(file.path())?).trim_end().to_owned())
}
