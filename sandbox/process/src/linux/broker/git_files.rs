//! The protected files that git itself must write. A command never has one of them open: the broker
//! checks the intended content, and then writes it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{
    AtFlags, MemfdFlags, Mode, OFlags, RenameFlags, memfd_create, openat, renameat_with, unlinkat,
};
use rustix::io::Errno;

use super::paths::{broker_open_flags, open_parent};
use super::write_checks::WriteChecker;
use crate::lock;
use crate::policy::protected::GIT_CONFIG_COPY;
use crate::policy::{Protection, git_config};

const MAX_CONFIG_BYTES: u64 = 4 << 20;
/// What git writes in a worktree's `commondir`.
pub(super) const COMMON_DIR: &[u8] = b"../..\n";
/// A generous limit, since git writes one `.git` file at a time.
const MAX_DRAFTS: usize = 16;

/// The `.git` files of submodules and worktrees that a command is writing.
#[derive(Default)]
pub(super) struct GitLinkDrafts(Mutex<Vec<GitLinkDraft>>);

struct GitLinkDraft {
    path: PathBuf,
    content: File,
}

/// Replaces `config` with `draft` if the change is harmless. The content is copied, since the
/// command may still have `draft` open.
pub(super) fn replace_git_config(
    checker: &WriteChecker,
    draft: &Path,
    config: &Path,
) -> io::Result<()> {
    let new = read_config(draft)?;
    let old = match read_config(config) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    if !git_config::is_harmless_change(&checker.policy.protected, config, &old, &new)? {
        return Err(checker.refuse(config));
    }
    // Another command in the sandbox could open the copy by its name, so that name is protected
    // too.
    let (folder, name) = open_parent(config)?;
    let copy_name = GIT_CONFIG_COPY;
    let _ = unlinkat(&folder, copy_name, AtFlags::empty());
    let flags = broker_open_flags(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL);
    let mode = draft.symlink_metadata()?.mode();
    File::from(openat(&folder, copy_name, flags, Mode::from_raw_mode(mode))?).write_all(&new)?;
    renameat_with(&folder, copy_name, &folder, name, RenameFlags::empty())?;

    let (folder, name) = open_parent(draft)?;
    Ok(unlinkat(folder, name, AtFlags::empty())?)
}

impl GitLinkDrafts {
    /// Returns a descriptor that collects the content for the `.git` file at `path`.
    pub(super) fn begin(&self, checker: &WriteChecker, path: PathBuf) -> io::Result<OwnedFd> {
        let content = File::from(memfd_create("git-link", MemfdFlags::CLOEXEC)?);
        let writer = content.try_clone()?;
        let mut drafts = lock(&self.0);
        if drafts.len() == MAX_DRAFTS {
            return Err(checker.refuse(&path));
        }
        drafts.push(GitLinkDraft { path, content });
        Ok(writer.into())
    }

    /// Writes the finished drafts to their files. Git always makes another intercepted call before
    /// it reads such a file back.
    pub(super) fn write_finished(&self, checker: &WriteChecker) {
        lock(&self.0).retain(|draft| {
            let mut content = [0; libc::PATH_MAX as usize];
            let length = draft.content.read_at(&mut content, 0).unwrap_or_default();
            let is_finished = content[..length].ends_with(b"\n");
            if is_finished && write_git_link(checker, &draft.path, &content[..length]).is_err() {
                checker.refuse(&draft.path);
            }
            !is_finished
        });
    }
}

/// Writes a `.git` file. It may point only to a git folder that is itself protected, and by a path
/// whose meaning cannot change.
fn write_git_link(checker: &WriteChecker, path: &Path, content: &[u8]) -> io::Result<()> {
    let target = content.strip_prefix(b"gitdir: ").ok_or(Errno::ACCESS)?.trim_ascii_end();
    let folder = path.parent().ok_or(Errno::ACCESS)?;
    let real = folder.join(OsStr::from_bytes(target)).canonicalize()?;

    let protected = &checker.policy.protected;
    let is_protected = protected.git_folders.iter().any(|top| real.starts_with(top))
        && protected.protection_of(&real.join("config")) == Some(Protection::GitConfig);
    if !is_protected {
        return Err(Errno::ACCESS.into());
    }

    // Any other relative path could lead to an unprotected folder once the checkout is moved.
    let mut names = Path::new(OsStr::from_bytes(target)).iter().skip_while(|name| *name == "..");
    let stays_in_git =
        names.next().is_some_and(|name| name == ".git") && names.all(|name| name != "..");
    let target = if stays_in_git { target } else { real.as_os_str().as_bytes() };
    let line = [b"gitdir: ", target, b"\n"].concat();

    let (folder, name) = open_parent(path)?;
    let flags = broker_open_flags(OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC);
    File::from(openat(folder, name, flags, Mode::from_raw_mode(0o666))?).write_all(&line)
}

/// Creates the file with the only content that it may have, and returns a descriptor that discards
/// writes.
pub(super) fn create_with_content(real: &Path, content: &[u8]) -> io::Result<OwnedFd> {
    let discard = File::options().write(true).open("/dev/null")?;
    let (folder, name) = open_parent(real)?;
    let flags = broker_open_flags(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL);
    File::from(openat(folder, name, flags, Mode::from_raw_mode(0o666))?).write_all(content)?;
    Ok(discard.into())
}

fn read_config(real: &Path) -> io::Result<Vec<u8>> {
    let (folder, name) = open_parent(real)?;
    let file = File::from(openat(
        folder,
        name,
        broker_open_flags(OFlags::RDONLY | OFlags::NONBLOCK),
        Mode::empty(),
    )?);
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_CONFIG_BYTES {
        return Err(Errno::ACCESS.into());
    }
    let mut content = Vec::new();
    file.take(MAX_CONFIG_BYTES).read_to_end(&mut content)?;
    Ok(content)
}
