//! A clock of one thread's processor time that other threads can read.
#![allow(unsafe_code, reason = "neither std nor rustix has another thread's clock")]

use std::time::Duration;

/// Reads as zero after its thread has exited.
#[derive(Clone, Copy)]
pub(super) struct ThreadClock(ClockId);

#[cfg(not(target_vendor = "apple"))]
type ClockId = libc::clockid_t;
#[cfg(target_vendor = "apple")]
type ClockId = libc::mach_port_t;

#[cfg(not(target_vendor = "apple"))]
impl ThreadClock {
    pub(super) fn for_current_thread() -> Self {
        let mut id = 0;
        // SAFETY: the call writes only to `id`, and cannot fail for the calling thread.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut id) };
        Self(id)
    }

    pub(super) fn read(self) -> Duration {
        let mut time = libc::timespec::default();
        // SAFETY: the call writes only to `time`.
        unsafe { libc::clock_gettime(self.0, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

#[cfg(target_vendor = "apple")]
impl ThreadClock {
    pub(super) fn for_current_thread() -> Self {
        // SAFETY: the calling thread is alive.
        Self(unsafe { libc::pthread_mach_thread_np(libc::pthread_self()) })
    }

    pub(super) fn read(self) -> Duration {
        let flavor = libc::THREAD_BASIC_INFO as _;
        let mut count = libc::THREAD_BASIC_INFO_COUNT;
        // SAFETY: the struct holds only integers, and the call writes at most `count` of them.
        let info = unsafe {
            let mut info: libc::thread_basic_info = std::mem::zeroed();
            libc::thread_info(self.0, flavor, (&raw mut info).cast(), &mut count);
            info
        };
        let spans = [info.user_time, info.system_time].into_iter();
        spans.map(|span| Duration::new(span.seconds as u64, span.microseconds as u32 * 1000)).sum()
    }
}
