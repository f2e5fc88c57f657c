//! The restrictions that a worker puts on itself before it runs any program.

#[cfg(target_os = "linux")]
pub(crate) mod linux;

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::WorkerConfinement;

/// Closes every descriptor except the standard three. The host may have inherited some and passed
/// them on.
#[allow(unsafe_code, reason = "nothing in std owns a descriptor that was inherited")]
pub(super) fn close_inherited_descriptors() {
    let open = std::fs::read_dir("/proc/self/fd").or_else(|_| std::fs::read_dir("/dev/fd"));
    let names = open.into_iter().flatten().flatten().map(|entry| entry.file_name());
    let numbers = Vec::from_iter(names.filter_map(|name| name.to_str()?.parse().ok()));
    for number in numbers.into_iter().filter(|&number| number > 2) {
        // SAFETY: `main` has only just begun, so nothing uses the descriptor.
        unsafe { libc::close(number) };
    }
}

/// Makes the C library load the host's time zone before files are denied, so that `Date` behaves as
/// it does in threads.
#[allow(unsafe_code, reason = "the C library takes a time zone only from the environment")]
pub(super) fn load_time_zone(variables: &[(String, String)]) {
    // SAFETY: `main` has only begun, so no other thread reads the environment.
    unsafe {
        for (name, value) in variables {
            std::env::set_var(name, value);
        }
        libc::localtime_r(&0, &mut std::mem::zeroed());
    }
}

/// Applies every restriction that this system supports. Must be called before any thread starts.
pub(super) fn lock_down() -> WorkerConfinement {
    // A core file would hold what programs had read.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    #[cfg(target_os = "linux")]
    return linux::lock_down();
    #[cfg(not(target_os = "linux"))]
    WorkerConfinement::default()
}
