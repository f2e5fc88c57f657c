//! What earlier releases stored. Each folder here is a home that a `kill -9` left behind, made by the
//! release that it is named for, in the project `/srv/project`. Add one for a new format, and change none.

mod worktrees;

use std::path::Path;

use serde_json::{Value, json};
use troupe_testkit::{Turn, World, assert_has};

use crate::{done, requests_of, world};

const SESSION: &str = "rmm79z55bx";

fn restored() -> World {
    let world = world();
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/e2e/stored/0.1.0");
    world.sh(&format!("cp -R '{}' ~/.troupe", stored.display()));
    world
}

/// Work resumes only in its own folder, so this rewrites the journals to name this world's project.
fn restored_in_place() -> World {
    let world = restored();
    for journal in world.sh("ls ~/.troupe/*/*/journal.jsonl").lines() {
        let [old, new] =
            [json!("/srv/project"), json!(world.project)].map(|it| format!("\"cwd\":{it}"));
        world.write(journal, world.read(journal).replace(&old, &new));
    }

    world
}

#[test]
fn every_stored_event_is_still_understood_whole() {
    let world = restored();
    let more = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/e2e/stored/0.1.0-worktrees");
    world.sh(&format!("cp -R '{}/sessions' ~/.troupe", more.display()));
    let mut kinds = std::collections::BTreeSet::new();
    for session in world.sh("ls ~/.troupe/sessions").lines() {
        let export = world.sessions(&["export", session, "--format", "json"]).expect(0);
        assert_eq!(export.stderr, "");

        let journal = world.read(&format!("../home/.troupe/sessions/{session}/journal.jsonl"));
        let stored =
            journal.lines().skip(1).map(|line| serde_json::from_str::<Value>(line).unwrap());
        let stored = Vec::from_iter(stored);
        let read = export.json()["events"].take();
        assert_eq!(read.as_array().unwrap().len(), stored.len());
        for (stored, read) in stored.iter().zip(read.as_array().unwrap()) {
            assert!(contains_all(read, stored), "{stored} was read as {read}");
            kinds.insert(stored["type"].to_string());
        }
        assert_eq!(world.sessions(&["show", session]).expect(0).stderr, "");
    }
    assert_eq!(kinds.len(), 25);
}

/// Whether `read` contains all of `stored`. Later releases may add fields.
fn contains_all(read: &Value, stored: &Value) -> bool {
    match (read, stored) {
        (Value::Object(read), Value::Object(stored)) => stored
            .iter()
            .all(|(key, stored)| read.get(key).is_some_and(|field| contains_all(field, stored))),
        (Value::Array(read), Value::Array(stored)) => {
            read.len() == stored.len() && read.iter().zip(stored).all(|(a, b)| contains_all(a, b))
        }
        _ => read == stored,
    }
}

/// Resumes the stored session, and returns the result of the Script that was cut short.
fn resume(world: &World) -> String {
    let args = ["--auto", "medium", "--cwd", ".", "-o", "json", "-s", SESSION];
    let result = world.exec(&args, [Turn::text("Noted.")]).expect(0).json();
    assert_eq!(result["todos"], json!([{"content": "Write the notes", "status": "pending"}]));

    let [request] = &world.server.requests()[..] else { panic!("a replay costs no request") };
    assert_has!(request.items()[0].to_string(), "The numbers are counted.");
    request.results().pop().unwrap()
}

#[test]
fn a_stored_session_resumes_untouched_in_another_folder() {
    assert_has!(resume(&restored()), "outcome unknown");
}

#[test]
fn a_stored_session_goes_on_in_the_middle_of_its_script() {
    let world = restored_in_place();
    assert_has!(resume(&world), "outcome unknown", "3893 characters");
    assert_eq!(world.sh("ls"), "after.txt", "what was done is not done again");
}

#[test]
fn a_stored_fleet_keeps_its_results_and_finishes_the_rest() {
    let world = restored_in_place();
    let statuses = |lines: Vec<Value>| {
        Vec::from_iter(lines.iter().map(|line| line["status"].as_str().unwrap().to_owned()))
            .join(" ")
    };
    let before = world.fleet(&["status", "notes", "-o", "json"]).json_lines();
    assert_eq!(statuses(before), "done failed unfinished waiting");

    world.server.respond_with(|_| done());
    assert_has!(world.fleet(&["resume", "notes"]).expect(1).stdout, "3 done", "1 failed");

    let asked = Vec::from_iter(
        world.server.requests().iter().map(|request| request.prompt()[..6].to_owned()),
    );
    assert_eq!(asked, ["Note c", "Sum up"]);
    assert_has!(requests_of(&world, "Note c")[0].results()[0], "outcome unknown");
    assert_has!(requests_of(&world, "Sum up")[0].prompt(), "Noted a.");
    assert_eq!(world.sh("ls"), "after.txt");
}
