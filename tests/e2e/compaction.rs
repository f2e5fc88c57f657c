//! Summarizing the history.

use serde_json::json;
use troupe_testkit::{Fault, Turn, World, assert_has};

use crate::{done, on_every_api, world};

const SUMMARY_REQUEST: &str = "about to be replaced by your summary";

/// A turn after which a window of 200,000 tokens is nearly full.
fn window_filling_turn(script: &str) -> Turn {
    Turn::script(script).with_prompt_tokens(175_000)
}

fn overflow() -> Turn {
    Turn::error(400, json!({"message": "prompt is too long: 9 tokens > 8 maximum"}))
}

fn limit_context(world: &World) {
    world.configure("auto = 'medium'\nlimits.context_tokens = 200000");
}

#[test]
fn the_live_request_and_all_standing_state_survive_whatever_the_summary_says() {
    on_every_api(|world, _| {
        limit_context(&world);
        world.write("AGENTS.md", "project rule");
        world.exec(&["task A"], [done()]).expect(0);
        let work = "await tools.TodoWrite({todos: [{content: 'half of B', status: 'completed'}]}); store('kept', 1)
                    await tools.Execute({command: 'sleep 600', background: true, wake: false}); return 'out' + 'put'";
        let task = "task B:\n  \"word\" for word 語";
        world.server.allow_rewrite();
        let run = world.exec(
            &["-c", "-o", "json", task],
            [window_filling_turn(work), Turn::text("a summary"), done()],
        );
        assert_eq!(
            run.expect(0).json()["usage"]["output_tokens"],
            60,
            "the summary is paid for too"
        );

        let [_, before, summary_request, after] = &world.server.requests()[..] else { panic!() };
        assert!(summary_request.extends(before) && summary_request.max_tokens() == Some(16_000));
        assert_has!(summary_request.latest_input(), "output", SUMMARY_REQUEST);
        assert_eq!(after.json["tools"], before.json["tools"]);

        let input = after.latest_input();
        assert_has!(
            input,
            "a summary",
            "project rule",
            "Autonomy: medium",
            "[x] half of B",
            "j1 (Execute sleep 600)",
            "kept"
        );
        assert!(
            input.ends_with(task)
                && !after.body.contains("task A")
                && !after.body.contains("signed-")
        );
        world.exec(&["-c", "more"], [done()]).expect(0);
    });
}

#[test]
fn nothing_is_replaced_until_there_is_a_usable_summary() {
    let world = world();
    limit_context(&world);
    let broken = Turn::text("half").with_fault(Fault::EndsEarly);
    let useless = [
        broken,
        Turn::text(" "),
        Turn::script("1").with_text("sure"),
        Turn::text("endless").truncated(),
    ];
    world.server.allow_rewrite();
    let run = world
        .exec(&["go"], [window_filling_turn("return 'precious'")].into_iter().chain(useless))
        .expect(3);
    assert_has!(
        run.stderr,
        "it was empty",
        "called a tool instead",
        "no usable summary in 3 attempts"
    );
    assert!(world.events("compacted").is_empty() && world.events("tool_call").len() == 1);

    world.server.rewind_to(1);
    world
        .exec(&["-s", &world.session_id(), "--set", "limits.context_tokens=900000"], [done()])
        .expect(0);
    assert_has!(world.server.last().results()[0], "precious");
}

#[test]
fn a_history_past_the_window_is_condensed_until_its_summary_request_fits() {
    on_every_api(|world, _| {
        let read = |n: u64| {
            Turn::script(&format!("return 'start{n} ' + 'x'.repeat(30000)"))
                .with_prompt_tokens(n * 9000)
        };
        let turns = (1..=12).map(read).chain([
            overflow(),
            overflow(),
            overflow(),
            Turn::text("a summary"),
            done(),
        ]);
        for _ in 0..4 {
            world.server.allow_rewrite();
        }

        world.exec(&["go"], turns).expect(0);
        let requests = world.server.requests();
        let sizes = Vec::from_iter(requests[12..].iter().map(|request| request.body.len()));
        assert!(sizes.is_sorted_by(|a, b| a > b), "{sizes:?}");
        assert_has!(requests[15].latest_input(), SUMMARY_REQUEST, "Result: start12 ");
        assert_has!(requests[16].latest_input(), "a summary");
    });
}

