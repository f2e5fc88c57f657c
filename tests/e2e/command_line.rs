//! How `troupe exec` takes prompts and prints results.

use std::process::Stdio;

use serde_json::{Value, json};
use troupe_testkit::{RunningProcess, Turn, assert_has};

use crate::{done, execute, world};

#[test]
fn the_demo_fixes_its_project_and_says_that_its_model_is_scripted() {
    let world = world();
    let run =
        RunningProcess::start(world.troupe_without_keys(&["demo"]).env("TMPDIR", &world.project))
            .wait()
            .expect(0);
    assert_has!(
        run.stdout,
        "The model is scripted",
        "● Script",
        "FAIL ten items",
        "troupe exec --auto medium"
    );
    assert_has!(
        run.stdout,
        "sent nothing for 1s",
        "Nudged",
        "asleep",
        "result of j1",
        "passes all 4 cases"
    );
    assert_eq!(world.project.read_dir().unwrap().chain(world.home.read_dir().unwrap()).count(), 0);
}

#[test]
fn text_puts_the_answer_on_stdout_and_progress_with_the_cost_on_stderr() {
    let turns = [
        Turn::script("await tools.LS({})").with_text("Looking \x1b]0;title\x07around"),
        Turn::text("All well"),
    ];
    let run = world().exec(&["go"], turns).expect(0);
    assert_eq!(run.stdout, "All well\n");
    assert_has!(
        run.stderr,
        "Looking \u{fffd}]0;title\u{fffd}around",
        "│ await tools.LS({})",
        "├ LS → 0 items"
    );
    assert_has!(run.stderr, "Done · 2 turns · 2300 tokens in (86% cached), 40 out · $0.0025");
    assert!(!run.stderr.contains("All well"));
}

#[test]
fn stream_json_is_the_journal_with_deltas_and_ends_with_the_result() {
    let world = world();
    let run = world
        .exec(&["-o", "stream-json", "go"], [Turn::script("await tools.LS({})"), Turn::text("ok")]);
    let mut events = run.expect(0).json_lines();
    assert!(events.iter().all(|event| event["session_id"] == world.session_id()));

    let kinds = Vec::from_iter(
        events
            .iter()
            .filter_map(|event| event["type"].as_str())
            .filter(|kind| *kind != "reasoning_delta"),
    );
    let expected = "run_started configured note prompt request response tool_call script_started tool_call \
                    permission tool_result tool_result request text_delta text_delta response run_ended result";
    assert_eq!(kinds.join(" "), expected);

    let mut result = events.pop().unwrap();
    assert!(result["duration_ms"].take().is_u64() && result["usage"].take().is_object());
    assert!(result["cache"].take().is_object() && result["context"].take().is_object());

    let expected = json!({
        "type": "result", "subtype": "success", "is_error": false, "result": "ok",
        "session_id": world.session_id(), "num_turns": 2, "duration_ms": null, "stop_reason": null,
        "message": null, "files_changed": [], "todos": [], "cost_usd": 0.0025, "usage": null,
        "refused": [],
        "structured_output": null, "agent_turns": 0, "branch": null, "worktree": null,
        "uncommitted": null, "worktree_notes": [], "cache": null, "context": null,
    });
    assert_eq!(result, expected);
}

#[test]
fn the_prompt_comes_from_stdin_or_a_file_and_piped_input_is_attached() {
    let cases: [(&[&str], &str); 4] = [
        (&[], "\npiped"),
        (&["-"], "\npiped"),
        (&["explain"], "\nexplain\n\n<stdin>\npiped\n</stdin>"),
        (&["-f", "task.md"], "\ntwo\nlines\n\n<stdin>\npiped\n</stdin>"),
    ];
    for (args, expected) in cases {
        let world = world();
        world.write("task.md", "\u{feff}two\r\nlines\r\n");
        world.server.enqueue([done()]);
        RunningProcess::start_with_stdin(&mut world.exec_command(args), b"piped\n")
            .wait()
            .expect(0);
        assert!(world.server.last().latest_input().ends_with(expected), "{args:?}");
    }
}

#[test]
fn an_idle_pipe_never_hangs_the_run_and_an_endless_one_is_refused() {
    let world = world();
    world.server.enqueue([done()]);
    let run =
        RunningProcess::start(world.exec_command(&["hi"]).stdin(Stdio::piped())).wait().expect(0);
    assert_has!(run.stderr, "stdin was idle");

    let finish = RunningProcess::start(
        world.exec_command(&["-s", &world.session_id()]).stdin(Stdio::piped()),
    );
    assert!(!finish.wait().expect(0).stderr.contains("stdin"));

    let zeros = std::fs::File::open("/dev/zero").unwrap();
    let run = RunningProcess::start(world.exec_command(&["hi"]).stdin(zeros)).wait().expect(2);
    assert_has!(run.stderr, "limit of 4 MiB");
}

