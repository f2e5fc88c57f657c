//! Frames, under seeded property tests.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fmt::Debug;
use std::time::Duration;

use bincode::{Decode, Encode};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::workers::frame::{
    FrameDecoder, FrameError, HEADER_BYTES, MAX_FRAME_BYTES, MAX_GROWTH, encode,
};
use crate::workers::message::{HostToWorker, WorkerToHost};
use crate::{Event, Input, Limits, Program, ProgramOutcome};

thread_local! {
    static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
}

struct MeasuringAllocator;

#[global_allocator]
static ALLOCATOR: MeasuringAllocator = MeasuringAllocator;

// SAFETY: every request is forwarded unchanged to the system allocator.
#[allow(unsafe_code, reason = "an allocator cannot be written without")]
unsafe impl GlobalAlloc for MeasuringAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn text() -> impl Strategy<Value = String> {
    prop_oneof![3 => Just(String::new()), 6 => "(?s).{0,6}", 1 => "x{250,260}"]
}

fn host_message() -> impl Strategy<Value = HostToWorker> {
    let limits = any::<(Duration, usize, u32)>().prop_map(|(cpu, memory, concurrency)| Limits {
        cpu,
        memory,
        concurrency,
    });
    let store = prop_oneof![vec((text(), text()), 0..3), vec(Just(Default::default()), 0..30)];
    let program = (text(), vec(text(), 0..3), store, any::<(u32, u64)>(), limits).prop_map(
        |(source, tools, store, (seed, now), limits)| Program {
            source,
            tools,
            store,
            seed,
            now,
            limits,
        },
    );
    let input = prop_oneof![
        any::<u64>().prop_map(|now| Input::Tick { now }),
        (any::<(u32, u64)>(), prop::result::maybe_ok(text(), text()))
            .prop_map(|((call, now), result)| Input::Settled { call, result, now }),
    ];
    prop_oneof![
        (any::<u64>(), program).prop_map(|(id, program)| HostToWorker::Start(id, program)),
        (0..300u64, input).prop_map(|(id, input)| HostToWorker::Input(id, input)),
        any::<u64>().prop_map(HostToWorker::Halt),
        Just(HostToWorker::Ping),
    ]
}

fn worker_message() -> impl Strategy<Value = WorkerToHost> {
    let event = prop_oneof![
        (any::<u32>(), text(), text()).prop_map(|(call, tool, input)| Event::Call {
            call,
            tool,
            input
        }),
        text().prop_map(Event::Print),
        text().prop_map(Event::Image),
        (text(), text()).prop_map(|(key, json)| Event::Store { key, json }),
        any::<u64>().prop_map(Event::WakeAt),
        Just(Event::Returned),
        Just(Event::Idle),
        (prop::option::of(text()), vec(text(), 0..3))
            .prop_map(|(error, warnings)| Event::Ended(ProgramOutcome { error, warnings })),
    ];
    prop_oneof![
        8 => (0..300u64, event).prop_map(|(id, event)| WorkerToHost::Event(id, event)),
        1 => any::<u64>().prop_map(WorkerToHost::Stuck),
        1 => any::<u64>().prop_map(WorkerToHost::TooLarge),
        1 => Just(WorkerToHost::Ready(Default::default())),
        1 => Just(WorkerToHost::Pong),
    ]
}

fn read<'a, T: Decode<()>>(
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Vec<T>, FrameError> {
    let mut decoder = FrameDecoder::default();
    let mut messages = Vec::new();
    for piece in pieces {
        decoder.push(piece);
        while let Some(message) = decoder.next()? {
            messages.push(message);
        }
    }
    Ok(messages)
}

fn survives_any_split<T: Encode + Decode<()> + PartialEq + Debug>(messages: &[T]) {
    let stream = Vec::from_iter(messages.iter().flat_map(|message| encode(message).unwrap()));
    for at in 0..=stream.len() {
        assert_eq!(read::<T>([&stream[..at], &stream[at..]]).unwrap(), messages, "split at {at}");
    }
    assert_eq!(read::<T>(stream.chunks(1)).unwrap(), messages);
}

/// Decodes `stream` as each side would, checks the memory used, and returns whether either side
/// rejected it.
fn is_refused_cheaply(stream: &[u8]) -> bool {
    LARGEST_ALLOCATION.set(0);
    let is_refused =
        read::<HostToWorker>([stream]).is_err() | read::<WorkerToHost>([stream]).is_err();
    let largest = LARGEST_ALLOCATION.get();
    assert!(largest <= 1024 + MAX_GROWTH * stream.len(), "{largest} bytes for {stream:?}");
    is_refused
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes(), body].concat()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn host_messages_decode_wherever_the_stream_is_split(host_messages in vec(host_message(), 0..3)) {
        survives_any_split(&host_messages);
    }

    #[test]
    fn worker_messages_decode_wherever_the_stream_is_split(worker_messages in vec(worker_message(), 0..4)) {
        survives_any_split(&worker_messages);
    }

    #[test]
    fn garbage_never_panics_or_takes_much_memory(
        bytes in vec(prop_oneof![0..8u8, 250..=255u8, any::<u8>()], 0..40),
    ) {
        is_refused_cheaply(&bytes);
        is_refused_cheaply(&framed(&bytes));
    }

    #[test]
    fn a_false_length_anywhere_in_a_frame_never_panics_or_takes_much_memory(
        frame in prop_oneof![
            host_message().prop_map(|message| encode(&message)),
            worker_message().prop_map(|message| encode(&message)),
        ]
            .prop_map(Result::unwrap),
        claim in prop_oneof![1u64 << 16..1 << 27, any::<u64>()],
    ) {
        let body = &frame[HEADER_BYTES..];
        let claim = encode(&claim).unwrap();
        for at in 0..body.len().min(40) {
            is_refused_cheaply(&framed(&[&body[..at], &claim[HEADER_BYTES..], &body[at + 1..]].concat()));
        }
    }

    #[test]
    fn a_frame_with_a_byte_too_few_or_too_many_is_refused(worker_message in worker_message()) {
        let body = encode(&worker_message).unwrap().split_off(HEADER_BYTES);
        prop_assert!(read::<WorkerToHost>([&*framed(&body[..body.len() - 1])]).is_err());
        prop_assert!(read::<WorkerToHost>([&*framed(&[&*body, &[0]].concat())]).is_err());
    }

    #[test]
    fn a_header_is_refused_at_once_if_too_large_and_else_reserves_nothing(
        length in prop_oneof![1..=u32::MAX, MAX_FRAME_BYTES as u32 - 1..MAX_FRAME_BYTES as u32 + 2],
    ) {
        prop_assert_eq!(is_refused_cheaply(&length.to_le_bytes()), length as usize > MAX_FRAME_BYTES);
    }
}
