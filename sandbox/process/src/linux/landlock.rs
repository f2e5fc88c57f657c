//! Landlock's rulesets.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};

use super::is_shortage;
use crate::{Confinement, FilePolicy, HiddenPaths, Reach};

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
    grant(ruleset, "/".as_ref(), grants)
}

/// `root` leads to the file system as the command will see it.
pub(super) fn for_command(root: &Path, files: &FilePolicy) -> io::Result<PreparedRuleset> {
    let ruleset = handling_writes().and_then(|ruleset| ruleset.handle_access(AccessFs::ReadFile));
    // The broker makes the other changes where something is protected. A socket there runs nothing.
    let write_grants = files.writable.iter().map(|path| match files.protected.may_protect(path) {
        true => (path.as_path(), AccessFs::MakeSock.into()),
        false => (path.as_path(), writes()),
    });
    let readable = readable_paths(&files.hidden)?;
    let read_grants = readable.iter().map(|path| (path.as_path(), AccessFs::ReadFile.into()));
    grant(ruleset.map_err(io::Error::other)?, root, write_grants.chain(read_grants))
}

/// Whether the command can make files beside a hidden one. No grant covers those, so the broker must
/// open them for reading too.
pub(super) fn lacks_new_files(files: &FilePolicy) -> bool {
    files
        .hidden
        .hidden
        .iter()
        .any(|path| path.parent().is_some_and(|folder| files.is_writable(folder)))
}

fn grant<'a>(
    ruleset: Ruleset,
    root: &Path,
    grants: impl Iterator<Item = (&'a Path, BitFlags<AccessFs>)>,
) -> io::Result<PreparedRuleset> {
    let root = open(root, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let mut ruleset = ruleset.create().map_err(io::Error::other)?;
    for (path, access) in DEVICES.iter().map(|path| (Path::new(path), writes())).chain(grants) {
        let file = match open_below(&root, path) {
            Ok(file) => file,
            Err(error) if is_shortage(&error) => return Err(error),
            Err(_) => continue,
        };
        let is_for_files = AccessFs::from_file(ABI::V3).contains(access);
        let access = if is_for_files || file.metadata()?.is_dir() {
            access
        } else {
            access & AccessFs::from_file(ABI::V3)
        };
        // The kernel takes no rule for a pipe, a socket or a namespace, and restricts none of them.
        if !access.is_empty() {
            let _ = (&mut ruleset).add_rule(PathBeneath::new(file, access));
        }
    }
    Ok(PreparedRuleset(ruleset))
}

fn open_below(root: &OwnedFd, path: &Path) -> io::Result<File> {
    let relative = Path::new(".").join(path.strip_prefix("/").unwrap_or(path));
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(openat2(root.as_fd(), &relative, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into())
}

/// Landlock only grants. So this is all that lies beside the way down to each hidden path, and the
/// visible paths that hold none.
fn readable_paths(paths: &HiddenPaths) -> io::Result<Vec<PathBuf>> {
    let parents: BTreeSet<&Path> =
        paths.hidden.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let mut candidates = paths.visible.clone();
    candidates.push("/".into());
    for folder in parents.iter().filter(|folder| !paths.hides(folder)) {
        match fs::read_dir(folder) {
            Ok(entries) => candidates.extend(entries.flatten().map(|entry| entry.path())),
            Err(error) if is_shortage(&error) => return Err(error),
            Err(_) => {}
        }
    }
    candidates.retain(|path| !parents.contains(path.as_path()) && !paths.hides(path));
    Ok(candidates)
}
