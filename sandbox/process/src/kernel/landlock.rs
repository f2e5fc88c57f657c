//! Builds Landlock rulesets.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};

use crate::resources::is_shortage;

/// The devices that any program may write. `/dev/stdout` and the like lead to pipes, which are not
/// restricted.
const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty"];

/// A ruleset that is ready to be entered.
pub(crate) struct PreparedRuleset(RulesetCreated);

impl PreparedRuleset {
    /// Confines the calling thread permanently. Makes only raw system calls, and neither allocates
    /// nor changes `self`, which a child may share with its parent.
    pub(crate) fn enter(&self) -> io::Result<()> {
        match self.0.try_clone()?.restrict_self() {
            Ok(status) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
            _ => Err(io::ErrorKind::PermissionDenied.into()),
        }
    }
}

pub(crate) fn is_supported() -> bool {
    write_ruleset().is_ok()
}

/// A ruleset that restricts writes. It requires Landlock's version 2, because before that no file
/// could be moved between folders, which every build does.
fn write_ruleset() -> Result<Ruleset, RulesetError> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let ruleset = ruleset.handle_access(AccessFs::from_write(ABI::V2))?;
    ruleset.set_compatibility(CompatLevel::BestEffort).handle_access(AccessFs::from_write(ABI::V3))
}

/// Every right to write except creating devices, through which a process could reach a disk.
fn write_access() -> BitFlags<AccessFs> {
    AccessFs::from_write(ABI::V3) & !(AccessFs::MakeBlock | AccessFs::MakeChar)
}

/// A ruleset for Troupe's own work. With `is_isolated`, it also denies signals and abstract sockets
/// that reach outside.
pub(crate) fn for_own_work(writable: &[PathBuf], is_isolated: bool) -> io::Result<PreparedRuleset> {
    let mut ruleset = write_ruleset().map_err(io::Error::other)?;
    if is_isolated {
        ruleset = ruleset.scope(Scope::from_all(ABI::V6)).map_err(io::Error::other)?;
    }
    let grants = writable.iter().map(|path| (path.as_path(), write_access()));
    grant(ruleset, "/".as_ref(), devices().chain(grants))
}

/// A ruleset for a command's writes. `root` leads to the file system as the command will see it.
///
/// In a path that `is_brokered`, only creating sockets is granted, since a socket runs nothing. The
/// broker makes the other changes there.
pub(crate) fn for_writes(
    root: &Path,
    writable: &[PathBuf],
    is_brokered: impl Fn(&Path) -> bool,
) -> io::Result<PreparedRuleset> {
    let grants = writable.iter().map(|path| {
        let access = if is_brokered(path) { AccessFs::MakeSock.into() } else { write_access() };
        (path.as_path(), access)
    });
    grant(write_ruleset().map_err(io::Error::other)?, root, devices().chain(grants))
}

/// A ruleset for a command's reads. It must also grant moving files between folders, which any
/// ruleset otherwise refuses.
pub(crate) fn for_reads(root: &Path, readable: &[PathBuf]) -> io::Result<PreparedRuleset> {
    let access = AccessFs::ReadFile | AccessFs::Refer;
    let ruleset = Ruleset::default().handle_access(access).map_err(io::Error::other)?;
    grant(ruleset, root, readable.iter().map(|path| (path.as_path(), access)))
}

fn devices<'a>() -> impl Iterator<Item = (&'a Path, BitFlags<AccessFs>)> {
    DEVICES.iter().map(|path| (Path::new(path), write_access()))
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
        // A rule that is left with no rights would turn the whole ruleset off.
        if !access.intersects(AccessFs::from_file(ABI::V3)) && !file.metadata()?.is_dir() {
            continue;
        }
        // The `landlock` crate drops the rights that only a folder can have. A refused rule grants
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
