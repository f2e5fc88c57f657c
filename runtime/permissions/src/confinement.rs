//! Having the kernel hold a process, and all that it starts, to a list of places that it may write.

use std::io;
use std::path::PathBuf;

/// What a process may do to the world. It may read whatever its user can.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    /// The files and folders that it may write. One that is missing is left out, and so is one whose
    /// path has a link in it, which an agent may have put there.
    pub writable: Vec<PathBuf>,
    /// Whether it is also kept from TCP, from Unix sockets, and from signalling other processes.
    pub is_isolated: bool,
}

/// A confinement that the kernel has accepted.
pub struct Prepared(#[cfg(target_os = "linux")] Option<landlock::RulesetCreated>);

impl Confinement {
    /// Runs `work` on a thread that is confined, so that no link or race can lead it elsewhere.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let mut prepared = self.prepare()?;
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new()
                .spawn_scoped(scope, || prepared.enter().map(|()| work()))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::File;
    use std::path::Path;

    use landlock::{
        ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, PathBeneath, Ruleset,
        RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
    };
    use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

    use super::{Confinement, Prepared, io};

    /// What any program may write. `/dev/stdout` and its like lead to pipes, which are not restricted.
    const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty"];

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
            let build = || {
                let mut writes = AccessFs::from_write(ABI::V3);
                let mut ruleset = oldest()?;
                if self.is_isolated {
                    writes |= AccessFs::ResolveUnix;
                    ruleset = ruleset
                        .handle_access(AccessNet::from_all(ABI::V4))?
                        .scope(Scope::from_all(ABI::V6))?;
                }
                // Whoever may make a device can reach a disk through it.
                let granted = writes & !(AccessFs::MakeBlock | AccessFs::MakeChar);
                let paths =
                    DEVICES.iter().map(Path::new).chain(self.writable.iter().map(AsRef::as_ref));
                ruleset.handle_access(writes)?.create()?.add_rules(paths.filter_map(|path| {
                    let (flags, resolve) =
                        (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
                    let file = File::from(openat2(CWD, path, flags, Mode::empty(), resolve).ok()?);
                    let is_folder = file.metadata().ok()?.is_dir();
                    let access =
                        if is_folder { granted } else { granted & AccessFs::from_file(ABI::V9) };
                    Some(Ok::<_, RulesetError>(PathBeneath::new(file, access)))
                }))
            };
            build().map(|ruleset| Prepared(Some(ruleset))).map_err(io::Error::other)
        }
    }

    impl Prepared {
        /// Confines the calling thread for good. It makes two system calls, and allocates nothing.
        pub fn enter(&mut self) -> io::Result<()> {
            match self.0.take().map(landlock::RulesetCreated::restrict_self) {
                Some(Ok(status)) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
                _ => Err(io::ErrorKind::PermissionDenied.into()),
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl Confinement {
    /// Why this system cannot confine.
    pub fn obstacle() -> Option<&'static str> {
        Some("only Linux is supported")
    }

    /// Fails.
    pub fn prepare(&self) -> io::Result<Prepared> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(not(target_os = "linux"))]
impl Prepared {
    /// Fails.
    pub fn enter(&mut self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
