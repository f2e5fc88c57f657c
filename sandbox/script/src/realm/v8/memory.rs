//! Enforces an isolate's memory limit, which V8 by itself would do by aborting the process.
#![allow(unsafe_code, reason = "V8 takes its allocator and its handlers as C functions")]

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};

use v8::{OwnedIsolate, RustAllocatorVtable};

use super::callbacks::{abandon_thread, with_current_run};
use crate::control::AbortReason;

/// With a smaller heap, V8 could run out of memory before any program had started.
const MIN_HEAP_BYTES: usize = 8 << 20;
/// The extra heap that a program over its limit may use while it is being terminated.
const UNWIND_HEAP_BYTES: usize = 32 << 20;

pub(super) fn new_isolate(memory: usize) -> OwnedIsolate {
    let budget = Box::into_raw(Box::new(BufferBudget(AtomicUsize::new(memory))));
    // SAFETY: the table's functions take a `BufferBudget`, which lives until its `drop` is called.
    let allocator = unsafe { v8::new_rust_allocator(budget, &BUFFERS) };
    let parameters = v8::CreateParams::default()
        .heap_limits(0, memory.max(MIN_HEAP_BYTES))
        .array_buffer_allocator(allocator.make_shared());
    let mut isolate = v8::Isolate::new(parameters);
    isolate.add_near_heap_limit_callback(on_near_heap_limit, null_mut());
    isolate.set_oom_error_handler(on_out_of_memory);
    isolate
}

/// Installs a handler for arrays that are too long, as from `"ab".repeat(1e8).split("")`.
///
/// V8 aborts the process on these without calling any public handler. Its last step before that is
/// to call the stack trace printer, so this replaces the printer that the platform sets.
pub(super) fn catch_oversized_lists() {
    unsafe extern "C" {
        /// `v8::base::SetPrintStackTrace`. The crate's version is pinned.
        #[link_name = "_ZN2v84base18SetPrintStackTraceEPFvvE"]
        safe fn set_stack_printer(printer: extern "C" fn());
    }
    extern "C" fn oversized() {
        abandon_thread(AbortReason::Memory);
    }
    set_stack_printer(oversized);
}

extern "C" fn on_near_heap_limit(_: *mut c_void, _current: usize, initial: usize) -> usize {
    with_current_run(|run| run.abort(AbortReason::Memory));
    initial.saturating_add(UNWIND_HEAP_BYTES)
}

extern "C" fn on_out_of_memory(_location: *const c_char, _: &v8::OomDetails) {
    abandon_thread(AbortReason::Memory);
}

/// The bytes left for `ArrayBuffer`s, which lie outside the heap.
struct BufferBudget(AtomicUsize);

static BUFFERS: RustAllocatorVtable<BufferBudget> = RustAllocatorVtable {
    allocate,
    allocate_uninitialized: allocate,
    free,
    drop: drop_budget,
    max_allocation_size: None,
};

extern "C" fn allocate(budget: &BufferBudget, length: usize) -> *mut c_void {
    let take = |left: usize| left.checked_sub(length);
    if budget.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_err() {
        return null_mut();
    }
    // SAFETY: `calloc` accepts any size.
    let buffer = unsafe { libc::calloc(length.max(1), 1) };
    if buffer.is_null() {
        budget.0.fetch_add(length, Ordering::Relaxed);
    }
    buffer
}

unsafe extern "C" fn free(budget: &BufferBudget, buffer: *mut c_void, length: usize) {
    budget.0.fetch_add(length, Ordering::Relaxed);
    // SAFETY: V8 frees each buffer from `allocate` exactly once.
    unsafe { libc::free(buffer) }
}

unsafe extern "C" fn drop_budget(budget: *const BufferBudget) {
    // SAFETY: `new_isolate` boxed the value, and V8 has finished with it.
    drop(unsafe { Box::from_raw(budget.cast_mut()) });
}