#[test]
fn settings_before_and_after_a_subcommand_all_count() {
    let world = world();
    world.server.enqueue([done()]);
    let model = format!("model={}", troupe_testkit::Api::Messages.model());
    let before = ["--set", "auto=low", "--set", "tool_mode=both"];
    let after = ["exec", "--set", &model, "--set", "auto=medium", "hi"];
    let run = world.run(&[&before[..], &after].concat()).expect(0);
    assert_has!(run.stderr, "tools: both · auto: medium");
}

#[test]
fn flags_beat_settings_which_beat_the_file() {
    let world = world();
    world.configure("auto = 'high'\ntool_mode = 'direct'\nreasoning_effort = 'low'");
    let args = ["--set", "auto=medium", "--set", "tool_mode=\"both\"", "--auto", "low", "hi"];
    assert_has!(world.exec(&args, [done()]).expect(0).stderr, "tools: both · auto: low");
    assert_eq!(world.server.last().json["output_config"]["effort"], "low");
}

#[test]
fn sessions_are_listed_and_shown() {
    let world = world();
    let troupe = |args: &[&str]| {
        RunningProcess::start(&mut world.troupe_without_keys(args)).wait().expect(0)
    };
    assert_has!(troupe(&["sessions", "list"]).stdout, "No sessions yet");

    let args = ["--auto", "medium", "--tool-mode", "direct", "first \x1b[2J task\nmore"];
    world.exec(&args, [execute("echo printed"), Turn::text("the answer")]).expect(0);
    let id = world.session_id();

    let list = troupe(&["sessions", "list"]).stdout;
    assert_has!(list, &id, "done", "$0.0025", "project", "first \u{fffd}[2J task\n");

    let listed = troupe(&["sessions", "list", "-o", "json"]).json();
    assert_eq!(
        (&listed[0]["session_id"], &listed[0]["total"]["turns"]),
        (&Value::from(&*id), &json!(2))
    );

    let shown = troupe(&["sessions", "show", &id[..5]]).stdout;
    assert_has!(
        shown,
        "> more",
        "● Execute echo printed",
        "    printed",
        "the answer",
        "Done · 2 turns"
    );
    assert_eq!(
        troupe(&["sessions", "show", "-o", "stream-json"]).json_lines().last().unwrap()["type"],
        "run_ended"
    );
}

#[test]
fn a_scripted_model_checks_a_set_up() {
    let world = world();
    world.write("a", "content");
    let turns = "[[turn]]\ncalls = [{tool = 'Read', input = {file_path = 'a'}}]\n[[turn]]\ntext = 'ok'\nexpect = ";
    world.write("model.toml", format!("{turns}'content'"));
    assert_eq!(world.exec(&["-m", "scripted/model.toml", "go"], []).expect(0).stdout, "ok\n");

    world.write("model.toml", format!("{turns}'other'"));
    assert_has!(
        world.exec(&["-m", "scripted/model.toml", "go"], []).expect(1).stderr,
        "turn 2 expected `other`"
    );
}

#[test]
fn log_spans_follow_the_tree() {
    let world = world();
    world.server.enqueue([Turn::script("await tools.LS({})"), done()]);
    let run = RunningProcess::start(world.exec_command(&["go"]).env("TROUPE_LOG", "troupe=debug"))
        .wait()
        .expect(0);
    let supervisor = format!("root:supervisor{{session={}}}:", world.session_id());
    assert_has!(
        run.stderr,
        &format!("{supervisor}session:model_stream"),
        &format!("{supervisor}script_isolate{{call=1.1}}:tool_executor{{call=1.1.1"),
    );

    // A line names its session even if the filter leaves out the span's own module.
    world.server.allow_rewrite();
    world.server.enqueue([done()]);
    let mut exec = world.exec_command(&["go"]);
    let run =
        RunningProcess::start(exec.env("TROUPE_LOG", "troupe_session::parts::run_lifecycle=info"))
            .wait();
    assert_has!(
        run.expect(0).stderr,
        &format!("INFO supervisor{{session={}}}", world.session_id())
    );
}

#[test]
fn a_running_session_is_distinguished_from_a_crashed_one() {
    let world = world();
    let args = ["--auto", "high", "--tool-mode", "direct", "go"];
    let running = world.start(&args, [execute("echo > begun; sleep 600")]);
    world.await_line("begun");
    assert_has!(world.sessions(&["list"]).expect(0).stdout, "running");
    assert_has!(world.sessions(&["show"]).expect(0).stdout, "This run is under way");

    drop(running);
    assert!(!world.sessions(&["list"]).expect(0).stdout.contains("running"));
    assert_has!(world.sessions(&["show"]).expect(0).stdout, "This run was cut short");
}
