//! What must hold for any stream and any history.

use bytes::Bytes;
use futures_util::FutureExt;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use troupe_core::{Failure, FailureKind, FinishReason, ModelResponse, model};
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
pub(crate) fn decode(api: Api, stream: &[u8], cuts: &[usize]) -> Result<ModelResponse, Failure> {
    let api = match api {
        Api::Messages => model::Api::Messages,
        Api::Responses => model::Api::Responses,
        Api::Chat => model::Api::Chat,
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
            let turn = Turn::call("T", json!({"v": value})).with_text(&text);
            let events = events(api, &turn, "signed-1", false);
            let stream = events.concat().into_bytes();
            let whole = decode(api, &stream, &[]).unwrap();
            prop_assert_eq!(&whole.text(), &text);
            prop_assert_eq!(&whole.calls().next().unwrap().parse_input(None).unwrap()["v"], &value);
            prop_assert_eq!(&decode(api, &stream, &Vec::from_iter(0..stream.len())).unwrap(), &whole);
            for at in 0..stream.len() {
                prop_assert_eq!(&decode(api, &stream, &[at]).unwrap(), &whole);
                prop_assert!(decode(api, &stream[..at], &[]).ok().is_none_or(|reply| reply == whole));
            }
        }
    }
}

#[test]
fn a_document_in_place_of_a_stream_is_understood_however_it_is_split() {
    let quota = r#" {"error": {"type": "insufficient_quota", "message": "Pay up"}}"#;
    for (body, said, kind) in [
        (quota, "Pay up", FailureKind::Quota),
        ("\n<p>Hi\n", "<p>Hi", FailureKind::Permanent),
        ("{}\ndata: x\n\nmore", "{}", FailureKind::Permanent),
    ] {
        let failure =
            decode(Api::Chat, body.as_bytes(), &Vec::from_iter(0..body.len())).unwrap_err();
        assert_eq!(failure.message, format!("it sent no stream but {said} (HTTP 200)"));
        assert_eq!(failure.kind, kind);
    }
}

#[test]
fn a_negative_cost_is_an_unknown_one() {
    let stream = "data: {\"usage\": {\"prompt_tokens\": 1, \"cost\": -1}}\n\ndata: [DONE]";
    assert_eq!(decode(Api::Chat, stream.as_bytes(), &[]).unwrap().cost_usd, None);
}

/// Any JSON, made of the words that the decoders look for.
fn any_json() -> impl Strategy<Value = Value> {
    let words = "type index id delta text content error usage cost prompt_tokens choices name data \
        tool_calls function arguments reasoning reasoning_details refusal length incomplete item \
        message message_stop response.completed function_call tool_use finish_reason { } 語";
    let word = select(Vec::from_iter(words.split(' ')));
    let leaf = prop_oneof![
        word.clone().prop_map(Value::from),
        select(vec![json!(null), json!(true), json!(""), json!(0), json!(-1.5), json!(u64::MAX)]),
    ];
    leaf.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            proptest::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            proptest::collection::vec((word.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// Returns `at`, the JSON Pointer of `value`, and the pointers of everything inside `value`.
fn pointers(value: &Value, at: String) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten().map(|(key, field)| (key.clone(), field));
    let items = value.as_array().into_iter().flatten().enumerate();
    let parts = fields.chain(items.map(|(index, item)| (index.to_string(), item)));
    let inner = parts.flat_map(|(key, part)| pointers(part, format!("{at}/{key}")));
    inner.chain([at.clone()]).collect()
}

fn check_decoding(api: Api, stream: &[u8], cut: Index) -> Result<(), TestCaseError> {
    let whole = decode(api, stream, &[]);
    prop_assert_eq!(&decode(api, stream, &[cut.index(stream.len() + 1)]), &whole);
    if let Ok(reply) = whole {
        prop_assert!(reply.stop != FinishReason::Refused || reply.calls().next().is_none());
        prop_assert!(reply.cost_usd.is_none_or(|cost| cost >= 0.0));
        // The reply must survive a round trip through the journal.
        prop_assert_eq!(
            serde_json::from_str::<ModelResponse>(&json!(reply).to_string()).unwrap(),
            reply
        );
    }
    Ok(())
}

fn valid_events(api: Api) -> Vec<String> {
    events(api, &Turn::call("T", json!({"v": 1})).with_text("語 hi"), "signed-1", false)
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn events_that_are_changed_moved_or_made_up_decode_soundly(
        changes in proptest::collection::vec((any::<Index>(), any_json()), 0..4),
        copies in proptest::collection::vec(any::<(Index, Index)>(), 0..3),
        made_up in proptest::collection::vec(any_json(), 0..3),
        cut: Index,
    ) {
        for api in Api::ALL {
            let data = |event: &String| serde_json::from_str::<Value>(event.split_once("data:")?.1).ok();
            let mut events = Vec::from_iter(valid_events(api).iter().filter_map(data));
            for (from, to) in &copies {
                *to.get_mut(&mut events) = from.get(&events).clone();
            }

            for (place, value) in &changes {
                let all = |(at, event)| pointers(event, String::new()).into_iter().map(move |pointer| (at, pointer));
                let places = Vec::from_iter(events.iter().enumerate().flat_map(all));
                let (at, pointer) = place.get(&places);
                *events[*at].pointer_mut(pointer).unwrap() = value.clone();
            }

            let at = cut.index(events.len());
            events.splice(at..at, made_up.clone());
            let stream = String::from_iter(events.iter().map(|event| format!("data: {event}\n\n")));
            check_decoding(api, (stream + "data: [DONE]").as_bytes(), cut)?;
        }
    }

    #[test]
    fn damaged_and_arbitrary_bytes_decode_soundly(
        junk in proptest::collection::vec(prop_oneof![any::<u8>(), select(&b"\r\n :{<\""[..])], 0..12),
        (place, lost, cut) in (any::<Index>(), 0..40usize, any::<Index>()),
    ) {
        for api in Api::ALL {
            let mut stream = valid_events(api).concat().into_bytes();
            let at = place.index(stream.len());
            stream.splice(at..stream.len().min(at + lost), junk.clone());
            check_decoding(api, &stream, cut)?;
            check_decoding(api, &junk, cut)?;
        }
    }
}

/// A response after which the run goes on.
fn working_turn() -> impl Strategy<Value = Turn> {
    let retry = Fault::Status(503, vec![("retry-after", "0")], String::new());
    prop_oneof![
        TEXT.prop_map(|text| Turn::script(&format!("text({})", json!(text))).with_text(&text)),
        TEXT.prop_map(|text| Turn::call("Create", json!({"file_path": "a", "content": text}))
            .and_call("Read", json!({"file_path": "a"}))),
        TEXT.prop_map(|text| Turn::raw_call("Grep", &text).with_call_id("same")),
        TEXT.prop_map(|text| Turn::raw_call(&text, "{}")),
        TEXT.prop_map(|text| Turn::script("1").with_text(&text).truncated()),
        Just(Turn::text("")),
        Just(Turn::default().with_fault(retry)),
    ]
}

proptest! {
    #![proptest_config(cases(24))]

    /// The server rejects any request that does not extend the last.
    #[test]
    fn every_request_extends_the_last_also_across_a_resume(
        api in select(&Api::ALL[..]),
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
