//! Having the kernel hold a process, and all that it starts, to a list of places that it may write.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::io;
use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub use linux::Prepared;
#[cfg(not(target_os = "linux"))]
pub use unsupported::Prepared;

/// What a process may do to the world.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    /// The files and folders that it may write. One that is missing is left out, and so is one whose
    /// path has a link in it, which an agent may have put there.
    pub writable: Vec<PathBuf>,
    /// What else it may do.
    pub reach: Reach,
    /// What it may not read, of all that its user can.
    pub blind: Option<Blind>,
}

/// The files that a process may not read. It may still see their names.
#[derive(Clone, Debug)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux confines"))]
pub struct Blind {
    pub(crate) hidden: Vec<PathBuf>,
    /// In view even inside one of those.
    pub(crate) project: PathBuf,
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

impl Confinement {
    /// One that may read all that its user can.
    pub fn new(writable: Vec<PathBuf>, reach: Reach) -> Self {
        Self { writable, reach, blind: None }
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
}
