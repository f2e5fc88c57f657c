//! A sub-agent starts from its parent's files, and hands back only its own changes.

use serde_json::Value;
use troupe_testkit::{Turn, World, assert_has};

use super::{checkouts, repository};
use crate::{execute, orchestrate, run_top};

/// Runs `script`, which prints JSON, in the top-level session. A sub-agent runs its latest prompt
/// as a command. Returns the printed JSON and the run's result.
fn run_script(world: &World, args: &[&str], script: &str) -> (Value, Value) {
    let prelude = "const child = (command, more) => tools.Task({prompt: `RUN ${command} END`, worktree: true, ...more})
                   const run = async (command) => { const it = await tools.Execute({command}); return it.stdout + it.stderr }\n";
    orchestrate(world, &format!("{prelude}{script}"), |request| match request.turn() % 2 {
        1 => execute(
            request.latest_input().rsplit("RUN ").next().unwrap().split(" END").next().unwrap(),
        ),
        _ => Turn::text(request.results().last().unwrap()),
    });
    let result = run_top(world, &[args, &["--auto", "medium"]].concat()).expect(0).json();
    let printed = result["result"].as_str().unwrap();
    (serde_json::from_str(printed).unwrap_or_else(|_| panic!("{printed}")), result)
}

fn with_uncommitted_work() -> World {
    let world = repository();
    world.sh("seq 30 > long; touch doomed; git add .; git commit -qm long
              sed -i.bak 's/^2$/two/' long; rm long.bak doomed; echo draft > draft; echo staged > shared.txt; git add shared.txt");
    world
}

#[test]
fn a_child_sees_uncommitted_files_and_one_command_applies_its_changes() {
    let world = with_uncommitted_work();
    let before = world.sh("git diff --cached");
    let (printed, _) = run_script(
        &world,
        &[],
        "const one = await child('ls | xargs; cat shared.txt; git status -s; echo last >> long; git commit -qam Longer; touch new')
         const two = await child('echo more >> draft')
         text(JSON.stringify([one, two, await run(one.take), await run(two.take)]))",
    );
    assert_has!(printed[0]["result"].as_str().unwrap(), "draft long shared.txt\nstaged\n[exit 0]");
    assert_eq!(printed[0]["files_changed"].to_string(), r#"["long","new"]"#);
    assert_eq!([&printed[2], &printed[3]], ["", ""]);
    assert_eq!(world.sh("sed -n '2p;$p' long; cat draft new"), "two\nlast\ndraft\nmore");
    assert_eq!(world.sh("git diff --cached"), before);

    // The child's branch has its own commits, and none of the parent's work.
    let branch = &printed[0]["branch"];
    assert_eq!(world.sh(&format!("git log --format=%s HEAD..{branch}")), "Add new\nLonger");
    assert_eq!(world.sh(&format!("git diff --numstat HEAD {branch}")), "1\t0\tlong\n0\t0\tnew");
    assert_eq!(checkouts(&world), 1);
}

#[test]
fn a_follow_up_goes_on_from_its_own_work_and_hands_back_what_the_parent_lacks() {
    for takes_first in [true, false] {
        let world = with_uncommitted_work();
        let script = format!(
            "const first = await child('echo one >> long')
             if ({takes_first}) await run(first.take)
             await child('touch other')
             const second = await child('tail -1 long; cat draft; ls other; echo two >> long', {{resume: first.session_id}})
             text(JSON.stringify([second.result, await run(second.take)]))"
        );
        let (printed, _) = run_script(&world, &[], &script);
        assert_has!(printed[0].as_str().unwrap(), "one\ndraft\nls: ");
        assert_eq!(
            (&printed[1], world.sh("tail -3 long | xargs").as_str()),
            (&"".into(), "30 one two")
        );
    }
}

#[test]
fn a_parent_in_a_worktree_takes_its_childs_work_onto_its_own_branch() {
    let world = repository();
    let (printed, result) = run_script(
        &world,
        &["-w"],
        "await run('echo parent > own')
         const [taken, merged] = await Promise.all([child('cp own taken'), child('touch merged')])
         text(JSON.stringify([await run(taken.take), await run(`git merge -q ${merged.branch}`)]))",
    );
    assert_eq!(printed.to_string(), r#"["",""]"#);

    let branch = &result["branch"];
    assert_eq!(
        world.sh(&format!("git diff --name-only HEAD {branch} | xargs")),
        "merged own taken"
    );
    assert_eq!(world.sh("git branch --list 'troupe/*' | wc -l").trim(), "1");
}

#[test]
fn a_file_that_the_parent_may_not_read_is_not_copied() {
    let world = repository();
    world.write("private/key", "hidden words");
    world.write("denied.txt", "denied words");
    world.write("plain.txt", "");
    let hidden = format!("confinement.hidden=[{:?}]", world.path("private"));
    let args = ["--set", &hidden, "--set", "permissions.deny=['Read(denied.txt)']"];
    let (printed, _) =
        run_script(&world, &args, "text(JSON.stringify(await child('git ls-files | xargs')))");
    assert_has!(printed["result"].as_str().unwrap(), "plain.txt shared.txt\n");
    assert!(!printed["result"].as_str().unwrap().contains("denied"));
    assert!(!printed["result"].as_str().unwrap().contains("private"));
}

#[test]
fn a_follow_up_to_one_that_changed_nothing_starts_from_what_the_parent_has_now() {
    let world = repository();
    let (printed, _) = run_script(
        &world,
        &[],
        "const first = await child('ls')
         await run('echo now > shared.txt')
         text(JSON.stringify(await child('cat shared.txt', {resume: first.session_id})))",
    );
    assert_eq!(printed["result"], "now\n[exit 0]");
}

#[test]
fn changes_close_together_and_a_follow_up_to_edited_work_are_taken() {
    let world = with_uncommitted_work();
    let (printed, _) = run_script(
        &world,
        &[],
        "const edit = (from, to) => `sed s/^${from}$/${to}/ long > next; mv next long`
         const [one, two] = await Promise.all([child(edit(10, 'ten')), child(edit(13, 'thirteen'))])
         await run(one.take); await run(two.take); await run(edit('ten', 'TEN'))
         const more = await child('echo added > new', {resume: one.session_id})
         await run(more.take)
         text(JSON.stringify(more))",
    );
    assert_eq!(world.sh("sed -n 10,13p long | xargs; cat new"), "TEN 11 12 thirteen\nadded");
    assert_has!(printed["note"].as_str().unwrap(), "only the changes of this follow-up");
}

#[test]
fn commits_in_a_submodule_are_taken_as_changes_to_its_files() {
    let world = repository();
    world.sh("git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library lib
              git commit -qm library");
    let script = "const one = await child('cd lib; git mv shared.txt moved; echo more >> moved; git commit -qam More')
                  text(JSON.stringify(await run(one.take)))";
    assert_eq!(run_script(&world, &[], script).0, "");
    assert_eq!(world.sh("ls lib; cat lib/moved"), "moved\nstart\nmore");
}

#[test]
fn changes_outside_the_parents_folder_are_never_dropped_in_silence() {
    let world = repository();
    world.sh("mkdir app; echo old > app/main; git add .; git commit -qm app");
    let script = "text(JSON.stringify(await child('echo new | tee main > ../shared.txt')))";
    let (printed, _) = run_script(&world, &["--cwd", "app"], script);
    world.sh(&format!("cd app; {}", printed["take"].as_str().unwrap()));
    assert_eq!(world.sh("cat app/main shared.txt"), "new\nnew");
}

#[test]
#[ignore = "needs git-lfs"]
fn large_files_go_to_a_child_and_back() {
    let world = repository();
    world.sh("git lfs install; git lfs track '*.txt'; git add .; git add --renormalize .; git commit -qm lfs
              touch -t 202001010000 shared.txt");
    let script = "text(JSON.stringify(await run((await child('echo more >> shared.txt')).take)))";
    assert_eq!(run_script(&world, &[], script).0, "");
    assert_eq!(world.read("shared.txt"), "start\nmore\n");
}
