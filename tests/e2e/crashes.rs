//! Resuming after `kill -9`.

use std::fs;

use serde_json::json;
use troupe_testkit::{Turn, World, assert_has, eventually};

use crate::{assert_ends, done, world};

const AUTO: [&str; 4] = ["--auto", "medium", "--tool-mode", "both"];

fn args<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&AUTO, more].concat()
}

pub(crate) fn finish(world: &World, turns: impl IntoIterator<Item = Turn>) {
    world.exec(&args(&["-s", &world.session_id()]), turns).expect(0);
}

/// Truncates the journal as if the process had crashed just before its `nth` record of type `kind`.
pub(crate) fn crash_before(world: &World, kind: &str, nth: usize) {
    let journal = fs::read_to_string(world.journal()).unwrap();
    let (start, _) = journal.match_indices(&format!("{{\"type\":\"{kind}\"")).nth(nth).unwrap();
    fs::write(world.journal(), &journal[..start]).unwrap();
    world.server.rewind_to(1);
}

/// Kills the binary at a random point in a Script of 300 edits, and often again while it resumes.
fn kill_during_edits(seed: u64) {
    let world = world();
    let mut rng = fastrand::Rng::with_seed(seed);
    for file in 0..30 {
        world.write(&format!("{file}.txt"), "END");
    }

    let script = "await Promise.all(Array.from({length: 30}, async (_, file) => {
          for (let n = 0; n < 10; n++)
            await tools.Edit({file_path: `${file}.txt`, old_str: 'END', new_str: `${n} END`})
        }))
        await tools.Execute({command: 'until [ -e go ]; do sleep 0.01; done'}).catch(() => {})
        text('all', 'done')";
    let mut running = world.start(&args(&["go"]), [Turn::script(script), done()]);
    eventually("the first request", || world.server.requests().pop());
    let mut planned = 0;
    loop {
        planned = rng.usize(planned + 1..=300);
        let is_reached = || {
            fs::read_to_string(world.journal()).unwrap().matches("files_planned").count() >= planned
        };
        eventually("the edits", || is_reached().then_some(()));
        std::thread::sleep(std::time::Duration::from_micros(rng.u64(..1500)));
        drop(running);
        planned = world.events("files_planned").len();
        if planned >= 300 || rng.bool() {
            break;
        }
        running = world.start(&args(&["-s", &world.session_id()]), []);
    }

    world.write("go", "");
    finish(&world, []);

    for file in 0..30 {
        assert_eq!(world.read(&format!("{file}.txt")), "0 1 2 3 4 5 6 7 8 9 END", "seed {seed}");
    }
    assert_eq!(world.project.read_dir().unwrap().count(), 31, "seed {seed} left a draft");
    assert_eq!(world.server.requests().len(), 2, "seed {seed}: a replay costs no request");
    assert_has!(world.server.last().results()[0], "all done", "succeeded, 301 calls");
}

#[test]
fn killed_during_300_edits_it_loses_none_and_repeats_none() {
    (0..3).for_each(kill_during_edits);
}

#[test]
#[ignore = "takes a minute or two"]
fn the_same_a_hundred_times() {
    (3..103).for_each(kill_during_edits);
}

#[test]
fn a_replay_has_the_same_time_and_random_numbers_and_a_command_in_flight_is_unknown() {
    let world = world();
    let script = "const mark = `${Math.random()} ${Date.now()}`
        await sleep(5); store('runs', (load('runs') ?? 0) + 1)
        await tools.Execute({command: `echo ${mark} ${Date.now()} >> marks`})
        const hang = 'echo x >> tries; (trap \"\" TERM; sleep 600) & echo $! $(readlink /proc/self/ns/pid) > pid; wait'
        await tools.Execute({command: hang}).catch(error => text('caught', error.message))
        text((await tools.Read({file_path: 'marks'})).startsWith(mark), load('runs'))";
    let running = world.start(&args(&["go"]), [Turn::script(script), done()]);
    let pid = world.await_line("pid");
    drop(running);
    assert_ends(&pid);
    assert_has!(world.exec(&["-s", &world.session_id()], []).expect(2).stderr, "had --auto medium");

    finish(&world, []);
    let result = world.server.last().results().remove(0);
    assert_has!(
        result,
        "caught Execute: Interrupted, outcome unknown",
        "\ntrue 1\n",
        "check them:\n  2. Execute echo x"
    );
    assert_eq!((world.read("marks").lines().count(), world.read("tries").as_str()), (1, "x\n"));
}

