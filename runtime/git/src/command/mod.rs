//! Runs the `git` command under confinement, and parses its output.

pub(crate) mod diff;
pub(crate) mod git;
pub(crate) mod latest_scans;
pub(crate) mod runner;
pub(crate) mod status;
mod unconfined;
