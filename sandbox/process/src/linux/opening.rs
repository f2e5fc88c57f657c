//! Opening a file for a command.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags, fcntl_setfl, openat};
use rustix::io::Errno;

use super::calls::PathArgument;
use super::files::{FileBroker, own_flags};
use super::git_files::{COMMON_DIR, create_with_content};
use super::members::open_memory;
use super::notification::{Request, Response};
use super::paths::{self, open_parent};
use crate::Protection;

impl FileBroker {
    pub(super) fn open(
        &self,
        request: &Request,
        path: PathArgument,
        flags: OFlags,
        mode: u32,
    ) -> io::Result<Response> {
        let Ok(text) = request.read_text(path.address).map(PathBuf::from) else {
            return Ok(Response::Continue);
        };
        let closes_on_exec = flags.contains(OFlags::CLOEXEC);
        if let Some(file) = open_memory(request, &text)? {
            return Ok(Response::Descriptor { file, closes_on_exec });
        }
        let follows =
            !flags.contains(OFlags::NOFOLLOW) && !flags.contains(OFlags::CREATE | OFlags::EXCL);
        let real = paths::resolve(request, path.folder, &text, follows).ok();
        if let Some((is_unreadable, real)) = self.is_unreadable.as_ref().zip(real.as_ref())
            && is_unreadable(real)
        {
            return Err(Errno::ACCESS.into());
        }
        let substitute =
            self.policy.substitutes.iter().find(|(hidden, _)| Some(hidden) == real.as_ref());
        if let Some((_, copy)) =
            substitute.filter(|_| !flags.intersects(OFlags::WRONLY | OFlags::RDWR))
        {
            return Ok(Response::Descriptor { file: File::open(copy)?.into(), closes_on_exec });
        }
        let names_a_folder = text.as_os_str().as_encoded_bytes().ends_with(b"/");
        let Some(real) = real.filter(|real| self.brokered.is_writable(real) && !names_a_folder)
        else {
            return Ok(Response::Continue);
        };
        if flags.contains(OFlags::TMPFILE) {
            // Programs then use a file with a name, as on file systems that lack this.
            return Err(Errno::OPNOTSUPP.into());
        }
        let kind =
            real.symlink_metadata().ok().map(|metadata| FileType::from_raw_mode(metadata.mode()));
        if kind.is_some() && flags.contains(OFlags::CREATE | OFlags::EXCL) {
            return Err(Errno::EXIST.into());
        } else if kind.is_none() && !flags.contains(OFlags::CREATE) {
            return Err(Errno::NOENT.into());
        }
        let writes =
            flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC) || kind.is_none();
        let is_pipe = kind == Some(FileType::Fifo) && writes;
        if flags.contains(OFlags::PATH)
            || self.policy.hidden.hides(&real)
            || !is_pipe && kind.is_some_and(|kind| kind != FileType::RegularFile)
        {
            return Ok(Response::Continue);
        }
        let file = match self.protection_of(&real).filter(|_| writes) {
            None | Some(Protection::NoLink) if is_pipe => open_pipe(&real, flags)?,
            None | Some(Protection::NoLink) if kind.is_none() => {
                self.create(request, &real, mode, |folder, name, mode| {
                    openat(folder, name, own_flags(flags), mode)
                })?
            }
            None | Some(Protection::NoLink) => {
                let (folder, name) = open_parent(&real)?;
                // If it has gone meanwhile, making it again must be checked like any other write.
                let flags = if writes { flags } else { flags - OFlags::CREATE };
                openat(folder, name, own_flags(flags), Mode::from_raw_mode(mode))?
            }
            Some(Protection::GitConfig) if kind.is_none() => create_with_content(&real, b"")?,
            Some(Protection::GitCommonDir) if kind.is_none() => {
                create_with_content(&real, COMMON_DIR)?
            }
            Some(Protection::FolderOnly)
                if real.ends_with(".git") && self.policy.protected.is_removable(&real) =>
            {
                self.note_new_checkout(&real);
                self.draft_git_link(real)?
            }
            Some(_) => return Err(self.refuse(&real)),
        };
        Ok(Response::Descriptor { file, closes_on_exec })
    }
}

fn open_pipe(real: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let (folder, name) = open_parent(real)?;
    match openat(folder, name, own_flags(flags | OFlags::NONBLOCK), Mode::empty()) {
        Err(Errno::NXIO) if !flags.contains(OFlags::NONBLOCK) => Err(ErrorKind::WouldBlock.into()),
        opened => Ok(opened.and_then(|pipe| fcntl_setfl(&pipe, flags).map(|()| pipe))?),
    }
}
