//! Commands on a terminal, and typing into them.

mod permissions;
mod real_programs;

use serde_json::json;
use troupe_testkit::{Turn, World, assert_has};

use crate::crashes::{crash_before, finish};
use crate::{assert_ends, done, world};

fn start(command: &str) -> Turn {
    Turn::call("Execute", json!({"command": command, "terminal": true}))
}

fn write(input: &str) -> Turn {
    Turn::call("Jobs", json!({"action": "write", "id": "j1", "input": input}))
}

/// Starts `command` at `medium`, types each of `inputs`, and returns the results.
fn converse(world: &World, command: &str, inputs: &[&str]) -> Vec<String> {
    let writes = inputs.iter().map(|input| write(input));
    world.results("medium", [start(command)].into_iter().chain(writes))
}

#[test]
fn each_answer_has_only_the_new_text_and_the_last_has_the_exit_code() {
    let world = world();
    let command = "echo hello; sleep 1.2; read -p 'Name: ' name; sleep 1.2; echo hi $name
                   read -sp 'Password: ' word; echo; echo ${#word}; exit 3";
    let results = converse(&world, command, &["Ann\n", "secret\n", "more\n"]);
    assert_eq!(
        results,
        [
            "hello\nName: \n[job j1: running]",
            "Name: Ann\nhi Ann\nPassword: \n[job j1: running]",
            "6\n[job j1: exit 3]",
            "Nothing was typed: job j1 has ended (exit 3).",
        ]
    );
    assert!(world.events("note").iter().all(|note| note["topic"] != "jobs"));
}

#[test]
fn a_script_gets_values_and_the_terminal_ends_with_the_run() {
    let world = world();
    let result = world.script(
        r"const show = (value) => text(JSON.stringify(value))
          show(await tools.Execute({command: 'echo quick', terminal: true}))
          const {job: id} = await tools.Execute({command: 'echo $$ $(readlink /proc/self/ns/pid) > pid; cat', terminal: true})
          show(await Promise.all(['a\n', 'b\n'].map((input) => tools.Jobs({action: 'write', id, input}).then((answer) => answer.output))))
          const plain = await tools.Execute({command: 'sleep 600', wake: false})
          for (const input of [{id: plain.job, input: 'x'}, {id: 'j9', input: 'x'}, {id}])
            await tools.Jobs({action: 'write', ...input}).catch((error) => text(error.message))",
    );
    assert_has!(
        result,
        r#"{"job":"j1","status":"exit 0","output":"quick\n"}"#,
        r#"["a\na\n","b\nb\n"]"#,
        "job j3 has no open terminal",
        "There is no job j9",
        "`write` needs `input`"
    );
    assert_eq!(world.server.requests().len(), 2);
    assert!(world.events("note").iter().all(|note| note["topic"] != "jobs"));
    assert_ends(&world.await_line("pid"));
    let ended = world.events("job_ended");
    assert!(ended.len() == 3 && ended[1..].iter().all(|job| job["output"]["summary"] == "stopped"));
}

#[test]
fn a_job_has_ended_once_its_exit_code_is_known() {
    let result = world().script(
        r"const status = async (id) => text((await tools.Jobs({action: 'output', id})).status)
          await status((await tools.Execute({command: 'exit 1', terminal: true})).job)
          const {job: id} = await tools.Execute({command: 'read; exit 2', terminal: true})
          await tools.Jobs({action: 'write', id, input: '\n'})
          await status(id)",
    );
    assert!(result.starts_with("exit 1\nexit 2\n"), "{result}");
    assert_has!(result, "[job j1: exit 1]");
}

#[test]
fn lines_that_scroll_off_or_wrap_arrive_once_and_whole() {
    let command = r"seq 100; printf '%0300d\n10%%\r100%%\n' 7; read; seq 101 200; printf '\e[H\e[2J\e[3Jclean\n'; read";
    let results = converse(&world(), command, &["\n"]);
    let numbers = |range: std::ops::RangeInclusive<u32>| {
        String::from_iter(range.map(|number| format!("{number}\n")))
    };
    assert_eq!(results[0], format!("{}{:0300}\n100%\n[job j1: running]", numbers(1..=100), 7));
    assert_eq!(results[1], format!("\n{}clean\n[job j1: running]", numbers(101..=200)));
}

#[test]
fn a_raw_program_gets_keys_and_replies_and_shows_its_screen() {
    let world = world();
    world.write(
        "program",
        r"stty raw -echo; printf '\e[?1049h\e[?1h\e[3;5H\e[6n'; IFS= read -rd R position
          printf 'at %s' ${position#??}; keys=$(head -c 4 | od -An -c); printf '\e[1;1H%s' $keys.
          echo $keys > keys; head -c 1 > /dev/null; printf '\e[?1049lbye'",
    );
    let results = converse(&world, "bash program", &["\x1b[A\n", "q"]);
    assert_eq!(
        results[0],
        "\n\n    at 3;5\n[full screen; cursor at row 3, column 11]\n[job j1: running]"
    );
    assert_has!(results[1], "at 3;5", "cursor at row 1");
    assert_eq!(world.read("keys"), "033 O A \\r\n");
    assert_eq!(results[2], "bye\n[job j1: exit 0]");
}

#[test]
fn control_keys_interrupt_and_end_the_input() {
    assert_has!(converse(&world(), "cat", &["\x03"])[1], "[job j1: exit 130]");
    assert_has!(converse(&world(), "wc -l", &["a\nb\n\x04"])[1], "2\n[job j1: exit 0]");
}

#[test]
fn a_large_paste_arrives_whole_or_says_how_far_it_got() {
    let world = world();
    let paste = format!("{}{}\n", "a line of text\n".repeat(10_000), "x".repeat(10_000));
    converse(&world, "cat > pasted", &[&paste, "\x04"]);
    assert!(world.read("pasted") == paste);

    let stuck = json!({"action": "write", "id": "j1", "input": paste, "seconds": 0.1});
    let turns = [start("stty raw; head -c 1; sleep 600"), Turn::call("Jobs", stuck)];
    assert_has!(world.results("medium", turns)[1], "it stopped reading", "of 10001 lines");
}

#[test]
fn a_program_that_never_goes_quiet_can_be_read_and_stopped() {
    let jobs = |input| Turn::call("Jobs", input);
    let results = world().results(
        "medium",
        [
            start("read; while sleep 0.02; do echo tick $((++count)); done"),
            jobs(json!({"action": "write", "id": "j1", "input": "\n", "until": "tick 3"})),
            jobs(json!({"action": "write", "id": "j1", "input": "", "seconds": 0.3})),
            jobs(json!({"action": "output", "id": "j1", "seconds": 20})),
            jobs(json!({"action": "stop", "id": "j1"})),
        ],
    );
    assert_has!(results[2], "still busy");
    assert_has!(results[3], "\ntick");
    assert_has!(results[4], "[stopped");
    let ticks = results.iter().flat_map(|result| result.lines());
    let ticks = Vec::from_iter(ticks.filter_map(|line| line.strip_prefix("tick ")));
    assert!(
        ticks.len() > 3 && ticks.iter().zip(1..).all(|(tick, count)| tick.parse() == Ok(count))
    );
}

#[test]
fn secrets_are_masked_where_they_wrap_or_are_coloured() {
    let world = world();
    world.write(".env", "API_TOKEN=zq8Xv2LmPw4Rt7Yk9Bn3\n");
    let command = r#"read; . ./.env; printf '%110s%s\n' '' $API_TOKEN
                     printf '%s\e[1m%s\n' ${API_TOKEN::9} ${API_TOKEN:9}; read -p z"#;
    let results = converse(&world, command, &["\n"]);
    assert_eq!(results[1].matches("[masked secret]").count(), 2, "{}", results[1]);
    assert!(results[1].ends_with("\nz\n[job j1: running]"), "{}", results[1]);
    assert!(!std::fs::read_to_string(world.journal()).unwrap().contains("zq8Xv2"));
}

#[test]
fn input_is_not_typed_again_after_a_crash() {
    let world = world();
    world.script(
        r"const {job: id} = await tools.Execute({command: 'cat >> log', terminal: true})
          for (const input of ['one\n', 'two\n'])
            await tools.Jobs({action: 'write', id, input}).catch((error) => text(error.message))",
    );
    crash_before(&world, "tool_result", 1);
    finish(&world, [done()]);
    assert_has!(world.server.last().results()[0], "outcome unknown", "job j1 has ended");
    assert_eq!(world.read("log"), "one\ntwo\n");
}

#[test]
fn until_matches_neither_the_echo_nor_the_old_prompt() {
    let write_until = |input: &str, until: &str| {
        Turn::call("Jobs", json!({"action": "write", "id": "j1", "input": input, "until": until}))
    };
    let turns = [
        start("seq 50; PS1='(ask) ' bash --norc"),
        write_until("sleep 0.5; echo $((6 * 7))\n", "(ask)"),
        write_until("sleep 0.5; echo $((7 * 7)) DONE\n", "DONE"),
        write_until("true\nsleep 0.5; seq 100\n", "(ask)"),
        write_until("\n", "(ask)"),
    ];
    let results = world().results("medium", turns);
    assert_has!(results[1], "\n42\n(ask)");
    assert_has!(results[2], "\n49 DONE\n");
    assert_has!(results[3], "\n100\n(ask)");
    assert!(!results.concat().contains("has not appeared"), "{results:?}");
}

#[test]
fn a_write_that_waits_for_its_turn_holds_up_no_other_call() {
    let result = world().script(
        r"const command = 'read; until [ -e go ]; do sleep 0.01; done; echo released; cat'
          const {job: id} = await tools.Execute({command, terminal: true})
          const [first, second] = await Promise.all([
            tools.Jobs({action: 'write', id, input: '\n', until: 'released', seconds: 3600}),
            tools.Jobs({action: 'write', id, input: 'next\n'}),
            tools.Create({file_path: 'go', content: ''}),
          ])
          text(JSON.stringify([first.output, second.output]))",
    );
    assert_has!(result, r#"released\n","next\nnext\n"]"#);
}
