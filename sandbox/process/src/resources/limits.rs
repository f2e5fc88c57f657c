//! The system's limits on this process's descriptors and threads.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, getuid, setrlimit};

/// The limits to try, in order. Some systems refuse an unlimited number of open files, and macOS
/// may refuse more than the last.
const OPEN_FILE_LIMITS: [u64; 4] = [1 << 20, 60 << 10, 24 << 10, 10 << 10];
/// How many descriptors one `poll` checks.
const POLL_BATCH_SIZE: usize = 256;

/// Stands for no limit on threads.
const MAX_THREADS: usize = 1 << 20;
/// With a limit at least this high, counting the user's other threads is not worth the time.
const COUNT_THREADS_BELOW: usize = 8192;
/// The most threads that Tokio, the Script workers and the rest of the process keep for themselves.
const MAX_OWN_THREADS: usize = 128;
/// Other processes may have ended threads since they were counted, so a few Scripts may always
/// overlap.
const MIN_WORK_THREADS: usize = 8;
/// Each blocking thread costs a stack and an arena, and a fleet would start as many as it may.
const MAX_BLOCKING_THREADS: usize = 64;

/// A limit on open files, as it was before it was raised.
#[derive(Clone, Copy, Debug)]
pub struct FileLimit(pub(crate) Rlimit);

impl FileLimit {
    /// Raises this process's limit as far as possible, and returns the limit that it started with.
    pub fn raise() -> Self {
        static FIRST: OnceLock<Rlimit> = OnceLock::new();
        let before = *FIRST.get_or_init(|| getrlimit(Resource::Nofile));
        for limit in OPEN_FILE_LIMITS {
            let limit = limit.min(before.maximum.unwrap_or(u64::MAX));
            let is_higher = before.current.is_some_and(|current| current < limit);
            if is_higher
                && setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..before }).is_ok()
            {
                break;
            }
        }
        Self(before)
    }

    /// How many files this process may have open.
    pub fn current() -> usize {
        getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(OPEN_FILE_LIMITS[0]) as usize
    }

    /// Whether `wanted` more files could be opened now. The check opens none, so it takes none from
    /// other work.
    pub(super) fn has_free(wanted: usize) -> bool {
        // The system gives out the lowest numbers first, so the free ones are at the top.
        let mut end = Self::current();
        let mut free = 0;
        while free < wanted && end > 0 {
            let start = end.saturating_sub(wanted.min(POLL_BATCH_SIZE));
            free += count_closed(start..end);
            end = start;
        }
        free >= wanted
    }
}

#[allow(unsafe_code, reason = "safe wrappers take only descriptors that are open")]
fn count_closed(numbers: std::ops::Range<usize>) -> usize {
    let entry = |number| libc::pollfd { fd: number as i32, events: libc::POLLIN, revents: 0 };
    let mut entries = Vec::from_iter(numbers.map(entry));
    // SAFETY: `poll` writes only within `entries`, and changes nothing about a descriptor.
    if unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as libc::nfds_t, 0) } < 0 {
        return entries.len();
    }
    entries.iter().filter(|entry| entry.revents & libc::POLLNVAL != 0).count()
}

/// How many more threads and processes this process could start, when that was first measured.
#[derive(Clone, Copy, Debug)]
pub struct ThreadLimit(usize);

impl ThreadLimit {
    /// The lower of what `ulimit -u` and the process's control groups leave.
    pub fn for_current_process() -> Self {
        static FIRST: OnceLock<usize> = OnceLock::new();
        Self(*FIRST.get_or_init(|| {
            let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
            available_to_user().min(available_in_cgroups(&groups, "/sys/fs/cgroup".as_ref()))
        }))
    }

    /// Whether the limit is low enough that the process should keep fewer threads for itself.
    pub fn is_low(self) -> bool {
        self.blocking_threads() < MAX_BLOCKING_THREADS
    }

    /// How many worker threads Tokio should have, at most `wanted`.
    pub fn async_threads(self, wanted: usize) -> usize {
        wanted.min((self.0 / 16).max(2))
    }

    /// How many blocking threads Tokio should have, for file work.
    pub fn blocking_threads(self) -> usize {
        (self.0 / 8).clamp(4, MAX_BLOCKING_THREADS)
    }

    /// How many Script workers fit in the limit. Each has four threads before it runs anything.
    pub fn script_workers(self) -> usize {
        (self.0 / 32).max(1)
    }

    /// How many threads are left for the work that takes permits.
    pub(super) fn for_work(self) -> usize {
        (self.0 - (self.0 / 2).min(MAX_OWN_THREADS)).max(MIN_WORK_THREADS)
    }
}

/// The threads left under `RLIMIT_NPROC`, which counts all of a user's processes and does not apply
/// to root.
fn available_to_user() -> usize {
    let limit = getrlimit(Resource::Nproc).current.filter(|_| !getuid().is_root());
    let limit = limit.unwrap_or(u64::MAX).min(MAX_THREADS as u64) as usize;
    if limit >= COUNT_THREADS_BELOW {
        return limit;
    }

    let mut used = 0;
    for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let is_process = process.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit);
        if is_process && process.metadata().is_ok_and(|folder| folder.uid() == getuid().as_raw()) {
            used += fs::read_dir(process.path().join("task")).map_or(0, Iterator::count);
        }
    }
    limit.saturating_sub(used)
}

/// The threads left under the control groups' `pids.max`. `groups` has a line `ID:CONTROLLERS:PATH`
/// for each hierarchy. Version 2 names no controllers.
fn available_in_cgroups(groups: &str, mounts: &Path) -> usize {
    let number = |file: PathBuf| fs::read_to_string(file).ok()?.trim().parse::<usize>().ok();
    let mut available = MAX_THREADS;
    for line in groups.lines() {
        let (mount, group) = match Vec::from_iter(line.splitn(3, ':'))[..] {
            [_, "", group] => (mounts.to_owned(), group),
            [_, "pids", group] => (mounts.join("pids"), group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let folder = mount.join(group);
            if let Some(max) = number(folder.join("pids.max")) {
                let used = number(folder.join("pids.current")).unwrap_or_default();
                available = available.min(max.saturating_sub(used));
            }
        }
    }
    available
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fullest_control_group_above_the_process_sets_its_limit() {
        let mounts = tempfile::tempdir().unwrap();
        for (group, max, used) in
            [("a", "100", "70"), ("a/b", "50", "10"), ("a/b/c", "max", "1"), ("pids/d", "9", "2")]
        {
            let folder = mounts.path().join(group);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("pids.max"), format!("{max}\n")).unwrap();
            fs::write(folder.join("pids.current"), format!("{used}\n")).unwrap();
        }
        assert_eq!(available_in_cgroups("0::/a/b/c\n", mounts.path()), 30);
        assert_eq!(available_in_cgroups("8:pids:/d\n4:memory:/a\n0::/\n", mounts.path()), 7);
        assert_eq!(available_in_cgroups("", mounts.path()), MAX_THREADS);
    }

    #[test]
    fn open_descriptors_are_not_counted_as_free() {
        let file = tempfile::tempfile().unwrap();
        let number = std::os::fd::AsRawFd::as_raw_fd(&file) as usize;
        assert_eq!(count_closed(number..number + 1), 0);
        assert!(FileLimit::has_free(8) && !FileLimit::has_free(FileLimit::current()));
    }
}
