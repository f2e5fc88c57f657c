//! Holding an isolate to its memory, which V8 would enforce by aborting the process.
#![allow(unsafe_code, reason = "V8 takes its allocator and its handlers as C functions")]

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};

use v8::{OwnedIsolate, RustAllocatorVtable};

use super::callbacks::{give_up, with_run};
use crate::threads::Objection;

/// With less, V8 could fail before it had a program to blame.
const LEAST_HEAP: usize = 8 << 20;
/// What a program that is over its limit may use while it is being ended.
const ROOM_TO_UNWIND: usize = 32 << 20;

pub(super) fn new_isolate(memory: usize) -> OwnedIsolate {
    let room = Box::into_raw(Box::new(BufferRoom(AtomicUsize::new(memory))));
    // SAFETY: the table's functions take a `BufferRoom`, which lives until its `drop` is called.
    let allocator = unsafe { v8::new_rust_allocator(room, &BUFFERS) };
    let parameters = v8::CreateParams::default()
        .heap_limits(0, memory.max(LEAST_HEAP))
        .array_buffer_allocator(allocator.make_shared());
    let mut isolate = v8::Isolate::new(parameters);
    isolate.add_near_heap_limit_callback(near_limit, null_mut());
    isolate.set_oom_error_handler(exhausted);
    isolate
}

/// A list that is too long, as from `"ab".repeat(1e8).split("")`, aborts the process past every public
/// handler. V8's last step before that is to call its printer of stacks, which the platform sets.
pub(super) fn catch_oversized_lists() {
    unsafe extern "C" {
        /// `v8::base::SetPrintStackTrace`. The crate's version is pinned.
        #[link_name = "_ZN2v84base18SetPrintStackTraceEPFvvE"]
        safe fn set_stack_printer(printer: extern "C" fn());
    }
    extern "C" fn oversized() {
        give_up(Objection::Memory);
    }
    set_stack_printer(oversized);
}

extern "C" fn near_limit(_: *mut c_void, _current: usize, initial: usize) -> usize {
    with_run(|run| run.object(Objection::Memory));
    initial.saturating_add(ROOM_TO_UNWIND)
}

extern "C" fn exhausted(_location: *const c_char, _: &v8::OomDetails) {
    give_up(Objection::Memory);
}

/// The bytes left for `ArrayBuffer`s, which lie outside the heap.
struct BufferRoom(AtomicUsize);

static BUFFERS: RustAllocatorVtable<BufferRoom> = RustAllocatorVtable {
    allocate,
    allocate_uninitialized: allocate,
    free,
    drop: drop_room,
    max_allocation_size: None,
};

extern "C" fn allocate(room: &BufferRoom, length: usize) -> *mut c_void {
    let take = |left: usize| left.checked_sub(length);
    if room.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_err() {
        return null_mut();
    }
    // SAFETY: any size may be asked for.
    let buffer = unsafe { libc::calloc(length.max(1), 1) };
    if buffer.is_null() {
        room.0.fetch_add(length, Ordering::Relaxed);
    }
    buffer
}

unsafe extern "C" fn free(room: &BufferRoom, buffer: *mut c_void, length: usize) {
    room.0.fetch_add(length, Ordering::Relaxed);
    // SAFETY: V8 gives back, once, what `allocate` gave it.
    unsafe { libc::free(buffer) }
}

unsafe extern "C" fn drop_room(room: *const BufferRoom) {
    // SAFETY: it was boxed in `new_isolate`, and V8 has done with it.
    drop(unsafe { Box::from_raw(room.cast_mut()) });
}
