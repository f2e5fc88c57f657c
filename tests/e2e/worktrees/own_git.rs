//! An agent in a worktree has its own git state, apart from the user's.

use troupe_testkit::{Turn, assert_has};

use super::{RUN_FLEET, branches, each_task_runs, repository, run_command, write_fleet};
use crate::{done, execute};

#[test]
fn at_medium_an_agent_rebases_stashes_picks_and_branches_with_no_git_warnings() {
    let world = repository();
    world.sh("for name in one two; do git checkout -qb $name main; touch $name; git add .; git commit -qm $name; done
              git checkout -q main; echo mine > shared.txt; git stash -q; git gc -q");
    let before = world.sh("git for-each-ref; git stash list");
    let run = run_command(
        &world,
        "medium",
        "touch own && git add . && git commit -qm own && git rebase -q one && git cherry-pick two >/dev/null &&
         echo edit > own && git stash -q && git stash pop -q && git stash list && git switch -qc side && git tag v1 &&
         git branch -qD one && git gc -q",
    );
    assert_eq!(run.output, "[exit 0]");
    assert_eq!(run.committed(&world), "one own two");
    assert_eq!(world.sh("git for-each-ref | grep -v troupe/; git stash list"), before);
    assert_eq!(branches(&world), format!("main one {} two", run.branch()));
}

#[test]
fn a_stash_and_other_branches_that_it_leaves_are_kept_under_its_own_name() {
    let world = repository();
    write_fleet(&world, 1, 1, "");
    each_task_runs(
        &world,
        "own=$(git branch --show-current); git switch -q main; touch idea; git add .; git commit -qm idea
         git switch -q $own; echo stashed > shared.txt; git stash -q; touch work",
    );
    let result = world.fleet(&RUN_FLEET).expect(0).json();
    assert_has!(result["worktree_notes"].to_string(), "troupe/f/t1.main", "a stash");
    assert_eq!(world.sh("git log --format=%s main"), "start");
    assert_eq!(world.sh("git log -1 --format=%s troupe/f/t1.main"), "idea");
    assert_eq!(world.sh("git show $(git branch --list '*.stash-*' | xargs):shared.txt"), "stashed");
    assert_eq!(world.sh("git diff --name-only main troupe/f/t1"), "work");
}

#[test]
fn the_user_may_delete_and_prune_what_it_builds_on() {
    let world = repository();
    world.sh("git checkout -qb gone; echo kept > gone; git add .; git commit -qm gone; git checkout -q main");
    let running = world.start(
        &["-w", "--auto", "high", "-o", "json", "go"],
        [
            execute(&format!(
                "git merge -q gone; cd {}; echo > ../merged; until [ -e ../pruned ]; do sleep 0.02; done",
                world.project.display()
            )),
            execute("git fsck --no-dangling --no-progress; touch more"),
            done(),
        ],
    );
    world.await_line("../merged");
    world.sh("git branch -qD gone; git commit -q --amend -m rewritten --allow-empty
              git reflog expire --expire=now --all; git gc -q --prune=now; touch ../pruned");
    let branch = running.wait().expect(0).json()["branch"].clone();
    assert_eq!(world.server.last().results()[1], "[exit 0]");
    assert_eq!(world.sh(&format!("git fsck --no-progress; git show {branch}:gone")), "kept");
}

#[test]
fn a_resume_sees_what_the_user_has_committed_since() {
    let world = repository();
    let first = run_command(&world, "medium", "touch first");
    let branch = first.branch();
    world.sh(&format!(
        "git checkout -q {branch}; touch reviewed; git add .; git commit -qm reviewed
         git checkout -q main; touch later; git add .; git commit -qm later"
    ));
    let turns = [execute("git rebase -q main && ls | xargs"), done()];
    let result =
        world.exec(&["-c", "--auto", "medium", "-o", "json", "more"], turns).expect(0).json();
    assert_has!(world.server.last().results()[1], "first later reviewed");
    assert_eq!(result["branch"], branch);
    assert_eq!(
        world.sh(&format!("git log --format=%s {branch}")),
        "reviewed\nAdd first\nlater\nstart"
    );
}

#[test]
fn a_branch_that_the_user_has_checked_out_is_not_moved_under_them() {
    let world = repository();
    let first = run_command(&world, "medium", "touch first");
    world.sh(&format!("git checkout -q {}", first.branch()));
    let turns = [Turn::script("await tools.Create({file_path: 'second', content: ''})"), done()];
    let result = world.exec(&["-c", "--auto", "low", "-o", "json", "more"], turns).expect(0).json();
    assert_eq!(world.sh("git status --short"), "");
    assert_eq!(world.sh(&format!("git diff --name-only HEAD {}", result["branch"])), "second");
}

#[test]
fn side_branches_with_like_names_are_all_kept() {
    let world = repository();
    let run = run_command(
        &world,
        "medium",
        "own=$(git branch --show-current)
         for name in fix/a fix-a; do git switch -qc $name main; echo $name > fix; git add .; git commit -qm $name; done; git switch -q $own",
    );
    assert_eq!(run.result["worktree_notes"].as_array().unwrap().len(), 2);
    assert_eq!(world.sh("git log --all --format=%s | sort | xargs"), "fix-a fix/a start");
}
