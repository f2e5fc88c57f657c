//! The linked worktrees of release 0.1.0. Its journals are stored, and its git state is made again.

use std::path::Path;

use troupe_testkit::{World, assert_has};

use crate::worktrees::{branches, checkouts};
use crate::{done, execute, world};

const FINISHED: &str = "3hvd8y1z9k";
/// A session that was killed during a command, with a new file staged.
const CRASHED: &str = "0eq5gryk03";
/// The session of a task in the fleet `old`.
const TASK: &str = "6gx651f4ce";

fn restored() -> World {
    let world = world();
    let stored =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/e2e/stored/0.1.0-worktrees");
    world.sh(&format!("cp -R '{}' ~/.troupe", stored.display()));
    for journal in world.sh("ls ~/.troupe/*/*/journal.jsonl").lines() {
        let text = world.read(journal).replace("/srv/project", &world.project.to_string_lossy());
        world.write(journal, text.replace("/srv/home", &world.home.to_string_lossy()));
    }

    world.write("../home/.gitconfig", "[user]\nname = User\nemail = user@example.com\n");
    world.sh(&format!(
        "export GIT_AUTHOR_DATE=2026-01-01T00:00:00Z GIT_COMMITTER_DATE=2026-01-01T00:00:00Z
         echo start > shared.txt; git init -qb main; git add .; git commit -qm start
         add() {{ folder=~/.troupe/worktrees/$1; git worktree add -qb troupe/$2 $folder; echo $3 > $folder/$3; git -C $folder add $3; }}
         add {FINISHED} {FINISHED} kept; git -C $folder commit -qm 'Add the kept file'
         add {TASK} old/a task; git -C $folder commit -qm 'Add the task file'
         add {CRASHED} {CRASHED} crashed"
    ));
    assert_eq!(world.sh("git rev-parse main"), "8050236fd00f953d228fa005e275af4b94f16520");
    world
}

fn changed_on(world: &World, branch: &str) -> String {
    world.sh(&format!(
        "git fsck --no-progress --no-dangling; git diff --name-only main troupe/{branch} | xargs"
    ))
}

#[test]
fn a_crashed_worktree_resumes_with_its_index_and_its_submodule() {
    let world = restored();
    world.sh(&format!(
        "git clone -q . ../lib; cd ~/.troupe/worktrees/{CRASHED}
         git -c protocol.file.allow=always submodule -q add {}/../lib lib",
        world.project.display()
    ));
    let look = execute("git diff --cached --name-only | xargs; git -C lib log --format=%s");
    let args = ["-s", CRASHED, "--auto", "medium", "-o", "json"];
    let result = world.exec(&args, [look, done()]).expect(0).json();
    assert_eq!(
        world.server.last().results().pop().unwrap(),
        ".gitmodules crashed lib\nstart\n[exit 0]"
    );
    assert_eq!(result["branch"], format!("troupe/{CRASHED}"));
    assert!(result["uncommitted"].is_null(), "{result}");
    assert_eq!(changed_on(&world, CRASHED), ".gitmodules crashed lib");
    assert!(!world.sh("git worktree list").contains(CRASHED));
}

#[test]
fn a_finished_worktree_resumes_whether_or_not_its_folder_is_there() {
    for removal in ["true", "rm -rf", "git worktree remove"] {
        let world = restored();
        world.sh(&format!("{removal} ~/.troupe/worktrees/{FINISHED}"));
        world
            .exec(&["-s", FINISHED, "--auto", "medium", "more"], [execute("cp kept more"), done()])
            .expect(0);
        assert_eq!(changed_on(&world, FINISHED), "kept more", "{removal}");
    }
}

#[test]
fn stored_worktrees_are_shown_rewound_merged_and_removed() {
    let world = restored();
    assert_has!(world.sessions(&["diff", FINISHED]).expect(0).stdout, "+kept");

    world.sessions(&["rewind", FINISHED, "--files"]).expect(0);
    assert_eq!(world.sh(&format!("ls ~/.troupe/worktrees/{FINISHED}")), "shared.txt");
    assert_eq!(changed_on(&world, FINISHED), "");

    world.fleet(&["merge", "old"]).expect(0);
    world.sh("git merge -q troupe/old-merged; test -e task");
    assert_has!(
        world.run(&["gc", "--older-than", "0s"]).expect(0).stdout,
        "1 fleet",
        &format!("{CRASHED} has work")
    );
    assert_eq!((branches(&world), checkouts(&world)), (format!("main troupe/{CRASHED}"), 1));
}
