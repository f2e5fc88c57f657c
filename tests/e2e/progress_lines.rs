//! The commands in `exec`'s progress.

use serde_json::json;
use troupe_testkit::{Pty, Turn, assert_has};

use crate::{done, execute, world};

const FLAGS: [&str; 5] = ["--auto", "medium", "--tool-mode", "both", "go"];

/// The commands are built at run time, so that the Scripts' quoted source does not have them.
fn turns() -> Vec<Turn> {
    let busy = "for (let n = 0; n < 40; n++) {
            await tools.Create({file_path: `f${n}`, content: ''})
            await tools.Execute({command: `true ${n}.`})
        }
        await tools.Execute({command: `true ${40}.`, background: true})";
    let job = "// background\nawait sleep(50); await tools.Execute({command: `true ${41}.`})";
    let wait = |id| Turn::call("Jobs", json!({"action": "wait", "id": id}));
    vec![Turn::script(busy), wait("j1"), Turn::script(job), wait("j2"), execute("true 42."), done()]
}

#[track_caller]
fn assert_each_command_is_shown_once(progress: &str) {
    for number in 0..=42 {
        assert_eq!(progress.matches(&format!("true {number}.")).count(), 1, "{number}: {progress}");
    }
    assert_has!(progress, "├ Execute true 39. → exit 0", "Execute true 41. → exit 0", "Create f9");
}

#[test]
fn a_pipe_gets_each_command_once_however_many_files_are_written() {
    assert_each_command_is_shown_once(&world().exec(&FLAGS, turns()).expect(0).stderr);
}

#[test]
fn a_terminal_gets_each_command_once() {
    let world = world();
    world.server.enqueue(turns());
    let mut terminal = Pty::start(world.exec_command(&FLAGS), 100, 200);
    terminal.wait_for_text("Done ·");
    assert_each_command_is_shown_once(&terminal.text());
}

#[test]
fn a_terminal_names_a_command_while_it_runs() {
    let world = world();
    let source = "await tools.Execute({command: 'until [ -e go ]; do sleep 0.01; done'})";
    world.server.enqueue([Turn::script(source), done()]);
    let mut terminal = Pty::start(world.exec_command(&FLAGS), 100, 40);
    terminal.wait_for_text("s · Execute until");
    world.write("go", "");
    terminal.wait_for_text("Done ·");
    assert_eq!(terminal.text().matches("Execute until").count(), 1);
}

#[test]
fn a_caught_failure_is_shown_after_many_changes_and_other_failures() {
    let source = "for (let n = 0; n < 40; n++) {
            await tools.Create({file_path: `f${n}`, content: ''})
            await tools.Read({file_path: `gone${n}`}).catch(() => {})
        }
        await tools.Edit({file_path: 'nope', old_str: 'a', new_str: 'b'}).catch(() => {})";
    let world = world();
    let run = world.exec(&FLAGS, [Turn::script(source), done()]).expect(0);
    assert_has!(run.stderr, "├ Edit nope → ", "├ Read gone23 → ", "├ … 16 more failed calls");
}
