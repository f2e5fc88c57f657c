//! `tools.Jobs`, waits for output, and stops.

use serde_json::json;
use troupe_testkit::{Turn, World, assert_has};

use crate::crashes::{crash_before, finish};
use crate::{done, world};

const MEDIUM: [&str; 5] = ["--auto", "medium", "--tool-mode", "both", "go"];

#[track_caller]
fn assert_no_job_notes(world: &World) {
    let notes = world.events("note");
    assert!(notes.iter().all(|note| note["topic"] != "jobs"), "{notes:?}");
}

#[test]
fn one_script_starts_probes_and_stops_a_server() {
    let world = world();
    let result = world.script(
        "const command = 'echo starting; sleep 0.3; echo ready; until [ -e probe ]; do sleep 0.01; done; echo probed; sleep 600'
         const {job: id} = await tools.Execute({command, background: true})
         const show = async (input) => text(JSON.stringify(await tools.Jobs({id, ...input})))
         await show({action: 'output', until: 'ready'})
         await show({action: 'output', seconds: 0.2})
         await tools.Create({file_path: 'probe', content: ''})
         await show({action: 'output', seconds: 20})
         await show({action: 'stop'})
         text((await tools.Jobs({action: 'list'})).map((job) => `${job.job} ${job.status}`).join())
         text(await tools.Jobs({action: 'wait'}) === null)",
    );
    let expected = r#"{"status":"running","output":"starting\nready\n"}
{"status":"running","output":""}
{"status":"running","output":"probed\n"}
{"status":"stopped","output":""}
j1 stopped
true
"#;
    assert!(result.starts_with(expected), "{result}");
    assert_eq!(world.server.requests().len(), 2);
    assert_no_job_notes(&world);
}

#[test]
fn every_waiter_gets_the_result_and_the_model_is_not_told_again() {
    let world = world();
    let result = world.script(
        "const {job: id} = await tools.Execute({command: 'until [ -e go ]; do sleep 0.01; done; echo built; exit 3', background: true})
         const waits = [tools.Jobs({action: 'wait', id}), tools.Jobs({action: 'wait'})]
         await tools.Create({file_path: 'go', content: ''})
         text(JSON.stringify(await Promise.all(waits)))",
    );
    assert_has!(
        result,
        r#"[{"status":"exit 3","output":"built\n"},{"status":"exit 3","output":"built\n","job":"j1"}]"#
    );
    assert_no_job_notes(&world);
}

#[test]
fn a_jobs_result_is_kept_for_the_running_script_that_started_it() {
    let world = world();
    let script = "// background
        const {job: id} = await tools.Execute({command: 'echo bu$?ilt', background: true})
        while (!(await tools.Glob({patterns: ['go']})).length) await sleep(20)
        while ((await tools.Jobs({action: 'list'}))[1].status == 'running') await sleep(20)
        await sleep(700)
        text('got ' + (await tools.Jobs({action: 'wait', id})).output)";
    let running = world.start(&MEDIUM, [Turn::script(script), Turn::text("Waiting"), done()]);
    running.await_stderr("asleep");
    world.write("go", "");
    assert_eq!(running.wait().expect(0).stdout, "done\n");
    assert_has!(world.server.last().latest_input(), "got bu0ilt");
    assert_eq!(world.server.last().body.matches("bu0ilt").count(), 1);
}

#[test]
fn a_wait_that_a_script_leaves_behind_takes_nothing_from_the_model() {
    let world = world();
    let script = "const {job: id} = await tools.Execute({command: 'until [ -e go ]; do sleep 0.01; done; echo bu$?ilt', background: true})
        await Promise.race([tools.Jobs({action: 'wait', id}), sleep(10)])";
    let running = world.start(&MEDIUM, [Turn::script(script), Turn::text("Waiting"), done()]);
    running.await_stderr("asleep");
    world.write("go", "");
    running.wait().expect(0);
    assert_has!(world.server.last().results()[0], "Script succeeded");
    assert_has!(world.server.last().latest_input(), "Job j1", "bu0ilt");
}

