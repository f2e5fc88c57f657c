//! The rules that send an answer back: for a check, and for open to-dos.

use serde_json::json;
use troupe_testkit::{Turn, World, assert_has};

use crate::{create, done, execute, world};

const ARGS: [&str; 5] = ["--auto", "medium", "--tool-mode", "both", "go"];

fn checking_world() -> World {
    let mut world = world();
    world.asks_for_checks = true;
    world.write("pass.sh", "exit 0");
    world.write("fail.sh", "exit 1");
    world.write("code.py", "old");
    world
}

/// Has the model make `calls` and then answer as often as it is asked. Returns the nudges' causes.
fn nudges_after(world: &World, calls: Vec<Turn>) -> Vec<String> {
    world
        .server
        .respond_with(move |request| calls.get(request.turn() - 1).cloned().unwrap_or_else(done));
    world.exec(&ARGS, []).expect(0);
    let notes = world.events("note");
    notes.iter().filter_map(|note| Some(note["cause"].as_str()?.to_owned())).collect()
}

fn edit() -> Turn {
    create("code.py", "new")
}

#[test]
fn an_unchecked_change_is_sent_back_once() {
    let cases = [
        vec![edit()],
        vec![execute("sh pass.sh"), edit()],
        vec![edit(), execute("cat code.py; ls")],
        vec![execute("sed -i.old s/old/new/ code.py")],
        vec![execute("ls *.py | xargs touch")],
        vec![execute("sh pass.sh && sed -i.old s/old/new/ code.py")],
        vec![execute("sh pass.sh; echo new >> code.py")],
        vec![create("README.md", "words")],
        vec![create("CMakeLists.txt", "x("), execute("ls")],
        vec![Turn::script(
            "await tools.Execute({command: 'sh pass.sh'})
             await tools.Edit({file_path: 'code.py', old_str: 'old', new_str: 'new'})",
        )],
    ];
    for (index, calls) in cases.into_iter().enumerate() {
        assert_eq!(nudges_after(&checking_world(), calls), ["unchecked_changes"], "case {index}");
    }
}

#[test]
fn a_failed_last_check_is_sent_back_once() {
    let in_background = json!({"command": "sh fail.sh", "background": true});
    let cases = [
        vec![edit(), execute("sh fail.sh")],
        vec![edit(), execute("sh fail.sh"), execute("cat code.py")],
        vec![edit(), execute("sh fail.sh"), execute("cargo info --help; ./python -m pip list")],
        vec![edit(), Turn::call("Execute", in_background)],
        vec![edit(), Turn::script("await tools.Execute({command: 'sh fail.sh'})")],
    ];
    for (index, calls) in cases.into_iter().enumerate() {
        let world = checking_world();
        assert_eq!(nudges_after(&world, calls), ["failed_check"], "case {index}");
        assert_has!(world.server.last().latest_input(), "`sh fail.sh`");
    }
}

#[test]
fn an_answer_that_needs_no_check_stands() {
    let cases = [
        vec![edit(), execute("sh fail.sh"), execute("sh pass.sh")],
        vec![edit(), execute("sh pass.sh"), execute("grep old code.py")],
        vec![edit(), execute("sh pass.sh"), execute("rm fail.sh; echo scratch > $TMPDIR/file")],
        vec![execute("echo new > code.py && sh pass.sh")],
        vec![edit(), execute("sh pass.sh; diff code.py pass.sh")],
        vec![edit(), execute("sh pass.sh > out.log; sh pass.sh | tee out.log")],
        vec![create("README.md", "words"), execute("cat README.md")],
        vec![
            Turn::call("Execute", json!({"command": "sh", "terminal": true})),
            edit(),
            Turn::call("Jobs", json!({"action": "write", "id": "j1", "input": "sh pass.sh\n"})),
        ],
        // A question about a failing test changes nothing.
        vec![execute("sh fail.sh")],
        vec![Turn::call("Edit", json!({"file_path": "code.py", "old_str": "x", "new_str": "y"}))],
    ];
    for (index, calls) in cases.into_iter().enumerate() {
        assert_eq!(nudges_after(&checking_world(), calls), [""; 0], "case {index}");
    }
}

#[test]
fn a_check_that_was_refused_is_not_asked_for_again() {
    let world = checking_world();
    world.configure("[permissions]\ndeny = ['Execute(sh *)']");
    assert_eq!(nudges_after(&world, vec![edit(), execute("sh pass.sh")]), [""; 0]);
}

#[test]
fn a_fleets_task_is_sent_back_only_if_it_has_no_verify_command() {
    for (verify, requests) in [("", 3), ("verify = 'true'", 2)] {
        let world = checking_world();
        world.write("fleet.toml", format!("[[task]]\nid = 'a'\nprompt = 'go'\n{verify}"));
        world.server.respond_with(|request| match request.turn() {
            1 => Turn::script("await tools.Create({file_path: 'code.py', content: 'new'})"),
            _ => done(),
        });
        world.fleet(&["run", "fleet.toml", "--auto", "medium"]).expect(0);
        assert_eq!(world.server.requests().len(), requests);
    }
}

#[test]
fn a_profile_turns_each_rule_off_by_itself() {
    for (rule, expected) in
        [("unchecked_changes", ["", "failed_check"]), ("failed_check", ["unchecked_changes", ""])]
    {
        let causes = [vec![edit()], vec![edit(), execute("sh fail.sh")]].map(|calls| {
            let world = checking_world();
            world.configure(format!("[models.'claude-*']\ndisabled_rules = ['{rule}']"));
            nudges_after(&world, calls).concat()
        });
        assert_eq!(causes, expected);
    }
}

fn todo(status: &str) -> Turn {
    Turn::call("TodoWrite", json!({"todos": [{"content": "Work", "status": status}]}))
}

#[test]
fn the_first_answer_stands_if_the_model_only_closes_its_list() {
    let close_in_script =
        Turn::script("await tools.TodoWrite({todos: [{content: 'Work', status: 'completed'}]})");
    for close in [todo("completed").with_text("Closing the list."), close_in_script] {
        let world = world();
        let run = world.exec(&ARGS, [todo("pending"), Turn::text("The answer."), close]).expect(0);
        assert_eq!(run.stdout, "The answer.\n");

        world.exec(&["-c", "--auto", "medium", "more"], [done()]).expect(0);
        let requests = world.server.requests();
        assert_eq!(requests.len(), 4);
        assert!(requests[3].extends(&requests[2]));
        assert_has!(requests[3].latest_input(), "more");
    }
}

#[test]
fn work_after_the_reminder_needs_a_new_answer() {
    let finish = todo("completed").and_call("Execute", json!({"command": "echo more work"}));
    let give_up = Turn::call("TodoWrite", json!({"todos": []})).with_text("I could not do it.");
    let finish_in_script = Turn::script(
        "await tools.Execute({command: 'echo more work'}); await tools.TodoWrite({todos: []})",
    );
    for reaction in [finish, finish_in_script, give_up, todo("in_progress")] {
        let turns = [todo("pending"), Turn::text("Early."), reaction, Turn::text("Late.")];
        assert_eq!(world().exec(&ARGS, turns).expect(0).stdout, "Late.\n");
    }
}
