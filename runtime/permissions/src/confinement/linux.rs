//! Landlock for writes and signals, and seccomp for what that does not control.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::{Blind, Confinement, Reach};

/// What any program may write. `/dev/stdout` and its like lead to pipes, which are not restricted.
const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty"];
/// A ring would make system calls that no filter sees.
const SOCKETS: [i64; 2] = [libc::SYS_socket, libc::SYS_io_uring_setup];
const ATTRIBUTES: &[i64] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_truncate,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    // fchmodat2, setxattrat, removexattrat and file_setattr, which have one number on every processor.
    452,
    463,
    466,
    469,
];
#[cfg(target_arch = "x86_64")]
const OLD_ATTRIBUTES: &[i64] = &[
    libc::SYS_chmod,
    libc::SYS_chown,
    libc::SYS_lchown,
    libc::SYS_utime,
    libc::SYS_utimes,
    libc::SYS_futimesat,
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_ATTRIBUTES: &[i64] = &[];

/// A confinement that is ready to be entered.
pub struct Prepared(RulesetCreated, Option<BpfProgram>);

/// Before this, no file could be moved between folders, which every build does.
fn oldest() -> Result<Ruleset, RulesetError> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    Ok(ruleset
        .handle_access(AccessFs::from_write(ABI::V2))?
        .set_compatibility(CompatLevel::BestEffort))
}

impl Confinement {
    /// Why this system cannot confine, if it cannot.
    pub fn obstacle() -> Option<&'static str> {
        oldest().err().map(|_| "it takes Linux 5.19 or later, with Landlock enabled")
    }

    /// Does all that allocates, so that the rest can be done between fork and exec.
    pub fn prepare(&self) -> io::Result<Prepared> {
        let filter = (self.reach < Reach::Others).then(|| self.filter()).transpose();
        Ok(Prepared(self.ruleset().map_err(io::Error::other)?, filter.map_err(io::Error::other)?))
    }

    fn ruleset(&self) -> Result<RulesetCreated, RulesetError> {
        let writes = AccessFs::from_write(ABI::V3);
        let mut ruleset = oldest()?.handle_access(writes)?;
        if self.reach < Reach::Others {
            ruleset = ruleset.scope(Scope::from_all(ABI::V6))?;
        }
        if self.blind.is_some() {
            ruleset = ruleset.handle_access(AccessFs::ReadFile)?;
        }
        // Whoever may make a device can reach a disk through it.
        let granted = writes & !(AccessFs::MakeBlock | AccessFs::MakeChar);
        let paths = DEVICES.iter().map(Path::new).chain(self.writable.iter().map(AsRef::as_ref));
        let in_view = self.blind.as_ref().map(|it| it.in_view(&self.writable)).unwrap_or_default();
        let reads = in_view.iter().map(|path| (path.as_path(), AccessFs::ReadFile.into()));
        let grants = paths.map(|path| (path, granted)).chain(reads);
        ruleset.create()?.add_rules(grants.filter_map(|(path, granted)| {
            let (flags, resolve) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
            let file = File::from(openat2(CWD, path, flags, Mode::empty(), resolve).ok()?);
            let is_folder = file.metadata().ok()?.is_dir();
            let access = if is_folder { granted } else { granted & AccessFs::from_file(ABI::V3) };
            Some(Ok::<_, RulesetError>(PathBeneath::new(file, access)))
        }))
    }

    fn filter(&self) -> Result<BpfProgram, seccompiler::BackendError> {
        let attributes =
            ATTRIBUTES.iter().chain(OLD_ATTRIBUTES).filter(|_| self.reach < Reach::Attributes);
        let calls = SOCKETS.iter().chain(attributes).map(|&call| (call, Vec::new())).collect();
        let (refusal, processor) =
            (SeccompAction::Errno(libc::EACCES as u32), std::env::consts::ARCH.try_into()?);
        SeccompFilter::new(calls, SeccompAction::Allow, refusal, processor)?.try_into()
    }
}

impl Blind {
    /// Landlock only grants. So this is all that lies beside the way down to each hidden path, and the
    /// process's own places that hold none.
    fn in_view(&self, writable: &[PathBuf]) -> Vec<PathBuf> {
        let is_hidden = |path: &Path| self.hidden.iter().any(|it| path.starts_with(it));
        let ways = self.hidden.iter().flat_map(|path| path.ancestors().skip(1));
        let ways = BTreeSet::from_iter(ways.filter(|it| !is_hidden(it)));
        let entries = ways.iter().flat_map(fs::read_dir).flatten().flatten().map(|it| it.path());
        let own = writable.iter().chain([&self.project]).cloned();
        let all = entries.filter(|it| !is_hidden(it)).chain(own);
        all.filter(|it| !ways.contains(it.as_path())).collect()
    }
}

impl Prepared {
    /// Confines the calling thread for good. It makes bare system calls, and neither allocates nor
    /// changes `self`, which a child may share with its parent.
    pub fn enter(&self) -> io::Result<()> {
        let status = self.0.try_clone()?.restrict_self();
        let is_held = matches!(status, Ok(status) if status.ruleset != RulesetStatus::NotEnforced)
            && self.1.as_ref().is_none_or(|filter| seccompiler::apply_filter(filter).is_ok());
        if is_held { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }
}
