//! Renders the patch between two versions of some files, with git.

use std::io::Write;
use std::path::PathBuf;

use super::LINK_MODE;
use super::import::{FAST_IMPORT, write_commit_header, write_file};
use crate::command::git::Git;
use crate::error::{Result, failed_to};
use crate::repository::layout;

/// A file's bytes, and its permissions or [`LINK_MODE`].
pub type FileContent = (Vec<u8>, u32);

/// One file of a patch.
pub struct PatchedFile {
    /// The file's relative path.
    pub name: PathBuf,
    /// `None` if the file was added.
    pub before: Option<FileContent>,
    /// `None` if the file was removed.
    pub after: Option<FileContent>,
}

/// Renders the changes to `files` in the form that `git apply` accepts.
pub async fn render_patch(git: &Git, files: &[PatchedFile]) -> Result<Vec<u8>> {
    let write = || {
        let mut commands = Vec::new();
        for (reference, is_after) in [("refs/heads/before", false), ("refs/heads/after", true)] {
            write_commit_header(&mut commands, reference)?;
            for file in files {
                let version = if is_after { &file.after } else { &file.before };
                let Some((content, mode)) = version else { continue };
                let mode = match *mode {
                    LINK_MODE => "120000",
                    mode if mode & 0o100 != 0 => "100755",
                    _ => "100644",
                };
                write_file(&mut commands, mode, file.name.as_os_str().as_encoded_bytes(), content)?;
            }
        }
        writeln!(commands, "\ndone")?;
        let folder = tempfile::tempdir_in(git.home())?;
        layout::write_bare(folder.path())?;
        Ok((folder, commands))
    };

    let (folder, commands) = write().map_err(failed_to("write a patch"))?;
    let repository =
        git.command_in(folder.path()).allow_writes(folder.path()).env("GIT_DIR", folder.path());
    repository.run_with_input(&FAST_IMPORT, &commands).await?;
    repository.patch("before", "after").await
}
