//! The features of git that change how a checkout or a commit behaves, at each level that may write.

use troupe_testkit::{Turn, World, assert_has};

use super::{RUN_FLEET, each_task_runs, repository, run_command, write_fleet};
use crate::{create, done};

/// At each level, runs an agent in a worktree of `project` that reads `shared.txt` and writes
/// `new.txt`. Calls `check` with the text that was read, and the branch.
fn at_each_level(world: &World, project: &str, check: impl Fn(&str, &str)) {
    for auto in ["low", "medium", "high"] {
        world.server.allow_rewrite();
        let read =
            Turn::script("text(JSON.stringify(await tools.Read({file_path: 'shared.txt'})))");
        let turns = [read, create("new.txt", "new\r\n"), done()];
        let args = ["-w", "--cwd", project, "--auto", auto, "-o", "json", "go"];
        let result = world.exec(&args, turns).expect(0).json();
        assert!(
            result["uncommitted"].is_null() && result["worktree_notes"][0].is_null(),
            "{result}"
        );

        let branch = result["branch"].as_str().unwrap();
        let names = world.sh(&format!("cd {project}; git diff --name-only HEAD {branch}"));
        assert_eq!(names, "new.txt", "at {auto}");
        check(&world.server.last().results()[0], branch);
    }
}

