//! Restricts Troupe's own work, such as its git commands and file tools, to the paths that it must
//! write.

use std::io;
use std::path::PathBuf;

/// Limits on a process or thread. It may still read everything that its user can.
#[derive(Clone, Debug, Default)]
pub struct WriteConfinement {
    /// The files and folders that may be written. A missing path is skipped, and so is a path
    /// through a link, which an agent may have put there.
    pub writable: Vec<PathBuf>,
    /// What else is allowed.
    pub extra_access: ExtraAccess,
}

/// What a confined process may do besides reading and writing, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum ExtraAccess {
    /// Nothing more.
    #[default]
    None,
    /// Change files' modes, owners and times, anywhere.
    Attributes,
    /// Also open sockets, and signal other processes.
    NetworkAndSignals,
}

/// Confines the calling thread permanently. Entering makes only raw system calls, and does not
/// allocate.
pub(crate) struct PreparedConfinement(Box<dyn Fn() -> io::Result<()> + Send + Sync>);

impl PreparedConfinement {
    pub(crate) fn enter(&self) -> io::Result<()> {
        self.0()
    }
}

impl WriteConfinement {
    /// Creates a confinement that allows writing `writable`.
    pub fn new(writable: Vec<PathBuf>, reach: ExtraAccess) -> Self {
        Self { writable, extra_access: reach }
    }

    /// Whether this system has Landlock, which confinement requires.
    pub fn is_supported() -> bool {
        #[cfg(target_os = "linux")]
        return crate::kernel::landlock::is_supported();
        #[cfg(not(target_os = "linux"))]
        false
    }

    /// Runs `work` on a confined thread, so that no link or race can redirect its writes.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let prepared = self.prepare()?;
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new()
                .spawn_scoped(scope, || prepared.enter().map(|()| work()))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Does everything that allocates, so that the rest can be done between fork and exec.
    #[cfg(target_os = "linux")]
    pub(crate) fn prepare(&self) -> io::Result<PreparedConfinement> {
        let is_isolated = self.extra_access < ExtraAccess::NetworkAndSignals;
        let ruleset = crate::kernel::landlock::for_own_work(&self.writable, is_isolated)?;
        let filter = is_isolated.then(|| self.seccomp_filter());
        Ok(PreparedConfinement(Box::new(move || {
            ruleset.enter()?;
            if let Some(filter) = &filter {
                filter.install()?;
            }
            Ok(())
        })))
    }

    /// Troupe's own work has no broker, so this filter only refuses calls.
    #[cfg(target_os = "linux")]
    fn seccomp_filter(&self) -> crate::kernel::seccomp::Filter {
        use crate::kernel::seccomp::{FilterBuilder, SeccompAction};
        use crate::kernel::syscalls;

        let mut builder = FilterBuilder::default();
        builder.always(syscalls::UNINSPECTABLE_CALLS, SeccompAction::Fail(libc::ENOSYS));
        builder.always(&[libc::SYS_socket], SeccompAction::Fail(libc::EACCES));
        if self.extra_access < ExtraAccess::Attributes {
            let calls = syscalls::attribute_calls().chain([libc::SYS_truncate]);
            builder.always(&Vec::from_iter(calls), SeccompAction::Fail(libc::EACCES));
        }
        builder.build()
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn prepare(&self) -> io::Result<PreparedConfinement> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
