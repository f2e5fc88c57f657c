//! The system prompt, and the notes that are added to the conversation.

use troupe_testkit::{Api, assert_has};

use crate::{done, on_every_api, world, world_on};

/// The budget is 9,000 characters, of which the rest is for the first look at the project.
#[test]
fn the_first_request_is_small() {
    on_every_api(|world, _| {
        world.sh("git init -q");
        world.exec(&["hi"], [done()]).expect(0);
        let length = world.server.last().body.chars().count();
        assert!(length <= 7_700, "{length}");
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
