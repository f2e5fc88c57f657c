//! Having git write the patch between two versions of some files.

use std::io::Write;
use std::path::PathBuf;

use super::LINK_MODE;
use super::import::{FAST_IMPORT, write_commit_header, write_file};
use crate::error::{Result, cannot};
use crate::{Git, layout};

/// A file's bytes, and its permissions or [`LINK_MODE`].
pub type FileContent = (Vec<u8>, u32);

/// One file of a patch.
pub struct PatchedFile {
    /// Its relative path.
    pub name: PathBuf,
    /// Unset if it is new.
    pub before: Option<FileContent>,
    /// Unset if it is removed.
    pub after: Option<FileContent>,
}

/// The changes to `files`, as `git apply` takes them.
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
    let (folder, commands) = write().map_err(cannot("write a patch"))?;
    let repository = git.at(folder.path()).writing(folder.path()).env("GIT_DIR", folder.path());
    repository.feed(&FAST_IMPORT, &commands).await?;
    repository.patch("before", "after").await
}
