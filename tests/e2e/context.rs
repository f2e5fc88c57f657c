//! The system prompt, and the notes that are added to the conversation.

use std::os::unix::fs::PermissionsExt;

use troupe_testkit::{Api, RunningProcess, Turn, assert_has};

use crate::{done, on_every_api, world, world_on};

/// The budget is 9,000 characters, of which 1,500 are kept for more tools.
#[test]
fn the_first_request_is_small() {
    on_every_api(|world, _| {
        world.sh("git init -q");
        world.exec(&["hi"], [done()]).expect(0);
        let length = world.server.last().body.chars().count();
        assert!(length <= 7_500, "{length}");
    });
}

#[test]
fn declarations_come_from_the_tools_types() {
    let world = world();
    world.exec(&["hi"], [done()]).expect(0);
    assert_has!(
        world.server.last().json["tools"][0]["description"].as_str().unwrap(),
        "Read(a:{file_path:string,offset?:number,limit?:number,line_numbers?:boolean}):Promise<string>",
        "TodoWrite(a:{todos:{content:string,status:'pending'|'in_progress'|'completed'}[]})",
    );
}

#[test]
fn sessions_in_different_projects_share_their_prefix() {
    let [one, two] = [("low", "one"), ("high", "two")].map(|(auto, rule)| {
        let world = world_on(Api::Messages);
        world.write("AGENTS.md", rule);
        world.exec(&["--auto", auto, rule], [done()]).expect(0);
        world.server.last().body.split_once("\"messages\":").unwrap().0.to_owned()
    });
    assert_eq!(one, two);
}

#[test]
fn instructions_date_and_folder_come_before_the_prompt_and_only_once() {
    let world = world();
    world.sh("git init -q");
    world.write("../AGENTS.md", "not in this repository");
    world.write("../home/.troupe/AGENTS.md", "mine");
    world.write("AGENTS.md", "\u{feff}root rule\r\n");
    world.write("CLAUDE.md", "shadowed");
    world.write("app/CLAUDE.md", "app rule");
    world.exec(&["--cwd", "app", "the task"], [done()]).expect(0);
    let news = world.server.last().latest_input();
    let parts =
        ["mine", "\n\nroot rule", "app rule", "Date: 20", "project/app", "read-only", "the task"];
    assert!(parts.map(|part| news.find(part).expect(part)).is_sorted(), "{news}");
    assert!(!news.contains("shadowed") && !news.contains("not in this"));

    world.exec(&["-c", "--cwd", "app", "more"], [done()]).expect(0);
    assert!(!world.server.last().latest_input().contains("rule"));

    world.write("app/CLAUDE.md", "new rule");
    world.exec(&["-c", "--cwd", "app", "more"], [done()]).expect(0);
    assert_has!(world.server.last().latest_input(), "new rule");
}

#[test]
fn git_status_reaches_the_model() {
    let world = world();
    world.sh("git init -q -b trunk; touch $(seq 30)");
    let wait = Turn::script("1").before_response({
        let journal = world.home.clone();
        move || await_git_note(&journal)
    });
    world.exec(&["go"], [wait, done()]).expect(0);
    assert_has!(world.server.last().body, "trunk", "?? 1", "and 10 more");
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

#[test]
fn a_change_of_git_status_is_a_short_note() {
    let world = world();
    world.sh("git init -q -b trunk; touch old");
    let home = world.home.clone();
    let file = world.path("theirs");
    // Git is run again only after a delay, so the model keeps going until it hears of the change.
    world.server.respond_with(move |request| {
        if request.turn() == 1 {
            await_git_note(&home);
            std::fs::write(&file, "").unwrap();
        }
        if request.body.contains("has changed") {
            done()
        } else {
            Turn::script(&format!("await sleep(300); return {}", request.turn()))
        }
    });
    world.exec(&["go"], []).expect(0);
    let requests = world.server.requests();
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
    assert_has!(
        world.server.last().latest_input(),
        "trunk, 2 changed files\n?? theirs\n</runtime>"
    );
    assert_eq!(world.server.last().body.matches("Git status").count(), 2);
}

fn await_git_note(home: &std::path::Path) {
    let session = home.join(".troupe/sessions").read_dir().unwrap().next().unwrap().unwrap();
    let journal = || std::fs::read_to_string(session.path().join("journal.jsonl")).unwrap();
    troupe_testkit::eventually("the git note", || journal().contains("Git status").then_some(()));
}
