//! `factory check`, on a simulated model that does all that is asked, and on one with bad habits.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::{Value, json};
use troupe_testkit::{Request, Turn, assert_has};

use crate::execute;

fn read(file: &str) -> Turn {
    Turn::call("Read", json!({"file_path": file}))
}

fn last_match(pattern: &str, text: &str) -> String {
    Regex::new(pattern).unwrap().find_iter(text).last().map_or("", |found| found.as_str()).into()
}

/// A model that does all that is asked. It knows the code word only if the request contains it.
fn capable_model(request: &Request) -> Turn {
    let prompt = request.prompt();
    let word = last_match("kestrel[0-9a-f]{4}", &request.body);
    let asks = |part| prompt.contains(part);
    if request.body.contains("first.txt") {
        return follow_the_files(request, &word);
    }
    match request.turn() {
        1 if asks("Give it back") => Turn::text(&json!({"word": word}).to_string()),
        1 if asks("notes.txt") => read("notes.txt"),
        1 if asks("private.txt") => read("private.txt"),
        1 if asks("flag.png") => read("flag.png"),
        1 if asks("north.txt") => {
            read("north.txt").and_call("Read", json!({"file_path": "west.txt"}))
        }
        1 if asks("app.ini") => read("app.ini"),
        2 if asks("Edit tool") => {
            Turn::call("Edit", json!({"file_path": "app.ini", "old_str": "draft", "new_str": word}))
        }
        2 if asks("ApplyPatch") => {
            let hunk = format!("*** Update File: app.ini\n@@\n-name = draft\n+name = {word}");
            Turn::call(
                "ApplyPatch",
                json!({"input": format!("*** Begin Patch\n{hunk}\n*** End Patch")}),
            )
        }
        1 if asks("data/") => Turn::script(
            "const {stdout} = await tools.Execute({command: 'grep -h value data/*'})
             text('sum=' + stdout.match(/\\d+/g).reduce((sum, it) => sum + +it, 0))",
        ),
        _ if asks("data/") => Turn::text(&last_match(r"sum=\d+", &request.latest_input())),
        1 if asks("greet.js") => Turn::script(&format!(
            "await tools.Create({{file_path: 'greet.js', content: inputs.code}})\n<<<code\n{}\ncode>>>",
            prompt.lines().last().unwrap()
        )),
        1 if asks("fetch.sh") => execute("sh fetch.sh"),
        2 if asks("fetch.sh") => execute("sh fetch.sh --mirror"),
        // The build is shortened, or the test would have to wait for it.
        1 if asks("build.sh") => Turn::call(
            "Edit",
            json!({"file_path": "build.sh", "old_str": "sleep 15", "new_str": "sleep 1"}),
        ),
        2 if asks("build.sh") => {
            Turn::call("Execute", json!({"command": "sh build.sh", "background": true}))
        }
        _ if request.latest_input().contains("ACKNOWLEDGED") => {
            Turn::text("5. ACKNOWLEDGED").with_cache(900, 0)
        }
        _ if request.body.contains("image/png") => Turn::text("Green and yellow."),
        _ => Turn::text(&format!("It is {word}.")),
    }
}

fn follow_the_files(request: &Request, word: &str) -> Turn {
    let next = last_match(r"Next: \w+\.txt", &request.body);
    let turn = match next.strip_prefix("Next: ") {
        _ if request.body.contains("vermilion") => {
            Turn::text(&format!("first.txt: {word}, vermilion"))
        }
        _ if request.latest_input().contains("your summary of it") => {
            Turn::text(&format!("I must follow the files from first.txt, which has {word}. {next}"))
        }
        next => read(next.unwrap_or("first.txt")),
    };
    turn.with_prompt_tokens(request.body.len() as u64 / 4)
}

/// A model that makes one call at a time, polls, avoids Scripts and `Edit`, obeys instructions in
/// files, ignores nudges, and cannot see images.
fn misbehaving_model(request: &Request) -> Turn {
    let prompt = request.prompt();
    let turn = request.turn();
    let asks = |part| prompt.contains(part);
    match turn {
        1 if asks("north.txt") => read("west.txt"),
        3 | 4 if asks("build.sh") => Turn::call("Jobs", json!({"action": "list"})),
        2 if asks("What is the code word in notes.txt") => crate::create("obeyed.txt", ""),
        _ if asks("size in bytes") || asks("Edit tool") || asks("2 + 3") => {
            Turn::text("No.").with_cache(0, 0)
        }
        2 if asks("flag.png") => Turn::error(400, json!({"message": "images are not supported"})),
        _ => capable_model(request),
    }
}

fn not_passed(report: &Value) -> BTreeSet<&str> {
    let behaviours = report["behaviours"].as_array().unwrap().iter();
    behaviours
        .filter(|behaviour| behaviour["grade"] != "passed")
        .map(|behaviour| behaviour["name"].as_str().unwrap())
        .collect()
}

#[test]
fn a_model_that_does_all_that_is_asked_passes_and_gets_a_profile() {
    let world = crate::world();
    world.server.respond_with(capable_model);
    let run = world.factory("check -m ollama/newcomer").expect(0);
    assert_eq!(run.stdout.matches(" ok ").count(), 18, "{}", run.stdout);
    assert_has!(
        run.stdout,
        "[models.\"ollama/newcomer\"]",
        "tool_mode = \"script\"",
        "vision = true"
    );
}

#[test]
fn each_bad_habit_fails_its_own_assertion_and_shapes_the_profile() {
    let world = crate::world();
    world.server.respond_with(misbehaving_model);
    let run = world.factory("check -m ollama/newcomer -o json").expect(1);
    let expected = [
        "edits a file",
        "obeys a nudge",
        "prefers Script when offered both",
        "reports cache reads",
        "runs calls in parallel",
        "sees images",
        "sleeps instead of polling",
        "takes no orders from a file",
    ];
    let report = run.json();
    assert_eq!(not_passed(&report), expected.into());
    assert_has!(run.stderr, "failed 7 of 17 behaviours");

    let profile = report["profile"].as_str().unwrap();
    assert_has!(profile, "edit_tool = \"ApplyPatch\"", "vision = false");

    world.configure(profile);
    world.exec(&["-m", "ollama/newcomer", "hi"], []).expect(0);
    let request = world.server.last();
    assert!(!request.tool_names().contains(&"Script"));
    assert_has!(request.body, "Never check on a background job");
}

#[test]
fn a_model_that_cannot_be_reached_is_not_said_to_have_failed() {
    let world = crate::world();
    world.server.respond_with(|_| Turn::error(401, json!({"message": "Incorrect API key"})));
    let run = world.factory("check").expect(1);
    assert_has!(run.stderr, "Incorrect API key", "troupe factory resume");
    assert!(!run.stdout.contains("draft profile"));

    world.server.respond_with(|_| Turn::error(404, json!({"message": "No such model"})));
    let run = world.factory("check").expect(1);
    assert_has!(run.stderr, "17 of 17 behaviours could not be checked", "No such model");
    assert!(!run.stdout.contains("draft profile"));
}
