//! What the model is told of git.

use std::os::unix::fs::PermissionsExt;

use troupe_testkit::{RunningProcess, Turn, World, assert_has};

use crate::{done, world};

/// Runs a session until it has heard of git, and returns all that the model was sent.
pub(crate) fn run_until_git_note(world: &World) -> String {
    let home = world.home.clone();
    let wait = Turn::script("1").before_response(move || await_git_note(&home));
    world.exec(&["go"], [wait, done()]).expect(0);
    world.server.requests().iter().map(|request| request.latest_input()).collect()
}

#[test]
fn git_status_reaches_the_model() {
    let world = world();
    world.sh("git init -q -b trunk; touch $(seq 30)");
    assert_has!(run_until_git_note(&world), "trunk", "?? 1", "and 10 more");
}

#[test]
fn a_slow_git_status_joins_a_later_request() {
    let world = world();
    world.write(".git/HEAD", "");
    world.write(
        "../bin/git",
        "#!/bin/sh\nuntil [ -e go ]; do sleep 0.01; done; echo '## slow-branch'",
    );
    std::fs::set_permissions(world.path("../bin/git"), PermissionsExt::from_mode(0o755)).unwrap();
    let go = world.path("go");
    let home = world.home.clone();
    // Git cannot answer until the first request has arrived.
    let first = Turn::script("1").before_response(move || {
        std::fs::write(&go, "").unwrap();
        await_git_note(&home);
    });
    world.server.enqueue([first, done()]);
    let path = format!("{}:/usr/bin:/bin", world.path("../bin").display());
    RunningProcess::start(world.exec_command(&["go"]).env("PATH", path)).wait().expect(0);
    assert_has!(world.server.last().latest_input(), "slow-branch, clean");
}

/// Has the model run `script`. During a later response, someone else creates the file `theirs`.
/// Returns the notes on changes that the model has had by the time it hears of that file.
fn notes_around(world: &World, script: &str) -> Vec<String> {
    let home = world.home.clone();
    let file = world.path("theirs");
    let script = script.to_owned();
    // Git is run again only after a delay, so the model keeps going until it hears of the change.
    world.server.respond_with(move |request| match request.turn() {
        1 => {
            await_git_note(&home);
            Turn::script(&script)
        }
        _ if request.body.contains("created theirs") => done(),
        turn => {
            if turn == 3 {
                std::fs::write(&file, "").unwrap();
            }
            Turn::script(&format!("await sleep(300); return {turn}"))
        }
    });
    world.exec(&["--auto", "medium", "go"], []).expect(0);

    let requests = world.server.requests();
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
    let notes = world.events("note");
    let changes = notes.iter().filter(|note| note["topic"] == "outside_changes");
    changes.map(|note| note["text"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn only_what_others_have_changed_is_reported() {
    let scripts = [
        "1",
        "await tools.Create({file_path: 'new folder/mine', content: ''})
         await tools.Edit({file_path: 'tracked', old_str: 'a', new_str: 'b'})",
        "await tools.Execute({command: 'mkdir made; touch made/file é; git mv tracked moved; rm old'})",
        "await tools.Execute({command: `git checkout -qb work; git add .
            git -c user.name=T -c user.email=t@example.com commit -qm Work`})",
    ];
    for script in scripts {
        for settings in ["", "[limits]\nsnapshot_size = 0"] {
            let world = world();
            world.configure(settings);
            world.write("tracked", "a");
            world.make_repository();
            world.write("old", "");
            let expected = "Git status showed that earlier, someone else:\ncreated theirs";
            assert_eq!(notes_around(&world, script), [expected], "{script} {settings}");
        }
    }
}

fn await_git_note(home: &std::path::Path) {
    let session = home.join(".troupe/sessions").read_dir().unwrap().next().unwrap().unwrap();
    let journal = || std::fs::read_to_string(session.path().join("journal.jsonl")).unwrap();
    troupe_testkit::eventually("the git note", || journal().contains("Git status").then_some(()));
}
