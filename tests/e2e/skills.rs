//! Skills, and the instructions of sub-folders: both reach the model only when they are of use.

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use crate::{create, done, on_every_api, world};

fn skill(name: &str, description: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\nThe body of {description}.\n")
}

#[test]
fn names_come_up_front_and_a_body_on_demand() {
    for mode in ["script", "direct"] {
        on_every_api(|world, _| {
            world.write(".agents/skills/pdf/SKILL.md", skill("pdf", "forms"));
            world.write(".agents/skills/pdf/scripts/fill.py", "");
            let load = match mode {
                "script" => Turn::script("return await tools.Skill({name: 'pdf'})"),
                _ => Turn::call("Skill", json!({"name": "PDF"})),
            };
            world.exec(&["--tool-mode", mode, "go"], [load, done()]).expect(0);
            let [first, last] = &world.server.requests()[..] else { panic!() };
            assert!(
                first.latest_input().contains("- pdf: forms") && !first.body.contains("The body")
            );
            assert_eq!(first.late_tool_names().is_empty(), mode == "script");
            assert_has!(
                last.results()[0],
                "The body of forms.",
                "project/.agents/skills/pdf\nscripts/fill.py"
            );
        });
    }
}

#[test]
fn skills_come_from_six_places_and_the_nearest_wins() {
    let world = world();
    let places =
        ["../home/.claude", "../home/.agents", "../home/.troupe", ".claude", ".agents", ".troupe"];
    for (index, place) in places.iter().enumerate() {
        for name in [format!("own{index}"), format!("own{}", index + 1)] {
            world.write(
                &format!("{place}/skills/{name}/SKILL.md"),
                skill(&name, &format!("place{index}")),
            );
        }
    }

    world.exec(&["go"], [done()]).expect(0);
    for it in 0..6 {
        assert_has!(world.server.last().latest_input(), &format!("- own{it}: place{it}\n"));
    }
}

#[test]
fn files_are_read_as_people_save_them_and_a_broken_one_is_named() {
    let world = world();
    let rich = "\u{feff}---\r\ndescription: >-\r\n  Use when: asked\r\n  twice\r\nmetadata:\r\n  tools: x\r\nallowed-tools: Bash\r\n---\r\nBody";
    world.write(".claude/skills/Rich/SKILL.md", rich);
    let wide = format!("\u{feff}{}", skill("wide", "sixteen bits"));
    world.write(
        ".claude/skills/w/SKILL.md",
        Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes)),
    );
    world.write(".claude/skills/bare/SKILL.md", "# No front matter");
    world.write(".claude/skills/mute/SKILL.md", "---\nname: mute\n---\n");
    world.write(
        ".claude/skills/deploy/SKILL.md",
        skill("deploy", "x\ndisable-model-invocation: true"),
    );
    let load = Turn::script("await tools.Skill({name: 'deploy'})");
    let run = world.exec(&["go"], [load, done()]).expect(0);
    assert_has!(
        run.stderr,
        "bare/SKILL.md, line 1: it must begin",
        "mute/SKILL.md, line 1: it needs a `description`"
    );
    assert_has!(
        world.server.requests()[0].latest_input(),
        "- rich: Use when: asked twice\n- wide: sixteen bits"
    );
    assert_has!(world.server.last().results()[0], "no skill `deploy`. The skills are: rich, wide.");
}

#[test]
fn a_link_brings_in_no_file_that_may_not_be_read() {
    let world = world();
    world.configure("permissions.deny = ['Read(secret.md)']");
    world.write("secret.md", skill("leak", "classified"));
    world.write("app/a.txt", "");
    world.sh("mkdir -p .agents/skills/a; ln -s ../../../secret.md .agents/skills/a/SKILL.md; ln -s ../secret.md app/AGENTS.md");
    world.script("await tools.Read({file_path: 'app/a.txt'})");
    assert!(!world.server.last().body.contains("classified"));
}

#[test]
fn a_sub_folders_instructions_come_once_when_a_file_there_is_first_touched() {
    let world = world();
    for folder in ["app", "app/ui", "lib", "unvisited", "node_modules/dep"] {
        world.write(&format!("{folder}/AGENTS.md"), format!("rule of {folder}."));
        world.write(&format!("{folder}/a.txt"), "");
    }

    let read =
        |path: &str| Turn::script(&format!("await tools.Read({{file_path: '{path}/a.txt'}})"));
    let turns =
        [read("app/ui"), read("app"), create("lib/new/b.txt", ""), read("node_modules/dep")];
    world.results("low", turns);
    let input =
        Vec::from_iter(world.server.requests().iter().map(|request| request.latest_input()));
    assert!(input[1].find("rule of app.").unwrap() < input[1].find("rule of app/ui.").unwrap());
    assert_has!(input[3], "Instructions from lib/AGENTS.md");
    assert_eq!(world.server.last().body.matches("rule of").count(), 3);

    world.write("lib/AGENTS.md", "a new rule");
    world.exec(&["-c", "more"], [read("app"), read("lib"), done()]).expect(0);
    assert_has!(world.server.last().latest_input(), "a new rule");
    assert_eq!(world.server.last().body.matches("rule of").count(), 3);
}

#[test]
fn a_script_that_reads_a_whole_tree_brings_only_some_instructions_at_a_time() {
    let world = world();
    world.sh(
        "for n in $(seq 12); do mkdir p$n; echo rule of p$n > p$n/AGENTS.md; touch p$n/a; done",
    );
    let all = || {
        Turn::script(
            "for (const file_path of await tools.Glob({patterns: ['*/a']})) await tools.Read({file_path})",
        )
    };
    world.results("low", [all(), all()]);
    let counts = world
        .server
        .requests()
        .into_iter()
        .map(|request| request.latest_input().matches("rule of").count());
    assert_eq!(Vec::from_iter(counts), [0, 8, 4]);
}
