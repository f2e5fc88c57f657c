//! Background work.

use serde_json::{Value, json};
use troupe_testkit::{Turn, assert_has};

use crate::{assert_ends, done, on_every_api, world};

const MEDIUM: [&str; 5] = ["--auto", "medium", "--tool-mode", "both", "go"];

fn jobs(input: Value) -> Turn {
    Turn::call("Jobs", input)
}

/// A shell command that waits for the file `name`.
fn wait_for_file(name: &str) -> String {
    format!("until [ -e {name} ]; do sleep 0.01; done")
}

#[test]
fn a_sleeping_model_is_woken_once_with_its_jobs_result() {
    on_every_api(|world, _| {
        let script = format!(
            "return (await tools.Execute({{command: '{}; echo bu$?ilt'}})).stdout",
            wait_for_file("go")
        );
        let start = Turn::call("Script", json!({"script": script, "background": true}));
        let running = world.start(&MEDIUM, [start, Turn::text("Waiting"), done()]);
        running.await_stderr("asleep");
        assert_eq!(world.server.requests().len(), 2);

        world.write("go", "");
        assert_eq!(running.wait().expect(0).stdout, "done\n");
        assert_has!(world.server.last().results()[0], "still running as job j1");
        assert_has!(world.server.last().latest_input(), "Job j1", "bu0ilt");
        assert_eq!(world.server.last().body.matches("bu0ilt").count(), 1);
    });
}

#[test]
fn jobs_lists_reads_new_output_waits_and_stops() {
    let world = world();
    let command = format!("echo one; echo > said; {}; echo two", wait_for_file("go"));
    let said = world.path("said");
    let go = world.path("go");
    let results = world.results(
        "medium",
        [
            Turn::script(&format!("for (const command of [{command:?}, 'sleep 600']) text(await tools.Execute({{command, background: true}}))")),
            jobs(json!({"action": "wait", "id": "j1", "seconds": 0.2}))
                .before_response(move || troupe_testkit::eventually("output", || said.exists().then_some(()))),
            jobs(json!({"action": "output", "id": "j1"})),
            jobs(json!({"action": "stop", "id": "j2"})),
            Turn::script(&format!("await tools.Create({{file_path: {go:?}, content: ''}})")).and_call("Jobs", json!({"action": "wait"})),
            jobs(json!({"action": "list"})),
        ],
    );
    assert!(results[0].starts_with("{\"job\":\"j1\"}\n{\"job\":\"j2\"}\n"));
    assert_has!(results[1], "running for", "\none\n");
    assert_has!(results[2], "(no new output)");
    assert_has!(results[3], "Job j2", "killed");
    assert!(results[5].ends_with("ended:\ntwo\n[exit 0]"), "{}", results[5]);
    assert_has!(results[6], "ended: exit 0\nj2 (Execute sleep 600) ended");
    assert!(
        world.events("note").iter().all(|note| note["topic"] != "jobs"),
        "nothing is told twice"
    );
}

#[test]
fn a_long_script_hands_back_its_output_and_goes_on_as_a_job() {
    let world = world();
    world.configure("limits.script_wait = '500ms'");
    let script = format!(
        "text('ear' + 'ly'); await tools.Execute({{command: '{}'}}); text('la' + 'te')",
        wait_for_file("go")
    );
    let go = world.path("go");
    let wait = jobs(json!({"action": "wait", "id": "j1"}))
        .before_response(move || std::fs::write(&go, "").unwrap());
    world.exec(&MEDIUM, [Turn::script(&script), wait, done()]).expect(0);
    let request = world.server.last();
    assert_has!(request.results()[0], "-- Script still running as job j1");
    assert_eq!(
        ["early", "late\\n--"].map(|word| request.items()[1..]
            .iter()
            .map(|item| item.to_string().matches(word).count())
            .sum::<usize>()),
        [1, 1]
    );
}

#[test]
fn a_command_that_a_script_left_running_gets_a_handle() {
    let world = world();
    let script = "await Promise.race([tools.Execute({command: 'echo $$ $(readlink /proc/self/ns/pid) > pid; sleep 600'}), sleep(10)])";
    let results = world
        .results("medium", [Turn::script(script), jobs(json!({"action": "stop", "id": "j1"}))]);
    assert_has!(results[0], "Still running, and not awaited: Execute echo", "job j1");
    assert_has!(results[1], "was stopped");
    assert_ends(&world.await_line("pid"));
}

#[test]
fn nothing_waits_for_a_server_and_it_ends_with_the_run() {
    let world = world();
    let server = json!({"command": "echo $$ $(readlink /proc/self/ns/pid) > pid; sleep 600", "background": true, "wake": false});
    world.results(
        "medium",
        [Turn::call("Execute", server)
            .and_call("Execute", json!({"command": wait_for_file("pid")}))],
    );
    assert_ends(&world.await_line("pid"));
}

#[test]
fn a_result_that_is_cut_to_share_a_note_can_be_read_whole() {
    let world = world();
    world.configure("[limits]\noutput_chars = 4000");
    let start = Turn::script(
        "for (const first of [1000, 3000])
            await tools.Execute({background: true, command:
                `until [ -e go ]; do sleep 0.01; done; seq ${first} ${first + 699}`})",
    );
    let journal = world.home.join(".troupe/sessions");
    let go = world.path("go");
    let wait = Turn::text("waiting").before_response(move || {
        std::fs::write(&go, "").unwrap();
        let session = journal.read_dir().unwrap().next().unwrap().unwrap().path();
        troupe_testkit::eventually("both jobs to end", || {
            let records = std::fs::read_to_string(session.join("journal.jsonl")).unwrap();
            (records.matches("job_ended").count() == 2).then_some(())
        });
    });
    let read = Turn::call("Jobs", json!({"action": "output", "id": "j2"}));
    world.exec(&["go"], [start, wait, read, done()]).expect(0);

    let requests = world.server.requests();
    assert_has!(requests[2].body, "Jobs output j2 gives it whole");
    assert!(!requests[2].body.contains("\\n3350\\n"));
    assert_has!(requests[3].latest_input(), "\n3350\n");
}
