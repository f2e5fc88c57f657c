//! The protected files that git itself must write. A command never has one of them open: the broker
//! checks what is meant for it, and writes that.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, MemfdFlags, Mode, OFlags, RenameFlags, memfd_create, openat, renameat_with, unlinkat,
};
use rustix::io::Errno;

use super::files::{FileBroker, own_flags};
use super::paths::open_parent;
use crate::protected::GIT_CONFIG_COPY;
use crate::{Protection, git_config, lock};

const MOST_CONFIG_BYTES: u64 = 4 << 20;
/// What git writes in a worktree's `commondir`.
pub(super) const COMMON_DIR: &[u8] = b"../..\n";
/// Git writes one at a time.
const MOST_DRAFTS: usize = 16;

/// What a command is writing for the `.git` file of a submodule or a worktree.
pub(super) struct GitLinkDraft {
    path: PathBuf,
    content: File,
}

impl FileBroker {
    /// The new config is copied, since the command may still have the file at `draft` open.
    pub(super) fn replace_git_config(&self, draft: &Path, config: &Path) -> io::Result<()> {
        let new = read_config(draft)?;
        let old = match read_config(config) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        if !git_config::is_harmless_change(&self.policy.protected, config, &old, &new)? {
            return Err(self.refuse(config));
        }
        // With a name, the copy could be opened by another of the sandbox's commands, unless that name
        // is protected too.
        let (folder, name) = open_parent(config)?;
        let copy_name = GIT_CONFIG_COPY;
        let _ = unlinkat(&folder, copy_name, AtFlags::empty());
        let flags = own_flags(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL);
        let mode = draft.symlink_metadata()?.mode();
        File::from(openat(&folder, copy_name, flags, Mode::from_raw_mode(mode))?)
            .write_all(&new)?;
        renameat_with(&folder, copy_name, &folder, name, RenameFlags::empty())?;
        let (folder, name) = open_parent(draft)?;
        Ok(unlinkat(folder, name, AtFlags::empty())?)
    }

    /// Gives a descriptor that takes the content of the `.git` file at `path`.
    pub(super) fn draft_git_link(&self, path: PathBuf) -> io::Result<OwnedFd> {
        let content = File::from(memfd_create("git-link", MemfdFlags::CLOEXEC)?);
        let writer = content.try_clone()?;
        let mut drafts = lock(&self.git_links);
        if drafts.len() == MOST_DRAFTS {
            return Err(self.refuse(&path));
        }
        drafts.push(GitLinkDraft { path, content });
        Ok(writer.into())
    }

    /// Puts the finished drafts in place. Git makes another change before it reads such a file back.
    pub(super) fn settle_git_links(&self) {
        lock(&self.git_links).retain(|draft| {
            let mut content = [0; libc::PATH_MAX as usize];
            let length = draft.content.read_at(&mut content, 0).unwrap_or_default();
            let is_finished = content[..length].ends_with(b"\n");
            if is_finished && self.write_git_link(&draft.path, &content[..length]).is_err() {
                self.refuse(&draft.path);
            }
            !is_finished
        });
    }

    /// The file may lead only to a git folder that is itself protected, by a way that cannot change.
    fn write_git_link(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let target = content.strip_prefix(b"gitdir: ").ok_or(Errno::ACCESS)?.trim_ascii_end();
        let folder = path.parent().ok_or(Errno::ACCESS)?;
        let real = folder.join(OsStr::from_bytes(target)).canonicalize()?;
        let protected = &self.policy.protected;
        let is_protected = protected.git_folders.iter().any(|top| real.starts_with(top))
            && protected.protection_of(&real.join("config")) == Some(Protection::GitConfig);
        if !is_protected {
            return Err(Errno::ACCESS.into());
        }
        // Any other relative path could lead to an unprotected folder once the checkout is moved.
        let mut names =
            Path::new(OsStr::from_bytes(target)).iter().skip_while(|name| *name == "..");
        let stays_in_git =
            names.next().is_some_and(|name| name == ".git") && names.all(|name| name != "..");
        let target = if stays_in_git { target } else { real.as_os_str().as_bytes() };
        let line = [b"gitdir: ", target, b"\n"].concat();
        let (folder, name) = open_parent(path)?;
        let flags = own_flags(OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC);
        File::from(openat(folder, name, flags, Mode::from_raw_mode(0o666))?).write_all(&line)
    }
}

/// Makes the file with the one content that it may have, and gives a descriptor that discards writes.
pub(super) fn create_with_content(real: &Path, content: &[u8]) -> io::Result<OwnedFd> {
    let discard = File::options().write(true).open("/dev/null")?;
    let (folder, name) = open_parent(real)?;
    let flags = own_flags(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL);
    File::from(openat(folder, name, flags, Mode::from_raw_mode(0o666))?).write_all(content)?;
    Ok(discard.into())
}

fn read_config(real: &Path) -> io::Result<Vec<u8>> {
    let (folder, name) = open_parent(real)?;
    let file = File::from(openat(
        folder,
        name,
        own_flags(OFlags::RDONLY | OFlags::NONBLOCK),
        Mode::empty(),
    )?);
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > MOST_CONFIG_BYTES {
        return Err(Errno::ACCESS.into());
    }
    let mut content = Vec::new();
    file.take(MOST_CONFIG_BYTES).read_to_end(&mut content)?;
    Ok(content)
}
