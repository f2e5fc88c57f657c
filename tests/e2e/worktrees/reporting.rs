//! A run reports truthfully what was committed and what was not.

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use super::{RUN_FLEET, repository, run_command, write_fleet};
use crate::{create, done, execute};

#[test]
fn no_kind_of_unfinished_merge_reaches_the_branch() {
    let world = repository();
    world.sh("git checkout -qb other; echo theirs > shared.txt; git commit -qam theirs
              git checkout -q main; echo ours > shared.txt; git commit -qam ours");
    for (command, why) in [
        ("git merge other", "a merge is unfinished, with conflicts in shared.txt"),
        ("git merge other; git add .", "a merge is unfinished"),
        ("git rebase other", "a rebase is unfinished"),
        ("git cherry-pick other", "a cherry-pick is unfinished"),
        (
            "echo a > shared.txt; git stash; git checkout other; git stash pop",
            "a merge is unfinished",
        ),
        ("git merge other; git commit -am merged", "conflict markers are left in shared.txt"),
        (
            "git format-patch -1 --stdout other | git apply --3way; git add .",
            "conflict markers are left",
        ),
        ("git merge --squash other; git add .", "conflict markers are left in shared.txt"),
    ] {
        let run = run_command(&world, "medium", command);
        assert_has!(run.uncommitted(), why);
        assert_eq!(run.committed(&world), "", "{command}");
        assert_has!(world.sh(&format!("cat {}/shared.txt", run.result["worktree"])), "<<<<<<<");
    }

    let finish = [execute("echo both > shared.txt"), done()];
    let result = world
        .exec(&["-c", "--auto", "medium", "-o", "json", "Resolve the conflict"], finish)
        .expect(0)
        .json();
    assert!(result["uncommitted"].is_null());
    assert_eq!(world.sh(&format!("git show {}:shared.txt", result["branch"])), "both");

    let fixture =
        run_command(&world, "medium", r"printf '<<<<<<< a\n=======\n>>>>>>> b\n' > fixture");
    assert_eq!((fixture.committed(&world).as_str(), fixture.uncommitted()), ("fixture", ""));
}

#[test]
fn a_generated_repository_is_committed_as_files_and_any_other_is_said_not_to_be() {
    let world = repository();
    world.write(".git/info/exclude", ".env\n");
    let make =
        "git init -q site; cd site; touch page .env; git add page; git commit -qm page; cd ..";
    let run = run_command(
        &world,
        "medium",
        &format!("{make}; git init -q site/theme; touch site/theme/style"),
    );
    assert_eq!(
        (run.committed(&world).as_str(), run.uncommitted()),
        ("site/page site/theme/style", "")
    );

    for command in [
        format!("{make}; git add -A; git commit -qm site"),
        "git clone -q . site; touch other".into(),
    ] {
        assert_has!(
            run_command(&world, "medium", &command).uncommitted(),
            "site",
            "is a repository of its own"
        );
    }
}

#[test]
fn files_of_any_name_and_kind_are_committed_and_the_diff_shows_them() {
    let world = repository();
    world.sh("mkdir folder; touch folder/a file; git add .; git commit -qm more");
    let run = run_command(
        &world,
        "medium",
        r#"rm -r folder file; ln -s shared.txt folder; mkdir file; touch file/inner -- '-a "b"' $'line\nbreak' ':(top)*'; chmod +x shared.txt"#,
    );
    assert_eq!(run.uncommitted(), "");
    assert_eq!(run.result["files_changed"].as_array().unwrap().len(), 8);

    world.write("../patch", world.sessions(&["diff"]).expect(0).stdout);
    world
        .sh(&format!("git apply --index ../patch; git diff --cached --exit-code {}", run.branch()));
}

#[test]
fn the_subject_describes_the_change_even_after_a_failed_check() {
    let world = repository();
    write_fleet(&world, 1, 1, "verify = 'test -e second && touch by-verify'\nattempts = 2");
    world.server.enqueue([
        create("first", ""),
        done(),
        execute("touch second"),
        Turn::text("It is not what I hoped"),
    ]);
    let result = world.fleet(&RUN_FLEET).expect(0).json();
    assert_eq!(world.sh("git log -1 --format=%s troupe/f/t1"), "Add by-verify, first, second");
    assert_eq!(
        result["files_changed"],
        json!(["by-verify", "first", "second"].map(|name| world.path(name)))
    );

    let diff = world.sessions(&["diff", result["session_id"].as_str().unwrap()]).expect(0).stdout;
    assert_eq!(diff.matches("diff --git").count(), 3);
}
