//! Overwrites a file in place, in such a way that a full disk leaves the file as it was.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::sync::sync_file;

/// An in-place write that can be undone. The file is truncated only afterwards, so undoing needs no
/// new space.
#[derive(Default)]
pub(super) struct Overwrite {
    /// The file's old content, set before the file is touched.
    old: Option<Vec<u8>>,
    /// How many bytes of the old content have been overwritten.
    replaced: usize,
}

impl Overwrite {
    /// Writes `content` at the start of the file, without truncating the file.
    pub(super) fn begin(&mut self, path: &Path, content: &[u8]) -> io::Result<()> {
        let mut file = File::options().read(true).write(true).open(path)?;
        let mut old = Vec::new();
        file.read_to_end(&mut old)?;
        let (head, tail) = content.split_at(old.len().min(content.len()));
        self.old = Some(old);

        // The part that needs new space goes first, while the old content is still intact. Some
        // file systems report that they are full only at a sync.
        if !tail.is_empty() {
            file.write_all_at(tail, head.len() as u64)?;
            sync_file(&file)?;
        }

        // This can fail too, in a file with holes or on a file system that copies on write.
        while self.replaced < head.len() {
            match file.write_at(&head[self.replaced..], self.replaced as u64) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(count) => self.replaced += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        sync_file(&file)
    }

    pub(super) fn undo(&self, path: &Path) -> io::Result<()> {
        let Some(old) = &self.old else { return Ok(()) };
        let file = File::options().write(true).open(path)?;
        let was_shortened = file.metadata()?.len() < old.len() as u64;
        file.set_len(old.len() as u64)?;
        file.write_all_at(if was_shortened { old } else { &old[..self.replaced] }, 0)?;
        sync_file(&file)
    }
}
