//! Output as the model reads it: redrawn lines, cuts, and loose edits.

use serde_json::json;
use troupe_testkit::{Turn, World, assert_has};

use crate::{done, execute, world};

/// Two bars that are each far longer than a result, with a warning between them.
const BARS: &str = r"bar() { for n in $(seq 3000); do printf '\r%s %s/3000 [##########]' $1 $n; done; echo; }
    bar first; echo 'warning: old lock file'; bar second";
const LAST_FRAMES: &str =
    "first 3000/3000 [##########]\nwarning: old lock file\nsecond 3000/3000 [##########]\n";

fn between<'a>(text: &'a str, before: &str, after: &str) -> &'a str {
    let rest = text.split_once(before).unwrap_or_else(|| panic!("no {before:?} in {text}")).1;
    rest.split_once(after).unwrap().0
}

/// Follows the advice in the cut of `result`, with no right but to read, and returns what it gives.
fn read_cut_part(world: &World, result: &str) -> String {
    let number = |before, after| between(result, before, after).parse::<usize>().unwrap();
    let input = json!({
        "file_path": between(result, "all of it is in ", " (Read"),
        "offset": number("with offset ", ","),
        "limit": number(", limit ", ")"),
    });
    world.server.allow_rewrite();
    let args = ["-c", "--auto", "read-only", "--set", "limits.output_chars=40000", "more"];
    world.exec(&args, [Turn::call("Read", input), done()]).expect(0);
    world.server.last().results().pop().unwrap()
}

/// Asserts that the cut in `result` names the lines of `whole` that are missing, and no others.
#[track_caller]
fn assert_cut_is_exact(world: &World, result: &str, whole: &str) {
    let (start, rest) = result.split_once("\n[… ").unwrap();
    let end = rest.split_once(" …]\n").unwrap().1;
    let whole_lines_before = start.rfind('\n').map_or("", |newline| &start[..=newline]);
    let whole_lines_after = end.split_once('\n').unwrap().1;
    let joined = format!("{whole_lines_before}{}{whole_lines_after}", read_cut_part(world, result));
    assert_has!(joined, whole);
}

fn numbers(first: usize, last: usize) -> String {
    (first..=last).map(|number| format!("{number}\n")).collect()
}

#[test]
fn a_warning_between_two_bars_survives_in_a_call_a_script_and_a_job() {
    let world = world();
    world.write("bars.sh", BARS);
    let results = world.results(
        "medium",
        [
            execute("bash bars.sh"),
            Turn::script("return await tools.Execute({command: 'bash bars.sh'})"),
            Turn::script("text((await tools.Execute({command: 'bash bars.sh >&2'})).stderr)"),
            Turn::call("Execute", json!({"command": "bash bars.sh", "background": true}))
                .and_call("Jobs", json!({"action": "wait", "id": "j1"})),
        ],
    );
    assert_eq!(results[0], format!("{LAST_FRAMES}[exit 0]"));
    assert!(results[1].starts_with(&results[0]), "{}", results[1]);
    assert!(results[2].starts_with(LAST_FRAMES), "{}", results[2]);
    assert_has!(results[4], &format!("\n{LAST_FRAMES}"));
    assert!(results[4].len() < 500);
}

#[test]
fn a_script_gets_exact_streams_unless_they_are_too_long() {
    let world = world();
    let result = world.script(
        r#"const short = await tools.Execute({command: String.raw`printf '1%%\r2%%\r\na\bb'`})
           text(JSON.stringify(short.stdout))
           const bar = String.raw`yes '50% ##########' | head -n 200000 | tr '\n' '\r'; echo`
           const long = await tools.Execute({command: `${bar}; echo careful; ${bar}`})
           text(long.stdout.includes('careful'), long.stdout.length < 100)"#,
    );
    assert!(result.starts_with("\"1%\\r2%\\r\\na\\bb\"\ntrue true\n"), "{result}");
    assert_eq!(
        world.call("Execute", json!({"command": r"printf 'a 1%%\r\nb\r\nc'"})),
        "a 1%\r\nb\r\nc\n[exit 0]"
    );
}

#[test]
fn the_cut_in_a_commands_output_names_the_missing_lines() {
    let world = world();
    world.configure("limits.output_chars = 1000");
    world.write("bars.sh", format!("{BARS}; seq 2000"));
    let result = world.call("Execute", json!({"command": "bash bars.sh"}));
    assert_cut_is_exact(&world, &result, &format!("{LAST_FRAMES}{}", numbers(1, 2000)));
}

#[test]
fn the_cut_in_a_jobs_later_output_names_the_missing_lines() {
    let world = world();
    world.configure("limits.output_chars = 1000");
    let command = "seq 1000; touch printed; until [ -e go ]; do sleep 0.01; done; seq 5001 6000";
    let results = world.results(
        "medium",
        [
            Turn::call("Execute", json!({"command": command, "background": true})),
            execute("until [ -e printed ]; do sleep 0.01; done"),
            Turn::call("Jobs", json!({"action": "output", "id": "j1"})),
            execute("touch go").and_call("Jobs", json!({"action": "wait", "id": "j1"})),
        ],
    );
    assert_cut_is_exact(&world, &results[4], &numbers(5001, 6000));
}

