//! Fork, rewind, export and rm.

use std::fs;

use serde_json::json;
use troupe_testkit::{Api, Fault, Turn, World, assert_has};

use crate::{done, on_every_api, world, world_on};

/// Runs three prompts of two requests each, and returns the session's id. Prompt n writes n to the
/// file `a`, and creates the file `n`.
fn three_prompts(world: &World) -> String {
    world.write("a", "0");
    for n in 1..=3 {
        let script = format!(
            "for (const file_path of ['a', '{n}']) await tools.Create({{file_path, content: '{n}'}}); store('n', {n})"
        );
        let args = ["-c", "--auto", "low", &format!("prompt {n}")];
        world.exec(&args[usize::from(n == 1)..], [Turn::script(&script), done()]).expect(0);
    }

    world.session_id()
}

#[test]
fn a_fork_extends_its_original_under_the_same_cache_key_and_leaves_it_alone() {
    let world = world_on(Api::Responses);
    let id = three_prompts(&world);
    let path = world.journal();
    let before = fs::read(world.journal()).unwrap();
    let result = world.exec(&["--fork", &id, "-o", "json", "aside"], [done()]).expect(0).json();
    assert_ne!(result["session_id"], id);
    assert_eq!(
        (&world.server.last().json["prompt_cache_key"], fs::read(path).unwrap()),
        (&json!(id), before)
    );
}

#[test]
fn a_fork_of_a_running_session_does_not_resume_its_work() {
    let world = world();
    let script = "await tools.Execute({command: 'echo x >> ran; sleep 600'}); await tools.Create({file_path: 'b', content: ''})";
    let running = world.start(&["--auto", "medium", "go"], [Turn::script(script)]);
    world.await_line("ran");
    world.exec(&["--fork", &world.session_id(), "--auto", "medium", "aside"], [done()]).expect(0);
    assert_has!(world.server.last().results()[0], "outcome unknown");
    assert_eq!((world.read("ran").as_str(), world.path("b").exists()), ("x\n", false));
    running.interrupt().expect(130);
}

#[test]
fn a_rewind_keeps_the_cached_prefix_and_what_was_spent() {
    on_every_api(|world, _| {
        let id = three_prompts(&world);
        assert_has!(
            world.sessions(&["rewind", &id, "--to", "2"]).expect(0).stdout,
            "before prompt 2: prompt 2"
        );

        world.server.rewind_to(2);
        world.exec(&["-s", &id, "new tack"], [Turn::script("return load('n')"), done()]).expect(0);
        let request = world.server.last();
        assert!(!request.body.contains("prompt 2") && request.results()[1].starts_with("1\n"));
        assert_eq!(
            (world.read("a").as_str(), &world.events("run_ended")[3]["total"]["turns"]),
            ("3", &json!(8))
        );

        let shown = world.sessions(&["show", &id]).expect(0).stdout;
        assert!(shown.contains("Prompt 2\n> new tack") && !shown.contains("prompt 3"), "{shown}");

        world.sessions(&["rewind"]).expect(0);
        world.server.rewind_to(2);
        world.exec(&["-c", "once more"], [done()]).expect(0);
        assert!(!world.server.last().body.contains("new tack"));
        assert_has!(world.sessions(&["rewind", "--to", "3"]).expect(2).stderr, "the session has 2");
    });
}

#[test]
fn a_rewind_reaches_back_past_a_compaction() {
    let world = world();
    world.exec(&["one"], [done()]).expect(0);
    world.server.allow_rewrite();
    let turns = [Turn::script("1").with_prompt_tokens(990_000), Turn::text("a summary"), done()];
    world.exec(&["-c", "two"], turns).expect(0);
    world.sessions(&["rewind"]).expect(0);
    world.server.rewind_to(1);
    world.exec(&["-c", "new tack"], [done()]).expect(0);
    assert!(!world.server.last().body.contains("a summary"));
}

#[test]
fn a_rewind_restores_files_but_never_loses_the_users_changes_unasked() {
    let world = world();
    three_prompts(&world);
    world.sessions(&["rewind", "--files"]).expect(0);
    assert_eq!(
        (world.read("a").as_str(), world.path("3").exists(), world.path("2").exists()),
        ("2", false, true)
    );

    world.write("a", "the user's");
    assert_has!(
        world.sessions(&["rewind", "--to", "1", "--files"]).expect(1).stderr,
        "project/a. --force"
    );
    assert_eq!((world.events("rewound").len(), world.path("2").exists()), (1, true));

    world.sessions(&["rewind", "--to", "1", "--files", "--force"]).expect(0);
    assert_eq!((world.read("a").as_str(), world.project.read_dir().unwrap().count()), ("0", 1));

    let blobs =
        world.sessions(&["export", "--format", "json"]).expect(0).json()["blobs"].to_string();
    assert_has!(blobs, "dGhlIHVzZXIncw==");
}

#[test]
fn an_export_keeps_text_as_text() {
    let world = world();
    world
        .exec(&["<script>\n```\n# x"], [Turn::script("return 'out'"), Turn::text("bye")])
        .expect(0);
    let markdown = world.sessions(&["export"]).expect(0).stdout;
    assert_has!(
        markdown,
        "## User\n\n````\n<script>\n```\n# x\n````",
        "### Call 1.1: Script\n\n```\nreturn 'out'",
        "bye"
    );
}

#[test]
fn rm_takes_a_whole_id_and_spares_running_sessions_and_forks() {
    let world = world();
    let id = three_prompts(&world);
    let running = world.start(
        &["--fork", &id, "-o", "stream-json", "go"],
        [Turn::text("x").with_fault(Fault::Silent)],
    );
    running.await_stdout("text_delta");
    let fork = world.session_id();
    assert_has!(world.sessions(&["rm", &fork]).expect(1).stderr, "in use");

    running.interrupt().expect(130);
    assert_has!(world.sessions(&["rm", &id[..6]]).expect(2).stderr, "whole id");

    world.sessions(&["rm", &id]).expect(0);
    assert_eq!(world.sessions(&["list", "-o", "json"]).json().as_array().unwrap().len(), 1);

    world.sessions(&["rewind", &fork, "--to", "1", "--files"]).expect(0);
    assert_eq!(world.read("a"), "0");
}