#[test]
fn a_script_that_waits_for_a_silent_job_is_not_stalled() {
    let world = world();
    world.configure("limits.sleep = '200ms'");
    let script = "// background
        const {job: id} = await tools.Execute({command: 'until [ -e go ]; do sleep 0.01; done', wake: false})
        text('ended with ' + (await tools.Jobs({action: 'wait', id})).status)";
    let go = world.path("go");
    world.server.respond_with(move |request| match request.turn() {
        1 => Turn::script(script),
        turn => {
            if turn == 7 {
                std::fs::write(&go, "").unwrap();
            }
            Turn::text("Waiting")
        }
    });
    world.exec(&MEDIUM, []).expect(0);
    assert_has!(world.server.last().body, "ended with exit 0");
}

#[test]
fn a_script_cannot_wait_for_itself_and_can_be_stopped_while_it_waits() {
    let world = world();
    let script = "// background
        for (const action of ['wait', 'stop']) await tools.Jobs({action, id: 'j1'}).catch((error) => text(error.message))
        text('any: ' + await tools.Jobs({action: 'wait'}))
        const {job: id} = await tools.Execute({command: 'sleep 600', wake: false})
        const waiting = [tools.Jobs({action: 'wait', id}), tools.Execute({command: 'touch up; sleep 600'})]
        await tools.Execute({command: 'until [ -e up ]; do sleep 0.01; done'})
        text('all set')
        await Promise.all(waiting)";
    let results = world.results(
        "medium",
        [
            Turn::script(script),
            Turn::call("Jobs", json!({"action": "output", "id": "j1", "until": "all set"})),
            Turn::call("Jobs", json!({"action": "stop", "id": "j1"})),
        ],
    );
    let all = results.concat();
    assert_eq!(all.matches("cannot wait for or stop itself").count(), 2, "{all}");
    assert_has!(all, "any: null");
    assert!(results[2].ends_with("[stopped]") && !all.contains("unknown"), "{all}");
}

#[test]
fn a_stopped_command_says_so_with_its_output() {
    let world = world();
    let command = "echo so far; touch up; sleep 600";
    let results = world.results(
        "medium",
        [Turn::call("Execute", json!({"command": command, "background": true}))
            .and_call("Execute", json!({"command": "until [ -e up ]; do sleep 0.01; done"}))
            .and_call("Jobs", json!({"action": "stop", "id": "j1"}))],
    );
    assert_has!(results[2], "ended:\nso far\n[stopped");
    let ended = &world.events("job_ended")[0]["output"];
    assert_eq!((&ended["summary"], &ended["is_error"]), (&json!("stopped"), &json!(false)));
}

#[test]
fn a_replay_repeats_what_jobs_gave_and_takes_up_an_open_wait() {
    let world = world();
    let script = "for (const word of ['one', 'two']) {
          const {job: id} = await tools.Execute({command: `echo ${word} | tee -a log`, background: true})
          const {status, output} = await tools.Jobs({action: 'wait', id})
          text(`${status}: ${output.slice(0, 3)}`)
        }";
    world.script(script);
    crash_before(&world, "job_ended", 1);
    finish(&world, [done()]);
    assert_has!(world.server.last().results()[0], "exit 0: one\nunknown: ");
    assert_eq!(world.read("log"), "one\ntwo\n");
    assert_no_job_notes(&world);
}

#[test]
fn a_replay_skips_read_output_only_if_it_was_printed_in_the_same_format() {
    for is_same_format in [true, false] {
        let world = world();
        let script = "// background
            text('early' + ' line')
            await tools.Execute({command: 'until [ -e go ]; do sleep 0.01; done'}).catch(() => {})
            text('late' + ' line')";
        let read = json!({"action": "output", "id": "j1", "until": "early line"});
        let release = Turn::call("Execute", json!({"command": "touch go"}))
            .and_call("Jobs", json!({"action": "wait", "id": "j1"}));
        world.results("medium", [Turn::script(script), Turn::call("Jobs", read), release]);

        // This cuts the journal just after the model has read the early line.
        let journal = std::fs::read_to_string(world.journal()).unwrap();
        let is_before_release = |line: &&str| !line.contains("touch go");
        let mut kept =
            String::from_iter(journal.split_inclusive('\n').take_while(is_before_release));
        if !is_same_format {
            assert_has!(kept, r#","print_format":1"#);
            kept = kept.replace(r#","print_format":1"#, "");
        }
        std::fs::write(world.journal(), kept).unwrap();
        world.server.rewind_to(2);
        world.server.respond_with(|_| done());
        finish(&world, []);

        let ended = world.events("job_ended")[0]["output"]["text"].to_string();
        assert_has!(ended, "late line");
        assert_eq!(ended.contains("early line"), !is_same_format, "{ended}");
    }
}