#[test]
fn the_cut_in_a_scripts_output_names_the_missing_lines_without_the_calls_between_them() {
    let world = world();
    world.configure("limits.output_chars = 1000");
    let result = world
        .script("for (let n = 1; n <= 2000; n++) { text(n); if (n % 300 == 0) await tools.LS() }");
    assert_cut_is_exact(&world, &result, &numbers(1, 2000));
}

#[test]
fn a_jobs_output_that_a_script_prints_is_cut_once() {
    let wait = "text('Result:', await tools.Jobs({action: 'wait', id: 'j1'}))";
    let start = "await tools.Execute({command: 'seq 11000', background: true})";
    let on_terminal = "const first = await tools.Execute({command: 'seq 11000', terminal: true})
        text(first.output + (await tools.Jobs({action: 'wait', id: 'j1'})).output)";
    let script_job = "// background\nfor (let n = 1; n <= 11000; n++) text(n)";
    for turns in [
        vec![Turn::script(&format!("{start}; {wait}"))],
        vec![Turn::script(on_terminal)],
        vec![Turn::script(script_job).and_call("Script", json!({"script": wait}))],
    ] {
        let world = world();
        let result = world.results("medium", turns).pop().unwrap();
        assert_cut_is_exact(&world, &result, &numbers(1, 11000));
    }
}

#[test]
fn a_cut_that_removes_an_earlier_cut_says_how_to_read_both() {
    let world = world();
    let result = world.script(
        "const {job: id} = await tools.Execute({command: 'seq 11000', background: true})
         const filler = 'filler\\n'.repeat(2000)
         text(filler + (await tools.Jobs({action: 'wait', id})).output + filler)",
    );
    let (_, earlier_cut) = result.split_once("That part itself has ").unwrap();
    assert_has!(read_cut_part(&world, earlier_cut), &numbers(4000, 8000));
}

#[test]
fn a_cut_within_one_line_names_the_missing_characters() {
    let world = world();
    world.configure("limits.output_chars = 1000");
    let result = world.script("text('🦀'.repeat(500) + 'needle' + '語'.repeat(499))");
    let source = format!(
        "return (await tools.Read({{file_path: '{}', offset: 1, limit: 1}})).slice({})",
        between(&result, "all of it is in ", " (Grep"),
        between(&result, "offset 1, limit 1 and .slice(", ")"),
    );
    world.exec(&["-c", "more"], [Turn::script(&source), done()]).expect(0);
    assert!(world.server.last().results()[1].starts_with("needle\n--"));
}

#[test]
fn a_search_that_is_cut_says_how_to_get_the_rest() {
    let world = world();
    world.write("n", numbers(1, 900));
    let first = world.call("Grep", json!({"pattern": ".", "path": "n"}));
    assert_has!(first, "\n200:200\n[There are more", "offset 200.");
    let rest = world.script("return tools.Grep({pattern: '.', path: 'n', offset: 200, limit: 2})");
    assert!(rest.starts_with("n:201:201\nn:202:202\n[There are more"), "{rest}");
    assert_has!(rest, "offset 202.");

    world.configure("limits.output_chars = 1000");
    let long = world.call("Grep", json!({"pattern": ".", "path": "n", "limit": 900}));
    let lines = String::from_iter((1..=900).map(|number| format!("{number}:{number}\n")));
    assert_cut_is_exact(&world, &long, &lines);
}

#[test]
fn a_loose_edit_says_how_it_was_loose_once_whether_or_not_it_is_printed() {
    let world = world();
    for name in ["a", "b", "c", "d"] {
        world.write(name, "top\r\n\tif x:  \r\n\t\tsay(“hi”)\r\n");
    }
    let result = world.script(
        r#"await tools.Edit({file_path: 'a', old_str: '  if x:', new_str: '  if y:'})
           text(await tools.Edit({file_path: 'b', old_str: '"hi"', new_str: '"ho"'}))
           await tools.ApplyPatch({input: '--- c\n+++ c\n@@ -2 +2 @@\n-\tif x:\n+\tif y:\n'})
           await tools.Edit({file_path: 'd', old_str: 'top\n', new_str: 'TOP\n'})"#,
    );
    assert_has!(
        result,
        "Edited a at line 2; loose match at line 2, ignoring differences in indentation\n",
        "Edited b at line 3; loose match at line 3, ignoring differences in kinds of quotes",
        "Updated c (+1 -1); loose match at line 2, ignoring differences in trailing space\n"
    );
    assert_eq!(result.matches("loose").count(), 3, "{result}");

    let input = json!({"file_path": "d", "old_str": "  if x:", "new_str": "  if y:"});
    assert_eq!(world.call("Edit", input).matches("loose").count(), 1);
}
