//! Landlock's rulesets.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};

use super::is_shortage;
use crate::{Confinement, FilePolicy, Reach};

/// What any program may write. `/dev/stdout` and its like lead to pipes, which are not restricted.
const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty"];

/// A ruleset that is ready to be entered.
pub(crate) struct PreparedRuleset(RulesetCreated);

impl PreparedRuleset {
    /// Confines the calling thread for good. It makes bare system calls, and neither allocates nor
    /// changes `self`, which a child may share with its parent.
    pub(crate) fn enter(&self) -> io::Result<()> {
        match self.0.try_clone()?.restrict_self() {
            Ok(status) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
            _ => Err(io::ErrorKind::PermissionDenied.into()),
        }
    }
}

pub(crate) fn is_supported() -> bool {
    handling_writes().is_ok()
}

/// Before the second version, no file could be moved between folders, which every build does.
fn handling_writes() -> Result<Ruleset, RulesetError> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let ruleset = ruleset.handle_access(AccessFs::from_write(ABI::V2))?;
    ruleset.set_compatibility(CompatLevel::BestEffort).handle_access(AccessFs::from_write(ABI::V3))
}

/// Whoever may make a device can reach a disk through it.
fn writes() -> BitFlags<AccessFs> {
    AccessFs::from_write(ABI::V3) & !(AccessFs::MakeBlock | AccessFs::MakeChar)
}

pub(crate) fn for_own_work(confinement: &Confinement) -> io::Result<PreparedRuleset> {
    let mut ruleset = handling_writes().map_err(io::Error::other)?;
    if confinement.reach < Reach::Others {
        ruleset = ruleset.scope(Scope::from_all(ABI::V6)).map_err(io::Error::other)?;
    }
    let grants = confinement.writable.iter().map(|path| (path.as_path(), writes()));
    grant(ruleset, "/".as_ref(), devices().chain(grants))
}

/// `root` leads to the file system as the command will see it.
pub(super) fn for_writes(root: &Path, files: &FilePolicy) -> io::Result<PreparedRuleset> {
    // The broker makes the other changes where something is protected. A socket there runs nothing.
    let grants = files.writable.iter().map(|path| match files.protected.may_protect(path) {
        true => (path.as_path(), AccessFs::MakeSock.into()),
        false => (path.as_path(), writes()),
    });
    grant(handling_writes().map_err(io::Error::other)?, root, devices().chain(grants))
}

/// Every ruleset must grant moving files between folders, or it refuses that.
pub(super) fn for_reads(root: &Path, readable: &[PathBuf]) -> io::Result<PreparedRuleset> {
    let access = AccessFs::ReadFile | AccessFs::Refer;
    let ruleset = Ruleset::default().handle_access(access).map_err(io::Error::other)?;
    grant(ruleset, root, readable.iter().map(|path| (path.as_path(), access)))
}

fn devices<'a>() -> impl Iterator<Item = (&'a Path, BitFlags<AccessFs>)> {
    DEVICES.iter().map(|path| (Path::new(path), writes()))
}

fn grant<'a>(
    ruleset: Ruleset,
    root: &Path,
    grants: impl Iterator<Item = (&'a Path, BitFlags<AccessFs>)>,
) -> io::Result<PreparedRuleset> {
    let root = open(root, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let mut ruleset = ruleset.create().map_err(io::Error::other)?;
    for (path, access) in grants {
        let file = match open_below(&root, path) {
            Ok(file) => file,
            Err(error) if is_shortage(&error) => return Err(error),
            Err(_) => continue,
        };
        // A rule that is left with no right would turn the whole ruleset off.
        if !access.intersects(AccessFs::from_file(ABI::V3)) && !file.metadata()?.is_dir() {
            continue;
        }
        // The crate leaves out the rights that only a folder can have. A rule that is refused grants
        // nothing, which is safe.
        let _ = (&mut ruleset).add_rule(PathBeneath::new(file, access));
    }
    Ok(PreparedRuleset(ruleset))
}

fn open_below(root: &OwnedFd, path: &Path) -> io::Result<File> {
    let relative = Path::new(".").join(path.strip_prefix("/").unwrap_or(path));
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(openat2(root.as_fd(), &relative, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into())
}
