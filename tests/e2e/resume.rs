//! Going on with a session after it ended, was interrupted or crashed.

use std::fs::{self, OpenOptions};
use std::io::Write;

use serde_json::json;
use troupe_testkit::{Api, Fault, RunningProcess, Turn, assert_has};

use crate::{assert_ends, done, execute, on_every_api, world};

fn three_calls() -> Turn {
    execute("echo 1 >> log")
        .and_call("Execute", json!({"command": "echo partway; echo $$ $(readlink /proc/self/ns/pid) > pid; while [ -e pid ]; do sleep 0.02; done"}))
        .and_call("Execute", json!({"command": "echo 3 >> log"}))
}

#[test]
fn every_call_has_one_result_after_ctrl_c_or_kill() {
    for killed in [false, true] {
        on_every_api(|world, _| {
            let running =
                world.start(&["--auto", "medium", "--tool-mode", "direct", "go"], [three_calls()]);
            let pid = world.await_line("pid");
            if killed {
                drop(running);
            } else {
                running.interrupt().expect(130);
            }
            assert_ends(&pid);
            world.exec(&["-c", "and now?"], [done()]).expect(0);
            let results = world.server.last().results();
            assert_eq!((results.len(), results[0].as_str()), (3, "[exit 0]"));
            assert_has!(
                results[1],
                "Interrupted, outcome unknown",
                if killed { "died" } else { "partway" }
            );
            assert_has!(results[2], "Not run");
            assert!(world.server.last().latest_input().ends_with("and now?"));
            assert_eq!(world.read("log"), "1\n");
        });
    }
}

#[test]
fn an_interrupted_script_reports_what_it_had_done() {
    let world = world();
    let script = "await tools.Create({file_path: 'a', content: ''}); text('so far')
                  await tools.Execute({command: 'echo $$ $(readlink /proc/self/ns/pid) > pid; sleep 600'})";
    let running = world.start(&["--auto", "medium", "go"], [Turn::script(script)]);
    let pid = world.await_line("pid");
    assert_has!(running.interrupt().expect(130).stderr, "To go on: troupe exec -s");
    assert_ends(&pid);
    world.exec(&["-s", &world.session_id()], [done()]).expect(0);
    assert_has!(
        world.server.last().results()[0],
        "so far",
        "was stopped",
        "1. Create a",
        "outcome unknown"
    );
}

#[test]
fn reasoning_goes_only_to_the_model_that_wrote_it() {
    let world = world();
    world.exec(&["go"], [Turn::script("return 'kept'"), done()]).expect(0);
    for (model, signatures) in
        [(Api::Responses.model(), 0), (Api::Chat.model(), 0), ("anthropic/claude-fable-5-2", 0)]
    {
        world.server.allow_rewrite();
        world.exec(&["-c", "-m", model, "on"], [Turn::script("1"), done()]).expect(0);
        let requests = world.server.requests();
        let first = &requests[requests.len() - 2];
        assert_eq!(first.body.matches("signed-").count(), signatures, "{model}");
        assert!(first.results()[0].starts_with("kept"));
    }
}

#[test]
fn a_session_keeps_its_model_folder_and_prefix_but_not_its_permissions() {
    let world = world();
    world.exec(&["-m", "openai/gpt-5.5", "--auto", "high", "one"], [done()]).expect(0);
    world.configure("model = 'anthropic/claude-opus-5-5'\ntool_mode = 'script'");
    world.write("here", "found");
    world.server.enqueue([
        Turn::call("Read", json!({"file_path": "here"}))
            .and_call("Execute", json!({"command": "make"})),
        done(),
    ]);
    let mut elsewhere = world.troupe(&["exec", "-s", &world.session_id()[..4], "two"]);
    RunningProcess::start(elsewhere.current_dir(&world.home)).wait().expect(0);
    let results = world.server.last().results();
    assert_eq!(results[0], "found");
    assert_has!(results[1], "Refused");
}

#[test]
fn finishing_a_finished_session_repeats_its_answer_for_free() {
    let world = world();
    world.exec(&["go"], [Turn::text("42")]).expect(0);
    assert_eq!(world.exec(&["-s", &world.session_id()], []).expect(0).stdout, "42\n");
}

#[test]
fn a_torn_last_line_is_repaired_with_a_warning() {
    for damage in [&br#"{"type":"prompt","text":"hal"#[..], &[0; 5000], b"\0\0\xff\n"] {
        let world = world();
        world.exec(&["one"], [Turn::script("1"), done()]).expect(0);
        OpenOptions::new().append(true).open(world.journal()).unwrap().write_all(damage).unwrap();
        assert_has!(world.exec(&["-c", "two"], [done()]).expect(0).stderr, "1 damaged line");
        assert_eq!((world.events("prompt").len(), world.events("run_started").len()), (2, 2));
    }
}

#[test]
fn losing_any_one_record_still_gives_a_valid_request() {
    let world = world();
    world
        .exec(&["one"], [Turn::script("1").and_call("Jobs", json!({"action": "list"})), done()])
        .expect(0);
    let path = world.journal();
    let journal = fs::read_to_string(world.journal()).unwrap();
    for lost in 0..journal.lines().count() {
        let zeroed = |(index, line): (_, &str)| {
            if index == lost { "\0".repeat(line.len()) } else { line.into() }
        };
        fs::write(&path, String::from_iter(journal.split_inclusive('\n').enumerate().map(zeroed)))
            .unwrap();
        for _ in 0..2 {
            world.server.allow_rewrite();
        }

        world.exec(&["-c", "two"], [done()]).expect(0);
        // The history did change, so the first attempt may lose its reasoning; nothing else may be wrong.
        assert!(
            world.server.take_rejections().iter().all(|why| why.contains("signature")),
            "line {lost}"
        );
    }
}

#[test]
fn a_second_writer_is_refused() {
    let world = world();
    let running =
        world.start(&["-o", "stream-json", "go"], [Turn::text("Half").with_fault(Fault::Silent)]);
    running.await_stdout("text_delta");
    let before = fs::read(world.journal()).unwrap();
    assert_has!(world.exec(&["-c", "me too"], []).expect(1).stderr, "in use by another process");
    assert_eq!(fs::read(world.journal()).unwrap(), before);
}

#[test]
fn a_full_disk_stops_the_run_and_loses_nothing() {
    let world = world();
    let big = Turn::script("await tools.Create({file_path: 'a', content: ''})")
        .with_text(&"x".repeat(100_000));
    world.server.enqueue([big, done()]);
    let binary = world.exec_command(&["--auto", "low", "go"]);
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 64; exec \"$@\"", "sh"]).arg(binary.get_program());
    limited
        .args(binary.get_args())
        .env_clear()
        .envs(binary.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let run = RunningProcess::start(
        limited.current_dir(&world.project).stdin(std::process::Stdio::null()),
    )
    .wait();
    assert_has!(run.expect(1).stderr, "journal.jsonl", "resume");
    assert!(!world.path("a").exists(), "what is not recorded is not done");
    assert!(!world.exec(&["-s", &world.session_id()], []).expect(0).stderr.contains("damaged"));
}

#[test]
fn a_journal_from_a_newer_release_is_left_alone() {
    let world = world();
    world.exec(&["one"], [done()]).expect(0);
    let newer =
        fs::read_to_string(world.journal()).unwrap().replacen("\"version\":1", "\"version\":2", 1);
    fs::write(world.journal(), &newer).unwrap();
    assert_has!(world.exec(&["-c", "two"], []).expect(2).stderr, "needs a newer Troupe");
    assert_eq!(fs::read_to_string(world.journal()).unwrap(), newer);
}
