//! A thread's processor time, as any other thread can read it.
#![allow(unsafe_code, reason = "neither std nor rustix has another thread's clock")]

use std::time::Duration;

/// It reads as zero once its thread is gone.
#[derive(Clone, Copy)]
pub(super) struct ThreadClock(Id);

#[cfg(not(target_vendor = "apple"))]
type Id = libc::clockid_t;
#[cfg(target_vendor = "apple")]
type Id = libc::mach_port_t;

#[cfg(not(target_vendor = "apple"))]
impl ThreadClock {
    pub(super) fn of_this_thread() -> Self {
        let mut id = 0;
        // SAFETY: it writes only to `id`, and cannot fail for the calling thread.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut id) };
        Self(id)
    }

    pub(super) fn read(self) -> Duration {
        let mut time = libc::timespec::default();
        // SAFETY: it writes only to `time`.
        unsafe { libc::clock_gettime(self.0, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

#[cfg(target_vendor = "apple")]
impl ThreadClock {
    pub(super) fn of_this_thread() -> Self {
        // SAFETY: the calling thread is alive.
        Self(unsafe { libc::pthread_mach_thread_np(libc::pthread_self()) })
    }

    pub(super) fn read(self) -> Duration {
        let (flavor, mut count) = (libc::THREAD_BASIC_INFO as _, libc::THREAD_BASIC_INFO_COUNT);
        // SAFETY: it is all integers, of which the call writes no more than `count`.
        let info = unsafe {
            let mut info: libc::thread_basic_info = std::mem::zeroed();
            libc::thread_info(self.0, flavor, (&raw mut info).cast(), &mut count);
            info
        };
        let spans = [info.user_time, info.system_time].into_iter();
        spans.map(|it| Duration::new(it.seconds as u64, it.microseconds as u32 * 1000)).sum()
    }
}