#[test]
fn an_edit_in_flight_is_finished_skipped_or_reported_by_its_hashes() {
    let patch =
        "*** Begin Patch\n*** Update File: a\n+more\n*** Update File: b\n+more\n*** End Patch";
    for (found, expected, expected_result) in [
        (["1\n", "1\n"], ["1\nmore\n"; 2], "Updated a"),
        (["1\nmore\n", "1\n"], ["1\nmore\n"; 2], "Updated a"),
        (["1\nmore\n"; 2], ["1\nmore\n"; 2], "Updated a"),
        (["1\n", "the user's"], ["1\n", "the user's"], "outcome unknown"),
    ] {
        let world = world();
        world.sh("echo 1 > a; echo 1 > b");
        world.call("ApplyPatch", json!({"input": patch}));
        crash_before(&world, "tool_result", 0);
        for (name, content) in ["a", "b"].iter().zip(found) {
            world.write(name, content);
        }

        finish(&world, [done()]);
        assert_eq!([world.read("a"), world.read("b")], expected);
        assert_has!(world.server.last().results()[0], expected_result);
    }
}

#[test]
fn a_read_in_flight_is_run_again_and_calls_not_begun_are_run() {
    let world = world();
    world.write("a", "old");
    let read = Turn::call("Read", json!({"file_path": "a"}));
    world.results("medium", [read.and_call("Execute", json!({"command": "echo next"}))]);
    crash_before(&world, "tool_result", 0);
    world.write("a", "new");
    finish(&world, [done()]);
    assert_eq!(world.server.last().results(), ["new", "next\n[exit 0]"]);
}

#[test]
fn a_replay_that_diverges_stops_and_says_so() {
    for (other, how) in [
        ("'a' + 1", "call 1 is now another"),
        ("'a' + await sleep(1e6)", "did not make call 1 again"),
    ] {
        let world = world();
        world.script("for (const file_path of ['a' + '', 'b', 'c']) await tools.Create({file_path, content: ''})");
        crash_before(&world, "tool_call", 3);
        world.sh("rm c");
        let journal = fs::read_to_string(world.journal()).unwrap();
        let (head, tail) = journal.rsplit_once("'a' + ''").unwrap();
        fs::write(world.journal(), [head, other, tail].concat()).unwrap();
        finish(&world, [done()]);
        assert_has!(
            world.server.last().results()[0],
            "diverged",
            how,
            "1. Create a",
            "2. Create b"
        );
        assert_eq!(world.project.read_dir().unwrap().count(), 2);
    }
}

#[test]
fn jobs_outlive_a_crash_and_each_result_is_delivered_once() {
    let world = world();
    let script = "// background\ntext('be' + 'fore'); await tools.Create({file_path: 'up', content: '\\n'})
                  while (!(await tools.Glob({patterns: ['go']})).length) await sleep(20)\ntext('af' + 'ter')";
    let start = Turn::script(script)
        .and_call("Execute", json!({"command": "echo $$ $(readlink /proc/self/ns/pid) > pid; sleep 600", "background": true}));
    let up = world.path("up");
    let read = Turn::call("Jobs", json!({"action": "output", "id": "j1"}))
        .before_response(move || eventually("it", || up.exists().then_some(())));
    let running = world.start(&args(&["go"]), [start, read, Turn::text("Waiting")]);
    running.await_stderr("asleep");
    let pid = world.await_line("pid");
    drop(running);
    assert_ends(&pid);

    let go = world.path("go");
    finish(
        &world,
        [Turn::text("Still waiting").before_response(move || fs::write(&go, "").unwrap()), done()],
    );
    let history = json!(world.server.last().items()).to_string();
    assert_has!(history, "outcome unknown", "Its log so far");
    assert_eq!(
        ["\\nbefore\\n", "after\\n", "Job j1", "Job j2"].map(|text| history.matches(text).count()),
        [1; 4]
    );
}
