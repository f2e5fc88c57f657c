//! Processes, as `/proc` shows them.

use std::fs;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Process(pub(crate) u32);

impl Process {
    pub(crate) fn own() -> Self {
        Self(std::process::id())
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Self))
    }

    /// Returns a number from the process's status, such as `VmRSS` in KB, or 0 if the process has
    /// ended.
    pub(crate) fn status(self, field: &str) -> u64 {
        let status = fs::read_to_string(self.path("status")).unwrap_or_default();
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.and_then(|value| value.split_whitespace().next()?.parse().ok()).unwrap_or(0)
    }

    pub(crate) fn descriptors(self) -> u64 {
        fs::read_dir(self.path("fd")).map_or(0, |entries| entries.count() as u64)
    }

    pub(crate) fn children(self) -> Vec<Self> {
        Self::all().filter(|process| process.status("PPid") == u64::from(self.0)).collect()
    }

    /// Returns the target of a link such as `cwd` or `exe`.
    pub(crate) fn link(self, name: &str) -> Option<PathBuf> {
        fs::read_link(self.path(name)).ok()
    }

    /// Returns the processor time of the children that the process has waited for, in milliseconds.
    pub(crate) fn children_time(self) -> f64 {
        let stat = fs::read_to_string(self.path("stat")).unwrap();
        let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(13).take(2);
        ticks.map(|field| field.parse::<f64>().unwrap() * 10.0).sum()
    }

    fn path(self, name: &str) -> String {
        format!("/proc/{}/{name}", self.0)
    }
}
