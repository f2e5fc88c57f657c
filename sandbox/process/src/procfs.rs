//! Reads information about processes from `/proc`.

use rustix::process::Pid;

pub(crate) fn all_processes() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?))
}

pub(crate) fn session_of(process: Pid) -> Option<Pid> {
    // A kernel thread's session is 0, which rustix's getsid cannot return.
    let process = nix::unistd::Pid::from_raw(process.as_raw_pid());
    Pid::from_raw(nix::unistd::getsid(Some(process)).ok()?.as_raw())
}

/// A file of `Name: value` lines about a process, such as `/proc/PID/status`.
pub(crate) struct ProcFile(String);

impl ProcFile {
    pub(crate) fn read(process: Pid, file: &str) -> std::io::Result<Self> {
        Self::read_path(format!("/proc/{}/{file}", process.as_raw_pid()))
    }

    pub(crate) fn read_path(path: impl AsRef<std::path::Path>) -> std::io::Result<Self> {
        // These files report no size, so a buffer that grows from nothing would take many reads.
        let mut bytes = Vec::with_capacity(4096);
        std::io::Read::read_to_end(&mut std::fs::File::open(path)?, &mut bytes)?;
        Ok(Self(String::from_utf8_lossy(&bytes).into()))
    }

    pub(crate) fn words(&self, name: &str) -> impl Iterator<Item = &str> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_default().split_whitespace()
    }

    pub(crate) fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.words(name).next()?.parse().ok()
    }

    pub(crate) fn process(&self, name: &str) -> Option<Pid> {
        Pid::from_raw(self.number(name)?)
    }
}
