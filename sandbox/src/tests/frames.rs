//! Frames, under seeded property tests.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fmt::Debug;
use std::time::Duration;

use bincode::{Decode, Encode};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::workers::frame::{FrameError, HEADER, MAX_FRAME, MAX_GROWTH, Unframer, encode};
use crate::workers::message::{Order, Report};
use crate::{Ending, Event, Input, Limits, Program};

thread_local! {
    static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
}

struct Measuring;

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

// SAFETY: it only passes each request on.
#[allow(unsafe_code, reason = "an allocator cannot be written without")]
unsafe impl GlobalAlloc for Measuring {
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

fn order() -> impl Strategy<Value = Order> {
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
        (any::<u64>(), program).prop_map(|(id, program)| Order::Start(id, program)),
        (0..300u64, input).prop_map(|(id, input)| Order::Input(id, input)),
        any::<u64>().prop_map(Order::Halt),
        Just(Order::Ping),
    ]
}

fn report() -> impl Strategy<Value = Report> {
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
            .prop_map(|(error, warnings)| Event::Ended(Ending { error, warnings })),
    ];
    prop_oneof![
        8 => (0..300u64, event).prop_map(|(id, event)| Report::Event(id, event)),
        1 => any::<u64>().prop_map(Report::Stuck),
        1 => any::<u64>().prop_map(Report::TooLarge),
        1 => Just(Report::Ready(Default::default())),
        1 => Just(Report::Pong),
    ]
}

fn read<'a, T: Decode<()>>(
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Vec<T>, FrameError> {
    let (mut unframer, mut messages) = (Unframer::default(), Vec::new());
    for piece in pieces {
        unframer.push(piece);
        while let Some(message) = unframer.next()? {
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

/// Reads `stream` as each side would, and gives whether either found fault with it.
fn is_refused_cheaply(stream: &[u8]) -> bool {
    LARGEST_ALLOCATION.set(0);
    let is_refused = read::<Order>([stream]).is_err() | read::<Report>([stream]).is_err();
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
    fn orders_come_back_wherever_the_stream_is_split(orders in vec(order(), 0..3)) {
        survives_any_split(&orders);
    }

    #[test]
    fn reports_come_back_wherever_the_stream_is_split(reports in vec(report(), 0..4)) {
        survives_any_split(&reports);
    }

    #[test]
    fn garbage_never_panics_or_takes_much_memory(
        bytes in vec(prop_oneof![0..8u8, 250..=255u8, any::<u8>()], 0..40),
    ) {
        is_refused_cheaply(&bytes);
        is_refused_cheaply(&framed(&bytes));
    }

    #[test]
    fn nor_does_a_length_that_lies_anywhere_in_a_frame(
        frame in prop_oneof![order().prop_map(|it| encode(&it)), report().prop_map(|it| encode(&it))]
            .prop_map(Result::unwrap),
        claim in prop_oneof![1u64 << 16..1 << 27, any::<u64>()],
    ) {
        let (body, claim) = (&frame[HEADER..], encode(&claim).unwrap());
        for at in 0..body.len().min(40) {
            is_refused_cheaply(&framed(&[&body[..at], &claim[HEADER..], &body[at + 1..]].concat()));
        }
    }

    #[test]
    fn a_frame_with_a_byte_too_few_or_too_many_is_refused(report in report()) {
        let body = encode(&report).unwrap().split_off(HEADER);
        prop_assert!(read::<Report>([&*framed(&body[..body.len() - 1])]).is_err());
        prop_assert!(read::<Report>([&*framed(&[&*body, &[0]].concat())]).is_err());
    }

    #[test]
    fn a_header_is_refused_at_once_if_too_large_and_else_reserves_nothing(
        length in prop_oneof![1..=u32::MAX, MAX_FRAME as u32 - 1..MAX_FRAME as u32 + 2],
    ) {
        prop_assert_eq!(is_refused_cheaply(&length.to_le_bytes()), length as usize > MAX_FRAME);
    }
}