#[test]
fn a_switch_to_a_smaller_model_needs_no_help() {
    let world = world();
    world
        .exec(
            &["one"],
            [window_filling_turn("return 'x'.repeat(39000)"), done().with_prompt_tokens(190_000)],
        )
        .expect(0);
    for _ in 0..2 {
        world.server.allow_rewrite();
    }

    let args = ["-c", "-m", "ollama/small", "--set", "models.small.window=8000", "two"];
    world.exec(&args, [Turn::text("a summary"), done()]).expect(0);
    let summary_request = &world.server.requests()[2];
    assert!(summary_request.body.len() < 8000 * 3 && summary_request.max_tokens() == Some(1000));
}

#[test]
fn when_compaction_frees_nothing_the_run_stops_and_says_what_fills_the_window() {
    let world = world();
    world.write("AGENTS.md", "rule ".repeat(7000));
    world.configure("limits.context_tokens = 10000");
    let turns = [Turn::script("1").with_prompt_tokens(12_000), Turn::text("a summary")];
    let result = world.exec(&["-o", "json", "go"], turns).expect(3).json();
    assert_eq!((&result["stop_reason"], world.server.requests().len()), (&json!("context"), 2));
    assert_has!(
        result["message"],
        "window of 10000 tokens is full",
        "10009 of project instructions"
    );
}

#[test]
fn the_providers_own_count_after_a_compaction_ends_it_too() {
    let world = world();
    limit_context(&world);
    world.server.allow_rewrite();
    world
        .exec(
            &["go"],
            [window_filling_turn("1"), Turn::text("a summary"), window_filling_turn("2")],
        )
        .expect(3);
    assert_eq!(world.events("compacted").len(), 1);
}

#[test]
fn a_prompt_that_does_not_fit_stops_the_run_but_not_the_session() {
    let world = world();
    assert_has!(
        world.exec(&[&"long ".repeat(9000)], [overflow()]).expect(3).stderr,
        "12858 of your request"
    );

    for _ in 0..2 {
        world.server.allow_rewrite();
    }

    world.exec(&["-c", "short"], [overflow(), Turn::text("a summary"), done()]).expect(0);
    assert!(!world.server.last().body.contains("long long"));
}

#[test]
fn a_hundred_compactions_store_nothing_twice_and_a_resume_reads_only_the_last() {
    let world = world();
    limit_context(&world);
    world.write("AGENTS.md", "the one rule");
    image::RgbImage::new(9, 9).save(world.path("a.png")).unwrap();
    let look = |n: i32| format!("image(await tools.Read({{file_path: 'a.png'}})) // {n}");
    let round =
        |n| [Turn::script(&look(n)), window_filling_turn(&look(-n)), Turn::text("a summary")];
    for _ in 0..100 {
        world.server.allow_rewrite();
    }

    world.exec(&["the one task"], (1..=100).flat_map(round).chain([done()])).expect(0);
    assert_eq!(world.events("compacted").len(), 100);

    let original = world.journal();
    let mut journal = std::fs::read_to_string(world.journal()).unwrap();
    assert_eq!(
        ["the one rule", "the one task", "iVBOR"].map(|text| journal.matches(text).count()),
        [1, 1, 0]
    );

    // This damage would be reported if the middle of the journal were read.
    let middle = journal.floor_char_boundary(journal.len() / 2);
    journal.insert(middle, '\0');
    journal.remove(middle + journal[middle..].find('"').unwrap());
    std::fs::write(&original, journal).unwrap();
    let id = world.session_id();
    assert_has!(world.sessions(&["list"]).expect(0).stdout, "the one task", "  201  ");
    assert!(!world.exec(&["--fork", &id, "more"], [done()]).expect(0).stderr.contains("damaged"));
    assert_has!(world.server.last().body, "the one rule", "the one task");

    let blobs = Vec::from_iter(world.journal().with_file_name("blobs").read_dir().unwrap());
    let links =
        |blob: &std::fs::DirEntry| std::os::unix::fs::MetadataExt::nlink(&blob.metadata().unwrap());
    assert_eq!(Vec::from_iter(blobs.iter().flatten().map(links)), [2]);

    world.server.rewind_to(301);
    std::fs::remove_file(original.with_file_name("checkpoint.json")).unwrap();
    assert_has!(world.exec(&["-s", &id, "more"], [done()]).expect(0).stderr, "damaged");
}