#[test]
fn every_layout_of_repository_gives_a_worktree() {
    let from_origin = "git clone -q file://$PWD";
    for make in [
        format!("git commit -q --allow-empty -m more; {from_origin} --depth 1 ../copy"),
        format!("git config uploadpack.allowFilter true; {from_origin} --filter=blob:none ../copy"),
        format!("{from_origin} --separate-git-dir ../history ../copy"),
        "git clone -q --shared . ../copy; git -C ../copy checkout -q --detach".into(),
        "git clone -q --bare . ../bare; git -C ../bare worktree add -q ../copy main".into(),
        "git init -q --object-format=sha256 ../copy; cp shared.txt ../copy; cd ../copy; git add .; git commit -qm a".into(),
        // An older git has no reftable.
        format!("{from_origin} --ref-format=reftable ../copy || {from_origin} ../copy"),
        format!("{from_origin} ../copy; cd ../copy; git config core.splitIndex true; git config feature.manyFiles true
                 git config status.showUntrackedFiles no; git config core.ignoreStat true; git update-index --split-index"),
    ] {
        println!("{make}");
        let world = repository();
        world.sh(&make);
        at_each_level(&world, "../copy", |read, _| assert_has!(read, "start"));
        world.sh("git -C ../copy fsck --no-progress");
    }
}

#[test]
fn a_sparse_checkout_stays_sparse_and_loses_no_file() {
    let world = repository();
    world.sh("mkdir near far; touch near/a far/b; git add .; git commit -qm more; git sparse-checkout set --sparse-index near");
    at_each_level(&world, ".", |_, _| {});
    write_fleet(&world, 2, 1, "");
    each_task_runs(&world, "ls | xargs; touch near/$ROW_n");
    for result in world.fleet(&RUN_FLEET).expect(0).json_lines() {
        assert_has!(result["result"].as_str().unwrap(), "near shared.txt\n");
    }
    assert_eq!(world.sh("git diff --name-only main troupe/f/t2"), "near/2");

    world.sh("git sparse-checkout disable");
    world.server.respond_with(|request| {
        if request.turn() == 1 { crate::execute("ls | xargs") } else { done() }
    });
    world.exec(&["-w", "go"], []).expect(0);
    assert_has!(world.server.last().results()[0], "far near");
}

#[test]
fn line_endings_and_local_excludes_are_the_users() {
    let world = repository();
    world.sh("git config core.autocrlf true; git config core.safecrlf true; echo '*.tmp' > .git/info/exclude");
    at_each_level(&world, ".", |read, branch| {
        assert_has!(read, r"start\r\n");
        assert_eq!(world.sh(&format!("git cat-file -s {branch}:new.txt")), "4");
    });
    assert_eq!(run_command(&world, "medium", "touch a.tmp b").committed(&world), "b");
}

#[test]
#[ignore = "needs Landlock"]
fn a_filter_whose_key_is_in_the_git_folder_works_both_ways() {
    let world = repository();
    world.write(".git/git-crypt/key", "n-za-m");
    world.sh(
        r#"for side in clean smudge; do git config filter.cipher.$side 'tr a-z "$(cat "$(git rev-parse --git-dir)/git-crypt/key")"'; done
           git config filter.cipher.required true; echo '*.txt filter=cipher' > .git/info/attributes
           git add --renormalize .; git commit -qm cipher"#,
    );
    at_each_level(&world, ".", |read, branch| {
        assert_has!(read, "start");
        assert_eq!(world.sh(&format!("git cat-file blob {branch}:new.txt")), "arj");
    });
}

#[test]
#[ignore = "needs git-lfs"]
fn large_files_are_checked_out_and_new_ones_reach_the_users_store() {
    let world = repository();
    world.sh("git lfs install; git lfs track '*.txt'; git add .; git add --renormalize .; git commit -qm lfs");
    at_each_level(&world, ".", |read, branch| {
        assert_has!(read, "start");
        assert_has!(world.sh(&format!("git cat-file blob {branch}:new.txt")), "git-lfs");
        assert_eq!(world.sh(&format!("git cat-file --filters {branch}:new.txt")), "new");
    });
    let run = run_command(&world, "medium", "echo own > own.txt; git add .; git commit -qm own");
    assert_eq!(run.output, "[exit 0]");
    assert_eq!(world.sh(&format!("git cat-file --filters {}:own.txt", run.branch())), "own");
}

#[test]
fn an_identity_that_holds_only_for_this_repository_is_used() {
    let world = repository();
    world.write("../home/work.inc", "[user]\nemail = work@example.com\n");
    world.sh("git config --global includeIf.gitdir:$PWD/.path '~/work.inc'");
    let authors = |branch: &str| world.sh(&format!("git log --format=%ae HEAD..{branch}"));
    at_each_level(&world, ".", |_, branch| assert_eq!(authors(branch), "work@example.com"));
    let run = run_command(&world, "medium", "git commit -q --allow-empty -m own");
    assert_eq!(authors(run.branch()), "work@example.com");
}

#[test]
fn the_agents_own_commits_meet_the_repositorys_hooks() {
    let world = repository();
    let hook = |folder| {
        format!(
            "mkdir -p {folder}; echo 'echo checked by {folder}; exit 1' > {folder}/pre-commit; chmod +x {folder}/pre-commit"
        )
    };
    let commit = "git commit -q --allow-empty -m own";
    world.sh(&hook(".git/hooks"));
    assert_has!(run_command(&world, "medium", commit).output, "checked by .git/hooks");

    // Husky keeps its hooks in a folder that ignores itself.
    world.sh(&format!(
        "{}; echo '*' > .husky/_/.gitignore; git config core.hooksPath .husky/_",
        hook(".husky/_")
    ));
    assert_has!(run_command(&world, "medium", commit).output, "checked by .husky/_");
}

#[test]
#[ignore = "needs ssh-keygen and gpg"]
fn commits_and_merges_are_signed_where_the_config_asks_and_a_lost_key_loses_no_work() {
    for configure in [
        "mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/key; echo user@example.com $(cat ~/.ssh/key.pub) > ~/signers
         git config gpg.format ssh; git config user.signingKey '~/.ssh/key'; git config gpg.ssh.allowedSignersFile ~/signers",
        "gpg -q --batch --passphrase '' --quick-generate-key 'User <user@example.com>' ed25519 2>/dev/null",
    ] {
        let world = repository();
        world.sh(&format!("{configure}; git config commit.gpgSign true"));
        let signatures = |branch: &str| world.sh(&format!("git log --format=%G? HEAD..{branch} | xargs"));
        at_each_level(&world, ".", |_, branch| assert_eq!(signatures(branch), "G"));
        write_fleet(&world, 2, 2, "");
        each_task_runs(&world, "touch $ROW_n");
        world.fleet(&RUN_FLEET).expect(0);
        world.fleet(&["merge", "f"]).expect(0);
        assert_eq!(signatures("troupe/f-merged"), "G G G");

        world.sh("git config user.signingKey lost");
        world.server.respond_with(|request| if request.turn() == 1 { create("unsigned", "") } else { done() });
        let result = world.exec(&["-w", "--auto", "low", "-o", "json", "last"], []).expect(0).json();
        world.sh("gpgconf --kill gpg-agent");
        assert_has!(result["worktree_notes"].to_string(), "not signed");
        assert_eq!(signatures(result["branch"].as_str().unwrap()), "N");
    }
}
