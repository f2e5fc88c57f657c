//! What must hold for any stream and any history.

use bytes::Bytes;
use futures_util::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use troupe_core::{Failure, Reply, config};
use troupe_testkit::{Api, Fault, Turn, events};

use crate::{done, world_on};

fn cases(count: u32) -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(count)
    }
}

/// Decodes `stream` as if it arrived in pieces, split at `cuts`.
pub(crate) fn decode(api: Api, stream: &[u8], cuts: &[usize]) -> Result<Reply, Failure> {
    let api = match api {
        Api::Messages => config::Api::Messages,
        Api::Responses => config::Api::Responses,
        Api::Chat => config::Api::Chat,
    };
    let edges = [&[0], cuts, &[stream.len()]].concat();
    let pieces = edges.windows(2).map(|edge| Bytes::copy_from_slice(&stream[edge[0]..edge[1]]));
    troupe_providers::decode_stream(api, pieces).now_or_never().unwrap()
}

const TEXT: &str = "[a \n\r\"\\\\語🦀:]{0,12}";

proptest! {
    #![proptest_config(cases(4))]

    #[test]
    fn a_stream_split_at_any_byte_decodes_the_same_and_a_cut_one_never_looks_whole(text in TEXT, value in TEXT) {
        for api in Api::ALL {
            let turn = Turn::call("T", json!({"v": value})).saying(&text);
            let events = events(api, &turn, "signed-1", false);
            let stream = events.concat().into_bytes();
            let whole = decode(api, &stream, &[]).unwrap();
            prop_assert_eq!(&whole.text(), &text);
            prop_assert_eq!(&whole.calls().next().unwrap().input(None).unwrap()["v"], &value);
            prop_assert_eq!(&decode(api, &stream, &Vec::from_iter(0..stream.len())).unwrap(), &whole);
            for at in 0..stream.len() {
                prop_assert_eq!(&decode(api, &stream, &[at]).unwrap(), &whole);
                prop_assert!(decode(api, &stream[..at], &[]).ok().is_none_or(|reply| reply == whole));
            }
        }
    }
}

/// A response after which the run goes on.
fn working_turn() -> impl Strategy<Value = Turn> {
    let retry = Fault::Status(503, vec![("retry-after", "0")], String::new());
    prop_oneof![
        TEXT.prop_map(|text| Turn::script(&format!("text({})", json!(text))).saying(&text)),
        TEXT.prop_map(|text| Turn::call("Create", json!({"file_path": "a", "content": text}))
            .and("Read", json!({"file_path": "a"}))),
        TEXT.prop_map(|text| Turn::raw_call("Grep", &text).with_call_id("same")),
        TEXT.prop_map(|text| Turn::raw_call(&text, "{}")),
        TEXT.prop_map(|text| Turn::script("1").saying(&text).cut()),
        Just(Turn::text("")),
        Just(Turn::default().failing(retry)),
    ]
}

proptest! {
    #![proptest_config(cases(24))]

    /// The server rejects any request that does not extend the last.
    #[test]
    fn every_request_extends_the_last_also_across_a_resume(
        api in proptest::sample::select(&Api::ALL[..]),
        runs in proptest::collection::vec((proptest::collection::vec(working_turn(), 0..5), any::<bool>()), 2..5),
    ) {
        let world = world_on(api);
        world.configure("tool_mode = 'both'\nlimits.silent_turns = 9");
        let mut expected = 0;
        for (index, (turns, fails)) in runs.into_iter().enumerate() {
            world.write("AGENTS.md", format!("rule {}", index / 2));
            let args = ["-c", "--auto", ["low", "high"][index % 2], "go"];
            let last = if fails { Turn::error(400, json!("no")) } else { done() };
            expected += turns.len() + 1;
            world.exec(&args[usize::from(index == 0)..], turns.into_iter().chain([last])).expect(fails.into());
        }
        let requests = world.server.requests();
        prop_assert_eq!(requests.len(), expected);
        prop_assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
    }
}
