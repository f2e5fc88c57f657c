//! Holding Troupe's own work, such as its git commands and file tools, to the places that it must write.

use std::io;
use std::path::PathBuf;

/// What a process or a thread may do to the world. It may read all that its user can.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    /// The files and folders that it may write. One that is missing is left out, and so is one whose
    /// path has a link in it, which an agent may have put there.
    pub writable: Vec<PathBuf>,
    /// What else it may do.
    pub reach: Reach,
}

/// What a process may do beside reading and writing, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Reach {
    /// Nothing.
    #[default]
    Nothing,
    /// Change files' modes, owners and times, anywhere.
    Attributes,
    /// Also open sockets, and signal other processes.
    Others,
}

/// Confines the calling thread for good. It makes bare system calls, and does not allocate.
pub(crate) struct PreparedConfinement(Box<dyn Fn() -> io::Result<()> + Send + Sync>);

impl PreparedConfinement {
    pub(crate) fn enter(&self) -> io::Result<()> {
        self.0()
    }
}

impl Confinement {
    /// One that may write `writable`.
    pub fn new(writable: Vec<PathBuf>, reach: Reach) -> Self {
        Self { writable, reach }
    }

    /// Whether this system has Landlock, which it takes.
    pub fn is_supported() -> bool {
        #[cfg(target_os = "linux")]
        return crate::linux::landlock::is_supported();
        #[cfg(not(target_os = "linux"))]
        false
    }

    /// Runs `work` on a thread that is confined, so that no link or race can lead it elsewhere.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let prepared = self.prepare()?;
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new()
                .spawn_scoped(scope, || prepared.enter().map(|()| work()))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Does all that allocates, so that the rest can be done between fork and exec.
    #[cfg(target_os = "linux")]
    pub(crate) fn prepare(&self) -> io::Result<PreparedConfinement> {
        use crate::linux::{filter, landlock};
        let ruleset = landlock::for_own_work(self)?;
        let filter = (self.reach < Reach::Others).then(|| filter::for_own_work(self.reach));
        Ok(PreparedConfinement(Box::new(move || {
            ruleset.enter()?;
            filter.as_ref().map_or(Ok(()), |filter| filter.install())
        })))
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn prepare(&self) -> io::Result<PreparedConfinement> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
