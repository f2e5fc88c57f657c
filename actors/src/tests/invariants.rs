//! What must be true of any finished session, whatever faults occurred.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use troupe_core::{Message, SessionFold};
use troupe_journal::{History, Store};

use super::harness::Harness;
use crate::*;

macro_rules! require {
    ($condition:expr, $($problem:tt)+) => {
        if !$condition {
            return Err(format!($($problem)+));
        }
    };
}

pub(super) fn check(harness: &Harness) -> Result<(), String> {
    let records = harness.records();
    effects_happen_once(harness, &records)?;
    every_call_has_one_result(&records)?;
    the_model_receives_all_output_once(&records)?;
    requests_follow_the_journal(harness, &records)
}

/// The calls that began, each with its tool, input and result.
fn calls(records: &[Record]) -> BTreeMap<CallId, (&str, &Value, Option<&Output>)> {
    let mut calls = BTreeMap::new();
    for record in records {
        match &record.event {
            Event::ToolCall { call, tool, input } => {
                calls.insert(*call, (tool.as_str(), input, None));
            }
            Event::ToolResult { call, output, .. } => {
                calls.entry(*call).and_modify(|entry| entry.2 = Some(output));
            }
            _ => {}
        }
    }
    calls
}

fn effects_happen_once(harness: &Harness, records: &[Record]) -> Result<(), String> {
    let ledger = std::fs::read_to_string(harness.folder.path().join("ledger")).unwrap();
    let tool_effects = harness.effects();
    let tool_effects = tool_effects.iter().map(|effect| ("Stunt", effect.as_str()));
    let mut effects = BTreeSet::new();
    for effect in
        ledger.lines().filter(|line| *line != "END").map(|line| ("Edit", line)).chain(tool_effects)
    {
        require!(effects.insert(effect), "{effect:?} happened twice");
    }
    for (call, (tool, input, output)) in calls(records) {
        let Some(name) = input["effect"].as_str().or(input["new_str"].as_str()) else { continue };
        let happened = effects.remove(&(tool, name.trim_end_matches("\nEND")));
        if let Some(output) = output.filter(|output| !output.unknown) {
            require!(happened != output.is_error, "{call} misreports its effect: {output:?}");
        }
    }
    require!(effects.is_empty(), "{effects:?} happened with no record");
    Ok(())
}

fn every_call_has_one_result(records: &[Record]) -> Result<(), String> {
    let mut open = BTreeSet::new();
    let mut closed = BTreeSet::new();
    let mut turn = 0;
    for (record, seq) in records.iter().zip(1..) {
        require!(record.seq == seq, "record {seq} is missing");
        match &record.event {
            Event::Response(reply) => {
                turn += 1;
                open.extend(
                    (1..=reply.calls().count() as u32).map(|index| CallId::new(turn, index)),
                );
            }
            Event::ToolCall { call, .. } => {
                require!(!closed.contains(call), "{call} began after its result");
                open.insert(*call);
            }
            Event::ToolResult { call, output, .. } => {
                require!(closed.insert(*call), "{call} has two results");
                require!(!output.text.contains("diverged"), "{call} diverged: {}", output.text);
                open.remove(call);
            }
            Event::JobEnded { job, output } => {
                require!(!output.text.contains("diverged"), "{job} diverged: {}", output.text);
            }
            Event::Request { .. } => {
                require!(
                    open.iter().all(|call| call.parent().is_some()),
                    "request {seq} leaves {open:?} open"
                );
            }
            _ => {}
        }
    }
    require!(open.is_empty(), "{open:?} have no result");
    Ok(())
}

fn the_model_receives_all_output_once(records: &[Record]) -> Result<(), String> {
    let mut started = Vec::new();
    let mut delivered = Vec::new();
    let mut received_text = String::new();
    for record in records {
        match &record.event {
            Event::JobStarted { job, .. } => started.push(*job),
            Event::Note(note) if note.cause.is_none() => {
                delivered.extend_from_slice(&note.delivers);
                received_text.extend([&note.text, "\n"]);
            }
            Event::ToolResult { call, output, delivers, .. } if call.parent().is_none() => {
                delivered.extend(*delivers);
                received_text.extend([&output.text, "\n"]);
            }
            _ => {}
        }
    }
    delivered.sort();
    require!(started == delivered, "of {started:?}, {delivered:?} were delivered");
    let printed = Vec::from_iter(received_text.lines().filter(|line| line.starts_with("printed-")));
    require!(
        BTreeSet::from_iter(&printed).len() == printed.len(),
        "output was repeated: {printed:?}"
    );
    let complete = 3 * received_text.matches("-- Script succeeded").count();
    require!(printed.len() >= complete, "output was lost: {printed:?}");
    Ok(())
}

/// Each request that was sent is the fold of the journal at one of its `request` records, and
/// extends the one before unless a compaction came between.
fn requests_follow_the_journal(harness: &Harness, records: &[Record]) -> Result<(), String> {
    let mut fold = SessionFold::default();
    let mut last = Vec::<Message>::new();
    let sent = harness.requests();
    let mut sent = sent.iter().peekable();
    for record in records {
        fold.apply(record);
        match record.event {
            Event::Compacted { .. } => last.clear(),
            Event::Request { attempt, .. } => {
                let messages = fold.transcript.messages();
                let summary_request = fold.transcript.summary_request();
                require!(messages.starts_with(&last), "request {} rewrites history", record.seq);
                require!(attempt == 1 || messages == last, "retry {} differs", record.seq);
                while sent
                    .next_if(|sent| {
                        sent.messages == messages && sent.summary_request == summary_request
                    })
                    .is_some()
                {}
                last = messages.to_vec();
            }
            _ => {}
        }
    }
    require!(sent.peek().is_none(), "a request was sent that the journal does not give");

    let files = Store::new(&harness.folder.path().join(".home")).all().unwrap().remove(0);
    let loaded = History::load(&files, u64::MAX).unwrap().fold;
    let loaded_state = serde_json::json!(loaded.state);
    for (field, value) in serde_json::json!(fold.state).as_object().unwrap() {
        let loaded = &loaded_state[field];
        require!(loaded == value, "the checkpoint gives {field} as {loaded}, not {value}");
    }
    require!(
        loaded.transcript.messages() == fold.transcript.messages(),
        "the checkpoint gives other messages"
    );
    Ok(())
}
