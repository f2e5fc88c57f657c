//! Runs shell commands: their environment, confinement, output and clean-up.

mod capture;
mod check;
pub(crate) mod confinement;
pub(crate) mod environment;
mod orphans;
mod process;
mod sandbox_test;
pub(crate) mod terminal;

pub use capture::OutputCapture;
pub use check::{CheckFailed, UserCommand};
pub(crate) use orphans::OrphanProcesses;
pub(crate) use process::{
    CommandSpec, NON_INTERACTIVE_VARIABLES, OutputSinks, Process, TERMINATION_GRACE,
};
pub use sandbox_test::SandboxSelfTest;
pub use terminal::Terminals;
