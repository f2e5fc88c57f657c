//! Hides this process's environment variables from other processes.
//!
//! The system shows a process's initial environment, as in `/proc/PID/environ`, where a command at
//! `--auto high` could read the API keys. Which variables are keys is known only once a config has
//! been read, and by then other threads use the environment. So all are hidden, at the start.

use std::ffi::{CString, OsStr};

/// These hold no secret, and help to tell Troupe processes apart in a process list.
const VISIBLE_VARIABLES: [&str; 6] = ["HOME", "PATH", "TMPDIR", "TROUPE_HOME", "TROUPE_LOG", "TZ"];

/// Blanks the values that the system shows. This process and its children still have them.
///
/// # Safety
///
/// The process must have no other thread.
#[allow(unsafe_code, reason = "the C library's environment has no lock")]
pub(crate) unsafe fn hide_from_other_processes() {
    for (name, _) in std::env::vars_os() {
        if !VISIBLE_VARIABLES.iter().any(|visible| name == *visible) {
            // SAFETY: the caller has no other thread.
            unsafe { hide_variable(&name) };
        }
    }
}

/// Setting a variable moves its value to the heap, so the original bytes can be zeroed.
#[allow(unsafe_code, reason = "only the C library knows where a value is kept")]
unsafe fn hide_variable(name: &OsStr) {
    let name_bytes = name.as_encoded_bytes();
    let Ok(c_name) = CString::new(name_bytes) else { return };
    let Some(value) = std::env::var_os(name) else { return };
    if name_bytes.is_empty() || name_bytes.contains(&b'=') {
        return;
    }
    // SAFETY: no other thread uses the environment. The original value is writable, ends with a
    // NUL, is never freed, and is overwritten only once the environment no longer points to it.
    unsafe {
        let original = libc::getenv(c_name.as_ptr());
        std::env::set_var(name, value);
        if !original.is_null() && original != libc::getenv(c_name.as_ptr()) {
            original.write_bytes(0, libc::strlen(original));
        }
    }
}
