//! Calling tools from programs.

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use crate::{done, on_every_api, world};

fn log_of(result: &str) -> &str {
    result.rsplit_once("log: ").unwrap().1
}

#[test]
fn one_script_reads_300_files_in_two_requests_that_hold_none_of_their_text() {
    on_every_api(|world, _| {
        for number in 0..300 {
            let mark = if number % 3 == 0 { "TODO" } else { "" };
            world.write(&format!("src/{number}.txt"), format!("zebra {mark}\n").repeat(number + 1));
        }

        let script = "const paths = await tools.Glob({patterns: ['src/*.txt']})
            const texts = await Promise.all(paths.map(file_path => tools.Read({file_path})))
            text(texts.filter(it => it.includes('TODO')).length, 'of', texts.length)";
        let run = world.exec(&["count"], [Turn::script(script), Turn::text("100")]).expect(0);

        let requests = world.server.requests();
        assert_eq!((requests.len(), run.stdout.as_str()), (2, "100\n"));
        assert_eq!(requests[0].tool_names(), ["Script", "Jobs"]);
        assert!(requests.iter().all(|request| !request.body.contains("zebra")));

        let result = &requests[1].results()[0];
        assert!(
            result.starts_with("100 of 300\n-- Script succeeded, 301 calls, log: "),
            "{result}"
        );

        let log = std::fs::read_to_string(log_of(result)).unwrap();
        assert_eq!(log.matches("zebra").count(), (1..=300).sum::<usize>());
    });
}

#[test]
fn raw_blocks_reach_a_file_as_written() {
    on_every_api(|world, _| {
        let text = "Any `text`, \"quotes\", \\backslashes and ${dollars} 語\n<<<other\n\n";
        world.script(&format!(
            "await tools.Create({{file_path: 'n.md', content: inputs.n}})\n<<<n\n{text}n>>>"
        ));
        assert_eq!(world.read("n.md"), text);
    });
}

#[test]
fn independent_calls_run_at_the_same_time() {
    // Neither command can end until the other has begun.
    let result = world().script(
        "const meet = (a, b) => tools.Execute({command: `touch ${a}; until [ -e ${b} ]; do sleep 0.01; done`})
         return (await Promise.all([meet('a', 'b'), meet('b', 'a')])).map(it => it.exit_code)",
    );
    assert!(result.starts_with("[0,0]\n"), "{result}");
}

#[test]
fn programs_get_whole_typed_data() {
    let world = world();
    world.write("d/big.txt", "x".repeat(2_000_000));
    world.write("a.txt", "one\ntwo\n");
    let result = world.script(
        "text((await tools.Read({file_path: 'd/big.txt'})).length)
         text(await tools.Grep({pattern: 'two'}), await tools.LS({directory_path: '.'}))
         text(JSON.stringify(await tools.Execute({command: 'echo out; echo err >&2; exit 3'})))
         text((await tools.Execute({command: 'seq 200000'})).stdout.split('\\n').length)",
    );
    let expected = [
        "2000000",
        "a.txt:2:two",
        r#"[{"name":"a.txt","kind":"file","size":8},{"name":"d","kind":"directory","size":0}]"#,
        r#"{"exit_code":3,"stdout":"out\n","stderr":"err\n"}"#,
        "200001",
    ];
    assert_eq!(Vec::from_iter(result.lines().take(5)), expected);
}

#[test]
fn a_script_that_throws_reports_its_output_its_line_and_what_it_changed() {
    let world = world();
    let result = world.script(
        "await tools.Create({file_path: 'a', content: '1'})
         await tools.Create({file_path: 'b', content: '2'})
         text('wrote both', await tools.Read({file_path: 'a'}))
         await tools.Read({file_path: 'missing'})",
    );
    assert!(result.starts_with("wrote both 1\nError: Read: missing: No such file"), "{result}");
    assert_has!(
        result,
        "at line 4: await tools.Read",
        "1. Create a",
        "2. Create b",
        "failed, 4 calls"
    );
    assert!(!result.contains("3. Read"), "a read changes nothing");
    assert_eq!(world.server.last().items()[2]["content"][0]["is_error"], true);
}

#[test]
fn a_failure_waits_for_calls_in_flight_so_that_its_list_of_changes_is_true() {
    let world = world();
    let result = world.script(
        "await Promise.all([tools.Execute({command: 'sleep 0.2; touch late'}), tools.Read({})])",
    );
    assert_has!(result, "missing field `file_path`", "1. Execute sleep 0.2; touch late: exit 0");
}

#[test]
fn a_call_that_was_not_awaited_still_runs_and_is_reported() {
    let world = world();
    let result = world.script("text('hi')\ntools.Create({file_path: 'a', content: '1'})");
    assert_has!(result, "Warning: tools.Create was called but not awaited.\n  at line 2");
    assert_eq!(world.read("a"), "1");
}

#[test]
fn long_output_is_cut_between_characters_and_the_log_can_be_searched() {
    let world = world();
    world.configure("limits.output_chars = 1001");
    let result =
        world.script("text('🦀'.repeat(5000) + 'needle' + '語'.repeat(5000), '🦀'.slice(0, 1))");
    assert_has!(
        result,
        &"🦀".repeat(500),
        "bytes cut; all of it is in /",
        "語 \u{fffd}\n-- Script"
    );
    assert!(!result.contains("needle") && result.chars().count() < 1400);

    let grep = Turn::call("Grep", json!({"pattern": "needle", "path": log_of(&result)}));
    assert_has!(world.results("high", [grep])[0], "🦀needle語");
}

#[test]
fn limits_end_the_script_and_not_the_session() {
    let world = world();
    world.configure("[limits]\nscript_cpu = '300ms'\nscript_memory = '16MiB'");
    let sources = ["for (;;) {}", "new Uint8Array(1e8)", "await new Promise(() => {})", "return 1"];
    let results = world.results("low", sources.map(Turn::script));
    assert_has!(results[0], "300ms of processor time");
    assert_has!(results[1], "16 MiB of memory");
    assert_has!(results[2], "nothing is left to settle");
    assert!(results[3].starts_with("1\n"));
}

#[test]
fn stored_values_outlive_the_process() {
    let world = world();
    world.exec(&["one"], [Turn::script("store('k', {n: 41})"), done()]).expect(0);
    world.exec(&["-c", "two"], [Turn::script("return load('k').n + 1"), done()]).expect(0);
    assert!(world.server.last().results()[1].starts_with("42\n"));
}

#[test]
fn direct_mode_offers_the_same_tools() {
    let world = world();
    let in_scripts = world.script("return Object.keys(tools).join(' ')");
    world.server.allow_rewrite();
    world.exec(&["--tool-mode", "direct", "hi"], [done()]).expect(0);
    let expected = "Read Grep Glob LS Create Edit ApplyPatch Execute TodoWrite Task ToolSearch";
    assert_eq!(
        in_scripts.lines().next(),
        Some(&*format!("{expected} FetchUrl WebSearch Skill AskUser Jobs"))
    );
    assert_eq!(world.server.last().tool_names().join(" "), format!("{expected} Jobs unused"));
}
